// Package model drives Gather, Plan, the comparator, Status and the policies through random sequences of events, with
// no cluster. What must hold is judged from the events alone, in oracle_test.go.
package model

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

var (
	sequences = flag.Int("sequences", 100_000, "how many sequences to try")
	seed      = flag.Uint64("seed", 1, "the seed")
)

const (
	longestSequence = 14
	// The last worker has a chart in place of the package.
	workers = 3
	// forks is how many states a worker keeps for later sequences to go on from.
	forks    = 2000
	ofAChart = ", with a chart"
)

// A fork is the state after a sequence. Each new sequence is an earlier one and one more event,
// so no event is played twice.
type fork struct {
	events []event
	world  *world
}

func TestModel(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	var mu sync.Mutex
	shortest, counts := map[rule][]event{}, map[string]int{}
	var group sync.WaitGroup
	for worker := range workers {
		group.Go(func() {
			var first []event
			if worker == workers-1 {
				first = append(first, asChart)
			}
			failures, seen := explore(rand.New(rand.NewPCG(*seed, uint64(worker))), first, *sequences/workers)
			mu.Lock()
			defer mu.Unlock()
			for broken, events := range failures {
				if events = shrink(events, broken); shortest[broken] == nil || len(events) < len(shortest[broken]) {
					shortest[broken] = events
				}
			}
			for what, count := range seen {
				counts[what] += count
				if first != nil {
					counts[what+ofAChart] += count
				}
			}
		})
	}
	group.Wait()
	for broken, events := range shortest {
		w := replay(events, true)
		t.Errorf("with the seed %d, this breaks the rule that %s:\n%s\n%s", *seed, broken, strings.Join(w.log, "\n"), w.fault.detail)
	}
	t.Log(counts)
	for _, what := range milestones {
		if (counts[what] == 0 || counts[what+ofAChart] == 0) && !t.Failed() {
			t.Errorf("no sequence got as far as this, or none with a chart: %s", what)
		}
	}
}

// explore tries distinct sequences. It returns the shortest that broke each rule, and how often each milestone was seen.
func explore(random *rand.Rand, first []event, count int) (failures map[rule][]event, seen map[string]int) {
	failures, seen = map[rule][]event{}, map[string]int{}
	pool, tried := []fork{{first, replay(first, false)}}, map[string]bool{}
	for len(tried) < count {
		from := pool[random.IntN(len(pool))]
		if random.IntN(20) == 0 {
			from = pool[0]
		}
		next := randomEvent(random)
		events := append(slices.Clip(from.events), next)
		key := fmt.Sprint(events)
		if tried[key] || !next.appliesTo(from.world) {
			continue
		}
		tried[key] = true
		w := from.world.clone()
		w.play(next)
		for _, what := range w.seen {
			seen[what]++
		}
		switch {
		case w.fault != nil:
			if known := failures[w.fault.rule]; known == nil || len(events) < len(known) {
				failures[w.fault.rule] = events
			}
		case len(events) == longestSequence:
		case len(pool) < forks && random.IntN(4) == 0:
			pool = append(pool, fork{events, w})
		case len(pool) > 1:
			pool[1+random.IntN(len(pool)-1)] = fork{events, w}
		}
	}
	return failures, seen
}

func replay(events []event, verbose bool) *world {
	w := newWorld(verbose, asPackage)
	for _, next := range events {
		if w.fault == nil && next.appliesTo(w) {
			w.play(next)
		}
	}
	return w
}

// shrink drops events, singly or two in a row, for as long as the same rule still breaks.
func shrink(events []event, broken rule) []event {
	for count := 1; count <= 2; count++ {
		for i := len(events) - count; i >= 0; i-- {
			shorter := slices.Delete(slices.Clone(events), i, i+count)
			if fault := replay(shorter, false).fault; fault != nil && fault.rule == broken {
				return shrink(shorter, broken)
			}
		}
	}
	return events
}
