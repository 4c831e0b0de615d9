package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/revisor-k8s/revisor/test/cluster"
)

// tryTogether installs the newest bundles of packages with no CRD in common. All must become ready, and then be left alone.
func (s *site) tryTogether(ctx context.Context, packages []pkg) error {
	chosen, releases, err := s.choose(packages)
	if err != nil {
		return err
	}
	start, score, images := time.Now(), score{total: len(chosen)}, make([]string, len(chosen))
	asked := 0
	for i, p := range chosen {
		// All are asked for at once, but for one that would stop the others: that waits for its turn.
		for ; asked < len(chosen) && (asked == i || !releases[asked].guardsOthers()); asked++ {
			if images[asked], err = s.ask(ctx, chosen[asked], releases[asked]); err != nil {
				return fmt.Errorf("%s: %w", chosen[asked].name, err)
			}
		}
		outcome := s.await(ctx, func() error { return s.runs(ctx, p, images[i]) })
		if err := s.alive(ctx); err != nil {
			return err
		}
		score.add(p, outcome, time.Since(start))
	}
	if err := score.conclude(100); err != nil {
		return err
	}
	if err := s.confirmQuiet(ctx); err != nil {
		return err
	}
	for i, p := range chosen {
		if err := s.runs(ctx, p, images[i]); err != nil {
			return fmt.Errorf("%s did not stay ready: %w", p.name, err)
		}
	}
	peak, err := s.controller.PeakRSS()
	fmt.Printf("All %d are ready, and the controller wrote nothing for %s. Its peak RSS was %d MiB\n", len(chosen), s.quiet, peak>>20)
	return err
}

// choose passes over a bundle that could not be installed by itself either.
func (s *site) choose(packages []pkg) (chosen []pkg, releases []release, err error) {
	taken := sets.New[string]()
	for _, p := range packages {
		r, err := readRelease(p.folders[len(p.folders)-1])
		if err != nil {
			return nil, nil, err
		}
		if r.parsed == nil || taken.HasAny(r.crds()...) {
			continue
		}
		taken.Insert(r.crds()...)
		if chosen, releases = append(chosen, p), append(releases, r); len(chosen) == s.together {
			return chosen, releases, nil
		}
	}
	return nil, nil, fmt.Errorf("only %d valid packages have no CRD in common; ask for fewer than TOGETHER=%d", len(chosen), s.together)
}

// confirmQuiet watches the audit log. Only the lease may be written, which also shows that the controller still runs.
func (s *site) confirmQuiet(ctx context.Context) error {
	// The last extension's events and its revision's status may follow its own status.
	const settling = 5 * time.Second
	begin := time.Now().Add(settling)
	mark, err := s.cluster.AuditMark()
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-time.After(settling + s.quiet):
	}
	if err := s.alive(ctx); err != nil {
		return err
	}
	requests, err := s.cluster.RequestsSince(mark)
	if err != nil {
		return err
	}
	writes := slices.DeleteFunc(requests, func(r cluster.Request) bool {
		return r.User != cluster.Controller || !r.Writes() || r.Resource == "leases" || r.Received.Before(begin)
	})
	if len(writes) > 0 {
		return fmt.Errorf("with all ready, the controller made %d writes in %s, such as %v", len(writes), s.quiet, writes[:min(len(writes), 5)])
	}
	return nil
}
