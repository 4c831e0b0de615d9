package steps

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cucumber/godog"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

const (
	// canaryLanes is how many extensions run side by side.
	canaryLanes = 6
	// shortRun is enough actions for an extension that is adopted, one that is migrated and one that is installed,
	// each with the short deck.
	shortRun = 30
	// mostErrors ends a run early, since each error may have cost a long wait.
	mostErrors = 6
)

// CONTRIBUTING.md describes this test. The step starts the controller, and needs the viewer "viewer".
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^random actions lose no canary and show no secret$`, func() error { return runCanarySoak(w) })
	})
}

// canarySoak takes extensions through random actions, and checks that nothing stored is lost and no secret is shown.
type canarySoak struct {
	*world
	seed    uint64
	actions int
	deck    deck
	dynamic dynamic.Interface
	watched cache.Cache
	// secrets has a plantedSecret for each value.
	secrets sync.Map
	// olmv0 is held while the stand-in runs.
	olmv0 sync.Mutex

	mu sync.Mutex
	// next and last are the numbers of the extensions that are still to begin.
	next, last int
	// unassigned is how many more actions are wanted than the extensions so far have taken, or are expected to take.
	unassigned int
	errors     int
	counts     map[countGroup]map[string]outcomes
	// faults has the shortest case of each kind of fault.
	faults map[string]canaryFault
}

type countGroup string

const (
	actionsTaken    countGroup = "actions"
	canariesPlanted countGroup = "canaries"
	secretsPlanted  countGroup = "secrets"
	commandsRun     countGroup = "commands"
	textsSearched   countGroup = "other texts searched"
)

type outcomes struct{ done, refused int }

type canaryFault struct {
	detail    string
	extension int // 0 if none is concerned
	story     []string
	cases     int
}

func runCanarySoak(w *world) error {
	seed, seedErr := strconv.ParseUint(cmp.Or(os.Getenv("SOAK_SEED"), "1"), 10, 64)
	actions, actionsErr := strconv.Atoi(cmp.Or(os.Getenv("SOAK_ACTIONS"), strconv.Itoa(shortRun)))
	only, onlyErr := strconv.Atoi(cmp.Or(os.Getenv("SOAK_EXTENSION"), "0"))
	if err := errors.Join(seedErr, actionsErr, onlyErr); err != nil || actions < 1 || only < 0 {
		return errors.Join(errors.New("SEED, ACTIONS and EXTENSION must be positive numbers"), err)
	}
	s := &canarySoak{
		world: w, seed: seed, actions: actions, deck: fullDeck, next: 1, last: actions, unassigned: actions,
		counts: map[countGroup]map[string]outcomes{}, faults: map[string]canaryFault{},
	}
	if actions <= shortRun {
		s.deck = shortDeck
	}
	if only > 0 {
		s.next, s.last = only, only
	}
	var err error
	if s.dynamic, err = dynamic.NewForConfig(w.site.config); err != nil {
		return err
	}
	stopWatching, err := s.watch()
	if err != nil {
		return err
	}
	defer stopWatching()
	if err := inTurn(func() error { return s.prepareOLMv0(s.next, s.last) }, s.startWithSecrets); err != nil {
		return err
	}
	began := time.Now()
	var lanes sync.WaitGroup
	for range canaryLanes {
		lanes.Go(s.runLane)
	}
	lanes.Wait()
	stopWatching()
	s.search("the controller's log", s.controllerLogs())
	s.mu.Lock()
	defer s.mu.Unlock()
	godog.Logf(s.ctx, "seed %d, %s\n%s", seed, time.Since(began).Round(time.Second), s.summary())
	if only > 0 {
		return s.faultsFound()
	}
	return errors.Join(s.faultsFound(), s.didEnough())
}

func (s *canarySoak) runLane() {
	for number := s.assign(); number > 0; number = s.assign() {
		x := s.newExtension(number)
		err := x.live()
		if err != nil {
			s.fail(x, x.name+" cannot go on", err.Error())
		}
		s.mu.Lock()
		s.unassigned += s.deck.actions() - x.actions
		if err != nil {
			s.errors++
		}
		s.mu.Unlock()
	}
}

// assign returns the number of the next extension, or 0 at the end of the run.
func (s *canarySoak) assign() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unassigned <= 0 || s.next > s.last || s.errors >= mostErrors {
		return 0
	}
	s.unassigned -= s.deck.actions()
	s.next++
	return s.next - 1
}

func (s *canarySoak) count(group countGroup, kind string, done bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.counts[group] == nil {
		s.counts[group] = map[string]outcomes{}
	}
	count := s.counts[group][kind]
	if done {
		count.done++
	} else {
		count.refused++
	}
	s.counts[group][kind] = count
}

// fail notes a fault. x is nil if no extension is concerned.
func (s *canarySoak) fail(x *canaryExtension, kind, detail string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fault := canaryFault{detail: detail}
	if x != nil {
		fault.extension, fault.story = x.number, slices.Clone(x.story)
	}
	known, seen := s.faults[kind]
	if seen && len(known.story) <= len(fault.story) {
		fault = known
	}
	fault.cases = known.cases + 1
	s.faults[kind] = fault
}

func (s *canarySoak) faultsFound() error {
	var faults []error
	for _, kind := range slices.Sorted(maps.Keys(s.faults)) {
		fault := s.faults[kind]
		faults = append(faults, fmt.Errorf("FAULT: %s (cases: %d)\n  %s\n"+
			"  To run this again: make soak GODOG_TAGS=@canaries SEED=%d ACTIONS=%d EXTENSION=%d\n%s",
			kind, fault.cases, fault.detail, s.seed, s.actions, max(fault.extension, 1),
			indent(strings.Join(fault.story, "\n"))))
	}
	return errors.Join(faults...)
}

func (s *canarySoak) total(group countGroup) (total outcomes) {
	for _, count := range s.counts[group] {
		total.done, total.refused = total.done+count.done, total.refused+count.refused
	}
	return total
}

func (s *canarySoak) summary() string {
	var text strings.Builder
	line := func(label string, count outcomes) {
		fmt.Fprintf(&text, "%-48s %6d", label, count.done+count.refused)
		if count.refused > 0 {
			fmt.Fprintf(&text, ", of which %d refused", count.refused)
		}
		text.WriteString("\n")
	}
	for _, group := range []countGroup{actionsTaken, canariesPlanted, secretsPlanted, commandsRun, textsSearched} {
		line(string(group), s.total(group))
		for _, kind := range slices.Sorted(maps.Keys(s.counts[group])) {
			line("  "+kind, s.counts[group][kind])
		}
	}
	return text.String()
}

// didEnough fails a run that shows little: a controller that refused everything would lose nothing.
func (s *canarySoak) didEnough() error {
	needed := map[countGroup][]string{
		actionsTaken: {
			actInstall, actAdopt, actMigrate, actUndo, actUpgrade, actRollback, actConfigure, actMisconfigure,
			actUninstall, actReinstall,
		},
		canariesPlanted: {string(customResource), string(ownedClaim)},
		commandsRun:     {"plan", "migrate", "uninstall"},
		textsSearched:   {"an extension", "a revision", "the ClusterProxy", "an Event", "the metrics page"},
	}
	for _, place := range []canaryPlace{filledKey, addedKey, earlierKey} {
		for _, kind := range []string{kindSecret, kindConfigMap} {
			needed[canariesPlanted] = append(needed[canariesPlanted], canary{place: place, kind: kind}.where())
		}
	}
	var lacks []error
	for _, group := range slices.Sorted(maps.Keys(needed)) {
		for _, kind := range needed[group] {
			if s.counts[group][kind].done == 0 {
				lacks = append(lacks, fmt.Errorf("among the %s of seed %d, %q never went through", group, s.seed, kind))
			}
		}
	}
	for what, count := range map[string]outcomes{
		"actions": s.total(actionsTaken), "upgrades": s.counts[actionsTaken][actUpgrade],
		"commands": s.total(commandsRun),
	} {
		if count.refused > count.done {
			lacks = append(lacks, fmt.Errorf("with seed %d, most %s were refused: %+v", s.seed, what, count))
		}
	}
	return errors.Join(lacks...)
}
