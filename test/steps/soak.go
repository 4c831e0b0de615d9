package steps

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"

	"github.com/cucumber/godog"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/test/cluster"
	"github.com/revisor-k8s/revisor/test/forwardproxy"
)

// soak makes random changes while things go wrong, and after each round compares the cluster with a model and checks the rules.
// The seed fixes the changes and the faults. It cannot fix which request a fault meets.
type soak struct {
	*mishaps
	random   *rand.Rand
	subjects []*subject
	olmv0    *underOLMv0 // nil until the first migration
	forward  *forwardproxy.Proxy
	noProxy  string // the ClusterProxy's; empty while there is none
	story    []string

	// fragile is a field of the custom resource that is in use, and that some CRD of this round lacks.
	fragile string
	// copies are the ConfigMaps that only look like ours.
	copies     []string
	repaired   int
	roundBegan cluster.AuditMark
	verdicts   *verdicts
}

// calamity is a way for a round to go wrong. It must call change once, and leave a controller for settle.
type calamity struct {
	name   string
	weight int
	// brisk is for one that cannot have an ordeal as its change.
	brisk  bool
	strike func(s *soak, change func() error) error
}

// shortSoak is how many rounds `make test` runs. They meet the faults that hit single requests.
const shortSoak = 4

// The first rounds take these in order, and later rounds draw them by weight.
var calamities = []calamity{
	{name: "a crash", weight: 8, strike: func(s *soak, change func() error) error {
		s.killAt(1+s.random.IntN(12), s.random.IntN(2) == 0, false)
		return change()
	}},
	{name: "API errors", weight: 8, strike: func(s *soak, change func() error) error {
		s.failAtRandom(rand.New(rand.NewPCG(s.random.Uint64(), 0)), 12, 0.3)
		return change()
	}},
	{name: "lost replies", weight: 3, strike: func(s *soak, change func() error) error {
		s.loseReplies()
		return change()
	}},
	{name: "lagging watches", weight: 6, strike: func(s *soak, change func() error) error {
		// With one kind behind the others, events also come out of order.
		resources := []string{"", "clusterextensions", "clusterextensionrevisions", "secrets", "deployments"}
		s.proxy.DelayWatches(resources[s.random.IntN(len(resources))], watchLag)
		if s.random.IntN(2) == 0 {
			s.loseReplies()
		}
		return change()
	}},
	{name: "a change of leader", weight: 1, brisk: true, strike: (*soak).changeLeader},
	{name: "a restore", weight: 2, brisk: true, strike: (*soak).restoreShuffled},
	{name: "broken connections", weight: 1, strike: func(s *soak, change func() error) error {
		defer s.proxy.Disconnect()
		return change()
	}},
	{name: "a restart of the API server", weight: 1, strike: func(s *soak, change func() error) error {
		if err := change(); err != nil {
			return err
		}
		s.site.local.StopAPIServer()
		return s.site.local.StartAPIServer(s.ctx)
	}},
}

func runSoak(m *mishaps) error {
	seed, seedErr := strconv.ParseUint(cmp.Or(os.Getenv("SOAK_SEED"), "1"), 10, 64)
	rounds, roundsErr := strconv.Atoi(cmp.Or(os.Getenv("SOAK_ROUNDS"), strconv.Itoa(shortSoak)))
	if err := errors.Join(seedErr, roundsErr); err != nil {
		return fmt.Errorf("SEED and ROUNDS must be numbers: %w", err)
	}
	s := &soak{mishaps: m, random: rand.New(rand.NewPCG(seed, 0))}
	if err := s.prepare(); err != nil {
		return err
	}
	undergone := 0
	for round := range rounds {
		next := s.drawCalamity(round)
		s.story = append(s.story, fmt.Sprintf("round %d, with %s:", round+1, next.name))
		change := s.change
		if !next.brisk && (undergone < len(ordeals) || round >= len(calamities) && s.random.IntN(3) == 0) {
			o := ordeals[undergone%len(ordeals)]
			undergone++
			change = func() error { return s.changeWith(o) }
		}
		err := inTurn(func() error { return next.strike(s, change) }, s.recover, s.checkRules)
		if err != nil {
			return fmt.Errorf("%w\nTo run this again: make soak GODOG_TAGS=@random-faults SEED=%d ROUNDS=%d\n%s",
				err, seed, round+1, strings.Join(s.story[max(0, len(s.story)-30):], "\n"))
		}
	}
	godog.Logf(s.ctx, "seed %d: %d rounds, %d changes, %d ordeals, %d injected faults, %d controller processes",
		seed, rounds, len(s.story)-rounds-undergone, undergone, s.faults.Load(), len(s.controllers))
	return nil
}

func (s *soak) drawCalamity(round int) calamity {
	if round < len(calamities) {
		return calamities[round]
	}
	var weighted []calamity
	for _, c := range calamities {
		for range c.weight {
			weighted = append(weighted, c)
		}
	}
	return weighted[s.random.IntN(len(weighted))]
}

// recover waits for the cluster to match the model while the faults last, and then ends them.
func (s *soak) recover() error {
	if err := s.settle(s.matchesModel); err != nil {
		return err
	}
	s.endFaults()
	return s.noteProgress()
}

// changeLeader kills the leader at a random write, with another replica standing by.
func (s *soak) changeLeader(change func() error) error {
	s.controller.Stop()
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: "revisor"}}
	if err := cmp.Or(s.start("--leader-elect"), s.settle(s.matchesModel)); err != nil {
		return err
	}
	leader := s.controller
	if err := cmp.Or(s.start("--leader-elect"), s.awaitReady(s.controller)); err != nil {
		return err
	}
	standby := s.controller
	s.controller = leader
	s.victim.Store(leader.Process)
	s.killAt(1+s.random.IntN(6), true, false)
	if err := change(); err != nil {
		return err
	}
	if err := s.eventually(func() error {
		if leader.Exited() {
			return nil
		}
		return s.matchesModel()
	}); err != nil {
		return err
	}
	leader.Kill()
	s.proxy.Set(nil)
	s.controller = standby
	s.killed.Store(false)
	// Deleting the lease spares the round the wait for its end.
	if err := cmp.Or(s.client.Delete(s.ctx, lease), s.settle(s.matchesModel)); err != nil {
		return err
	}
	// A later crash would otherwise wait for the lease each time.
	standby.Stop()
	return s.start()
}

// restoreShuffled loses everything after the change, and restores it an object at a time.
func (s *soak) restoreShuffled(change func() error) error {
	if err := cmp.Or(change(), s.recover()); err != nil {
		return err
	}
	var pods []corev1.Pod
	for _, subject := range s.subjects {
		// The controller may make a revision before the one with that number is back, which a pin could not tell from the original.
		if subject.pinned != nil {
			if err := cmp.Or(s.unpin(subject), s.recover()); err != nil {
				return err
			}
		}
		subject.ran = nil
		if subject.installed {
			running, err := s.settledPods(subject.name)
			if err != nil {
				return err
			}
			pods = append(pods, running...)
		}
	}
	if err := s.backUp(); err != nil {
		return err
	}
	if err := s.loseEverything(); err != nil {
		return err
	}
	s.random.Shuffle(len(s.backup), func(i, j int) { s.backup[i], s.backup[j] = s.backup[j], s.backup[i] })
	if err := cmp.Or(s.restore(s.backup), s.settle(s.matchesModel)); err != nil || len(pods) == 0 {
		return err
	}
	return s.podsStillRun(pods)
}

func (s *soak) deleteIfPresent(object client.Object) error {
	return client.IgnoreNotFound(s.client.Delete(s.ctx, object))
}
