package steps

import (
	"cmp"
	"fmt"

	"github.com/revisor-k8s/revisor/test/fixture"
)

const (
	// leakLanes is how many extensions come and go at once.
	leakLanes = 5
	// heapSlack covers what is bounded or expires by itself: the store's cache, Events, and the buffers of watches.
	heapSlack = 1536 << 10
	// goroutineSlack covers the scrape itself.
	goroutineSlack = 3
)

// An optional kind that is not served makes the controller watch for its CRD.
const serviceMonitor = "apiVersion: monitoring.coreos.com/v1\nkind: ServiceMonitor\nmetadata: {name: %s}\nspec: {}"

type footprint struct {
	heap, goroutines float64
	watches          int64
}

func (m *mishaps) footprint() (footprint, error) {
	// The second collection empties the pools.
	for range 2 {
		if _, err := httpGet(m.ctx, "http://"+m.profiler+"/debug/pprof/heap?gc=1"); err != nil {
			return footprint{}, err
		}
	}
	metrics, err := m.controller.metrics(m.ctx)
	return footprint{metrics["go_gc_heap_live_bytes"], metrics["go_goroutines"], m.proxy.Watches()}, err
}

// leaksNothing gives each round another name and another bundle, so that no entry of a map is used twice.
func (m *mishaps) leaksNothing(rounds int) error {
	// The first rounds start the watches and fill the caches that last.
	if err := cmp.Or(m.comeAndGo(0), m.settle(m.audit.check)); err != nil {
		return err
	}
	before, err := m.footprint()
	if err != nil {
		return err
	}
	if before.heap == 0 || before.goroutines == 0 || before.watches == 0 {
		return fmt.Errorf("a measure is missing: %+v", before)
	}
	for first := leakLanes; first <= rounds; first += leakLanes {
		if err := m.comeAndGo(first); err != nil {
			return err
		}
	}
	return m.settle(func() error {
		after, err := m.footprint()
		if err == nil && (after.heap > before.heap+heapSlack || after.goroutines > before.goroutines+goroutineSlack || after.watches != before.watches) {
			err = fmt.Errorf("the controller began with %+v, and ends with %+v", before, after)
		}
		return cmp.Or(err, m.audit.check())
	})
}

func (m *mishaps) comeAndGo(first int) error {
	for _, step := range []func(name string) error{
		func(name string) error {
			// At zero replicas and without a CRD, a round is mostly the controller's own work.
			slim := func(b *fixture.Bundle) { b.CRDs, b.Deployment().Replicas = nil, new(int32(0)) }
			if name == fmt.Sprint("round", first) {
				slim = func(*fixture.Bundle) {}
			}
			return cmp.Or(m.pushFixture(name+":1.0.0", slim, fixture.WithManifests(fmt.Sprintf(serviceMonitor, name))), m.install(name+":1.0.0", "", ""))
		},
		func(name string) error { return m.runsVersion(name, "1.0.0") },
		func(name string) error { return m.client.Delete(m.ctx, namedExtension(name)) },
		func(name string) error { return m.objectsAreGone("ClusterExtension", `"`+name+`"`) },
	} {
		for round := first; round < first+leakLanes; round++ {
			if err := step(fmt.Sprint("round", round)); err != nil {
				return err
			}
		}
	}
	return nil
}
