package steps

import (
	"errors"
	"sync/atomic"

	"github.com/revisor-k8s/revisor/test/cosign"
)

// migrateAndUndo takes an operator beside the subjects from OLMv0 to Revisor and back, and kills the command once on each way.
func (s *soak) migrateAndUndo(*subject) error {
	if s.olmv0 == nil {
		if err := s.startOLMv0(); err != nil {
			return err
		}
	}
	const line = "revisor migrate gizmos -n shop"
	return inTurn(
		s.olmv0.watchOver,
		func() error { return s.persevere(line) },
		func() error {
			return s.outlast(func() error { return s.reportsNow("gizmos", "Ready", "True", "", "") })
		},
		func() error { return s.olmv0.nothingLeft("") },
		func() error { return s.persevere(line + " --undo") },
		s.olmv0.asBefore,
		s.olmv0.lackedNothing,
	)
}

func (s *soak) startOLMv0() error {
	s.olmv0 = &underOLMv0{world: s.world}
	return inTurn(
		func() error { return s.pushFixture("gizmos:1.0.0") },
		func() error { return s.pushCatalogOf("community", "", []map[string]string{{"bundle": "gizmos:1.0.0"}}) },
		func() error { return s.sign("vendor", cosign.Bundle, "gizmos:1.0.0", "community:latest") },
		s.olmv0.start,
		func() error { return s.olmv0.subscribe("gizmos:1.0.0", "shop", "", "") },
	)
}

// persevere runs a command that is killed, and then again, as a user would. Meanwhile it restarts a controller that was killed.
func (s *soak) persevere(line string) error {
	writes := 1 + s.random.IntN(12)
	s.tell("%s, killed after %d writes", line, writes)
	var outcome atomic.Pointer[error]
	go func() {
		killed, err := s.runKilled(line, writes)
		// A fault of the controller's may call a move off, and the command then says to try again.
		for attempt := 0; (killed || err != nil) && attempt < 3; attempt++ {
			killed, err = false, s.run(line, "")
		}
		outcome.Store(&err)
	}()
	err := s.outlast(func() error {
		if outcome.Load() == nil {
			return errors.New("the command still runs")
		}
		return nil
	})
	if err != nil {
		return err
	}
	return *outcome.Load()
}
