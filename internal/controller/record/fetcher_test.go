package record

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
)

// The clock here is synctest's, so the times are exact.
func TestSilentRegistriesLeaveWorkersFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, start := &atomic.Int32{}, time.Now()
		ask := func(reference string, answersAfter time.Duration) error {
			f := &fetcher{lifetime: t.Context(), waiting: shared, wake: func() {}, jobs: map[string]*queue.Job[answer]{}}
			_, err := f.result(t.Context(), reference, 0, func(ctx context.Context) (answer, error) {
				select {
				case <-ctx.Done():
				case <-time.After(answersAfter):
				}
				return answer{}, nil
			})
			return err
		}
		extensions := make(chan int)
		defer close(extensions)
		for range queue.Workers {
			go func() {
				for i := range extensions {
					if err := ask(fmt.Sprintf("silent%d.example/app:1", i), time.Hour); !errors.Is(err, applier.ErrPulling) {
						t.Error(err)
					}
				}
			}()
		}
		for i := range 200 {
			extensions <- i
		}
		if waited := time.Since(start); waited != 0 {
			t.Errorf("the last pass began after %s", waited)
		}
		time.Sleep(2 * patience)
		for i := range 5 {
			if err := ask(fmt.Sprint("slow.example/app:", i), patience/2); err != nil {
				t.Errorf("pass %d did not wait for a registry that answers: %v", i, err)
			}
			synctest.Wait()
		}
	})
}
