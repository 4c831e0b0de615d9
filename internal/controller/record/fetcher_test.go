package record

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
)

// The clock here is synctest's, so the times are exact.
func TestASilentRegistryCostsPatienceOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, start := &silences{}, time.Now()
		ask := func(reference string, answersAfter time.Duration) error {
			f := &fetcher{lifetime: t.Context(), silences: shared, wake: func() {}, jobs: map[string]*queue.Job[answer]{}}
			_, err := f.result(t.Context(), reference, 0, func(ctx context.Context) (answer, error) {
				select {
				case <-ctx.Done():
				case <-time.After(answersAfter):
				}
				return answer{}, nil
			})
			return err
		}
		for i := range 200 {
			if err := ask(fmt.Sprint("silent.example/app:", i), time.Hour); !errors.Is(err, applier.ErrPulling) {
				t.Fatal(err)
			}
		}
		if waited := time.Since(start); waited != patience {
			t.Errorf("the passes waited %s in all", waited)
		}
		for i := range 5 {
			if err := ask(fmt.Sprint("slow.example/app:", i), patience/2); err != nil {
				t.Errorf("pass %d did not wait for a registry that answers: %v", i, err)
			}
			synctest.Wait()
		}
	})
}
