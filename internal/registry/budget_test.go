package registry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/revisor-k8s/revisor/internal/bundle"
)

func TestLargeBundlesTakeTurnsAndSmallOnesPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		grow := func(h *holding, bytes int64) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			return h.grow(ctx, bytes)
		}
		var first, second, third, small holding
		if err := errors.Join(grow(&first, 2*largeBundle), grow(&second, 2*largeBundle), grow(&small, largeBundle)); err != nil {
			t.Fatal(err)
		}
		if err := grow(&first, bundle.MaxBytes-2*largeBundle); err != nil {
			t.Errorf("one that has its turn waits again: %v", err)
		}
		if grow(&third, 2*largeBundle) == nil {
			t.Error("a third large bundle did not wait")
		}
		first.release()
		if err := grow(&third, 0); err != nil {
			t.Error(err)
		}
		second.release()
		third.release()
		small.release()
	})
}
