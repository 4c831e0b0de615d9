package olmv0

import (
	"context"

	"github.com/revisor-k8s/revisor/internal/migrate/move"
)

// Mover carries out records.
type Mover struct{ move.Mover }

// A step is taken in one stage, and writes nothing if it has been taken before.
type step struct {
	stage move.Stage
	// did is empty for one that is not worth a word.
	did string
	do  func(context.Context, *Record) error
}

func (m *Mover) take(ctx context.Context, r *Record, steps []step) error {
	for _, s := range steps {
		if s.stage != r.Stage {
			continue
		}
		if err := s.do(ctx, r); err != nil {
			return err
		}
		if s.did != "" {
			m.Did(s.did)
		}
	}
	return nil
}

func (m *Mover) reach(stage move.Stage) func(context.Context, *Record) error {
	return func(ctx context.Context, r *Record) error { return m.save(ctx, r, stage) }
}

// each stops at the first error.
func each[T any](items []T, do func(T) error) error {
	for _, item := range items {
		if err := do(item); err != nil {
			return err
		}
	}
	return nil
}
