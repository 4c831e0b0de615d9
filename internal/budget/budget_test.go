package budget

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/revisor-k8s/revisor/internal/bundle"
)

func TestLargeDownloadsTakeTurnsAndSmallOnesPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		grow := func(h *Download, bytes int64) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			return h.Grow(ctx, bytes)
		}
		var first, second, third, small Download
		if err := errors.Join(grow(&first, 2*large), grow(&second, 2*large), grow(&small, large)); err != nil {
			t.Fatal(err)
		}
		if err := grow(&first, bundle.MaxBytes-2*large); err != nil {
			t.Errorf("one that has its turn waits again: %v", err)
		}
		if grow(&third, 2*large) == nil {
			t.Error("a third large bundle did not wait")
		}
		first.Release()
		if err := grow(&third, 0); err != nil {
			t.Error(err)
		}
		second.Release()
		third.Release()
		small.Release()
	})
}

func TestSharesTakeTurnsByWeight(t *testing.T) {
	const fifth, all = bundle.MaxBytes / 5, bundle.MaxBytes
	for name, test := range map[string]struct {
		others    []int64
		had, need int64
		waits     bool
	}{
		"a small one passes a full budget":      {others: []int64{all}, need: large},
		"real ones fit beside each other":       {others: []int64{fifth, fifth, fifth}, need: fifth},
		"one at the limits waits for any other": {others: []int64{fifth}, need: all, waits: true},
		"a large one waits for that":            {others: []int64{all}, need: fifth, waits: true},
		"one that outweighs the budget fits":    {need: 2 * all},
		"one does not wait for itself":          {had: fifth, need: all},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				var share *Share
				for _, weight := range append(test.others, test.had) {
					share = &Share{}
					defer share.Release()
					if err := share.Need(ctx, weight); err != nil {
						t.Fatal(err)
					}
				}
				if err := share.Need(ctx, test.need); (err != nil) != test.waits {
					t.Errorf("Need returned %v", err)
				}
			})
		})
	}
}
