package steps

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/cucumber/godog"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/revisor-k8s/revisor/test/cluster"
	"github.com/revisor-k8s/revisor/test/faultproxy"
	"github.com/revisor-k8s/revisor/test/fixture"
	"github.com/revisor-k8s/revisor/test/process"
)

// maxCrashes is far more than the writes of any one change. A controller that needs more repeats itself.
const maxCrashes = 60

// The first step starts the controller behind a proxy that the others make misbehave. A fault lasts until the next one.
// "The cluster settles" restarts a controller that was killed, and then checks all that must hold at rest.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		m := &mishaps{world: w, audit: &consistency{world: w}}
		sc.Step(`^the controller reaches the API server through a faulty proxy$`, m.begin)
		sc.Step(`^the controller is killed after each of its writes$`, func() { m.killAt(1, true, true) })
		sc.Step(`^the controller is killed again and again, until `+quoted+` (?:runs version `+quoted+`|is gone)$`, m.killUntil)
		sc.Step(`^each write lands, but its reply is lost$`, m.loseReplies)
		sc.Step(`^writes to `+quoted+` break off$`, func(resource string) { m.spoil("writes to", resource, faultproxy.Fault{Drop: true}) })
		sc.Step(`^writes to `+quoted+` land, but the controller cannot learn that$`, m.hideWrites)
		sc.Step(`^the watch on `+quoted+` lags$`, func(resource string) { m.proxy.DelayWatches(resource, watchLag) })
		// A target is a resource, or "resource/name".
		const requests = `^the controller's (writes to|dry runs of|lists of) ` + quoted
		sc.Step(requests+` get the status (\d+)$`, func(which, target string, status int) {
			m.spoil(which, target, faultproxy.Fault{Status: status})
		})
		sc.Step(requests+` get no answer$`, func(which, target string) {
			ctx, release := context.WithCancel(w.ctx)
			m.release = release
			m.spoil(which, target, faultproxy.Fault{Hold: ctx.Done()})
		})
		sc.Step(`^such a request has been made$`, func() error { return m.eventually(m.attempts.begun) })
		sc.Step(`^the attempts slow down$`, func() error { return m.eventually(m.attempts.slowedDown) })
		sc.Step(`^the faults end$`, m.endFaults)
		sc.Step(`^the cluster settles$`, func() error { return m.settle(m.audit.check) })
		sc.Step(`^there have been at least (\d+) faults$`, func(count int) error {
			if faults := m.faults.Swap(0); faults < int64(count) {
				return fmt.Errorf("there have been only %d faults", faults)
			}
			return nil
		})
		sc.Step(`^I back up the cluster$`, m.backUp)
		sc.Step(`^all of it is lost, but for the pods$`, m.loseEverything)
		sc.Step(`^I restore the `+quotedList+`$`, m.restoreParts)
		sc.Step(`^random changes meet random faults$`, func() error { return runSoak(m) })
		sc.Step(`^(\d+) rounds of install and uninstall leave the controller's heap, goroutines and watches as they were$`, m.leaksNothing)
	})
}

const watchLag = 200 * time.Millisecond

// mishaps is a controller whose requests can go wrong.
type mishaps struct {
	*world
	proxy    *faultproxy.Proxy
	settings []string // of each start
	profiler string   // the address of its pprof
	audit    *consistency
	backup   []backedUp

	victim atomic.Pointer[process.Process]
	killed atomic.Bool
	faults atomic.Int64
	// attempts are the requests that the present fault has met.
	attempts attempts
	// release lets the requests go on that have had no answer.
	release func()
}

func (m *mishaps) begin() error {
	local, err := m.localCluster()
	if err != nil {
		return err
	}
	direct, err := clientcmd.BuildConfigFromFlags("", local.Kubeconfig(cluster.Controller))
	if err != nil {
		return err
	}
	if m.proxy, err = faultproxy.Start(direct); err != nil {
		return err
	}
	m.cleanUp(func() error {
		m.endFaults()
		m.proxy.Close()
		return nil
	})
	kubeconfig := filepath.Join(m.dir, "faulty.kubeconfig")
	if err := cluster.WriteKubeconfig(m.proxy.Config(direct), kubeconfig); err != nil {
		return err
	}
	m.settings = []string{"--kubeconfig=" + kubeconfig}
	return m.start()
}

// start does not wait until the controller is ready, since it may be killed before that.
func (m *mishaps) start(settings ...string) (err error) {
	if m.profiler, err = process.FreeAddress(); err != nil {
		return err
	}
	settings = append(append(settings, m.settings...), "--pprof-bind-address="+m.profiler)
	if err := m.launchController(filepath.Join(m.suite.bin, "revisor"), settings...); err != nil {
		return err
	}
	m.victim.Store(m.controller.Process)
	m.killed.Store(false)
	return nil
}

// killAt has the controller killed at its nth write from now, before or after that lands.
func (m *mishaps) killAt(n int, lands, repeat bool) {
	writes := 0
	m.proxy.Set(func(request faultproxy.Request) faultproxy.Fault {
		if !request.Writes() {
			return faultproxy.Fault{}
		}
		if writes++; writes < n || writes > n && !repeat {
			return faultproxy.Fault{}
		}
		victim := m.victim.Load()
		return faultproxy.Fault{Drop: true, Lands: lands, Then: func() {
			if !m.killed.Swap(true) {
				m.faults.Add(1)
			}
			victim.Kill()
		}}
	})
}

// loseReplies takes turns between the two ways in which that happens.
func (m *mishaps) loseReplies() {
	m.proxy.Set(func(request faultproxy.Request) faultproxy.Fault {
		switch {
		case !request.Writes():
			return faultproxy.Fault{}
		case m.faults.Add(1)%2 == 0:
			return faultproxy.Fault{Lands: true, Status: http.StatusGatewayTimeout}
		default:
			return faultproxy.Fault{Lands: true, Drop: true}
		}
	})
}

// spoil gives each of the "writes to", "dry runs of" or "lists of" a target the same fault.
func (m *mishaps) spoil(which, target string, fault faultproxy.Fault) {
	m.attempts.reset()
	m.proxy.Set(func(request faultproxy.Request) faultproxy.Fault {
		meant := map[string]bool{"writes to": request.Writes(), "dry runs of": request.DryRun, "lists of": request.Verb == "list"}[which]
		if !meant || target != request.Resource && target != request.Resource+"/"+request.Name {
			return faultproxy.Fault{}
		}
		m.attempts.note()
		return fault
	})
}

// hideWrites loses their replies, fails each get and stalls the watches. Lists and deletions work.
func (m *mishaps) hideWrites(resource string) {
	m.proxy.DelayWatches(resource, time.Hour)
	m.proxy.Set(func(request faultproxy.Request) faultproxy.Fault {
		hidden := request.Resource == resource && (request.Verb == "get" || request.Writes() && request.Verb != "delete")
		return faultproxy.Fault{Drop: hidden, Lands: request.Writes()}
	})
}

func (m *mishaps) endFaults() {
	m.proxy.Set(nil)
	m.proxy.DelayWatches("", 0)
	if m.release != nil {
		m.release()
	}
}

// failAtRandom gives each request that chance of a fault, until there have been count.
// It spares custom resources, since a CRD whose objects cannot be listed is rightly kept.
func (m *mishaps) failAtRandom(random *rand.Rand, count int, chance float64) {
	m.proxy.Set(func(request faultproxy.Request) faultproxy.Fault {
		if count == 0 || request.Resource == "events" || request.Group == fixture.Group || random.Float64() >= chance {
			return faultproxy.Fault{}
		}
		count--
		m.faults.Add(1)
		faults := []faultproxy.Fault{
			{Status: http.StatusInternalServerError}, {Status: http.StatusServiceUnavailable}, {Status: http.StatusTooManyRequests}, {Drop: true},
		}
		if request.Writes() {
			faults = append(faults, faultproxy.Fault{Lands: true, Drop: true}, faultproxy.Fault{Lands: true, Status: http.StatusGatewayTimeout})
		}
		if request.Verb == "update" || request.Verb == "patch" {
			faults = append(faults, faultproxy.Fault{Status: http.StatusConflict}, faultproxy.Fault{Status: http.StatusConflict})
		}
		return faults[random.IntN(len(faults))]
	})
}

// settle waits until check passes with the controller idle.
func (m *mishaps) settle(check func() error) error {
	return m.outlast(func() error { return inTurn(check, m.awaitIdle, check) })
}

// outlast waits until check passes. It stands in for the kubelet, but only for a controller that we killed.
func (m *mishaps) outlast(check func() error) error {
	for range maxCrashes {
		err := m.eventually(func() error {
			if err := check(); !m.controller.Exited() {
				return err
			}
			return nil
		})
		switch {
		case err != nil || !m.controller.Exited():
			return err
		case !m.killed.Load():
			return fmt.Errorf("the controller ended by itself, with exit code %d", m.controller.ExitCode())
		}
		if err := m.start(); err != nil {
			return err
		}
	}
	return fmt.Errorf("after %d crashes: %w", maxCrashes, check())
}
