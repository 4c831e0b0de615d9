package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"
)

// installPastSilence times an install before, and just after, many others have been asked of a registry that never answers.
func (b *bench) installPastSilence(ctx context.Context) error {
	const stuck = 200
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() }))
	defer silent.Close()
	apps, err := b.fleetOf(ctx, 2*b.runs+1, nil)
	if err != nil {
		return err
	}
	return b.onSite(ctx, func(s *site) error {
		return s.withRevisor(ctx, func(r *revisor) error {
			var alone, beside []time.Duration
			install := func(into *[]time.Duration) error {
				start := time.Now()
				err := r.deploy(ctx, apps[0])
				apps, *into = apps[1:], append(*into, time.Since(start))
				return err
			}
			for range b.runs + 1 { // The first also opens the controller's watches.
				if err := install(&alone); err != nil {
					return err
				}
			}
			lost := make([]*release, stuck)
			for i := range lost {
				lost[i] = &release{name: fmt.Sprint("lost", i), namespace: namespace, source: fromImage(fmt.Sprintf("%s/lost%d:1", silent.Listener.Addr(), i))}
			}
			if err := inParallel(ctx, atOnce, lost, r.edit); err != nil {
				return err
			}
			for range b.runs {
				if err := install(&beside); err != nil {
					return err
				}
			}
			itself := func(d time.Duration) time.Duration { return d }
			work := fmt.Sprintf("an install beside %d on a silent registry: ", stuck)
			b.report.judgeRatio(work+"the median", median(beside, itself), 2, "the time alone", median(alone[1:], itself))
			b.report.judgeRatio(work+"right behind them", beside[0], 2, "the time alone", median(alone[1:], itself))
			return nil
		})
	})
}
