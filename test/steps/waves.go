package steps

import (
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/cucumber/godog"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
	"github.com/revisor-k8s/revisor/test/fixture"
)

// The policy is named "pace". Extensions in waves are named app0s, app1s and so on, and are dealt to the waves 0, 1 and 2 in turn.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^the rollout policy is `+"`(.*)`$", func(spec string) error {
			if err := w.apply(fmt.Sprintf("apiVersion: %s\nkind: ClusterRolloutPolicy\nmetadata: {name: pace}\nspec: %s", revisorv1.GroupVersion, spec)); err != nil {
				return err
			}
			return w.awaitIdleIfRunning()
		})
		sc.Step(`^the rollout policy reports `+conditionPhrase+`$`, func(conditionType, status, reason, parts string) error {
			return w.eventually(func() error {
				var policy revisorv1.ClusterRolloutPolicy
				if err := w.client.Get(w.ctx, client.ObjectKey{Name: "pace"}, &policy); err != nil {
					return err
				}
				return hasCondition(&policy, policy.Status.Conditions, conditionType, status, reason, parts)
			})
		})
		sc.Step(`^(\d+) extensions in three waves(?:, of which `+quoted+` crashes behind `+quoted+`)?$`, w.installWaves)
		sc.Step(`^every extension from wave (\d+) on is ready at revision (\d+)$`, w.wavesAreReady)
		sc.Step(`^the pods of `+quoted+` crash$`, w.crashPods)
		sc.Step(`^the catalog `+quoted+` comes to offer:$`, func(name string, bundles *godog.Table) error {
			if err := w.pushCatalog(name, "", bundles); err != nil {
				return err
			}
			return w.patchObject(revisorv1.ClusterCatalogKind, name, fmt.Sprintf(`metadata: {annotations: {%s: "%d"}}`, revisorv1.CatalogRefreshAnnotation, w.registry.Requests()))
		})

		log := &rolloutLog{world: w}
		sc.Step(`^I watch the rollouts$`, log.start)
		sc.Step(`^(\d+) rollouts went wave by wave, at most (\d+) at a time$`, log.check)
	})
}

func (w *world) setWave(name, wave string) error {
	return w.patchObject(revisorv1.ClusterExtensionKind, name, fmt.Sprintf("metadata: {labels: {%s: %q}}", revisorv1.WaveLabel, wave))
}

func waveOf(extension *revisorv1.ClusterExtension) int {
	wave, _ := strconv.Atoi(extension.Labels[revisorv1.WaveLabel]) // Without the label it is 0.
	return wave
}

func (w *world) installWaves(count int, fragile, proxy string) error {
	for i := range count {
		name := fmt.Sprintf("app%ds", i)
		small := func(b *fixture.Bundle) {
			if b.CRDs, b.Objects = nil, nil; name == fragile {
				fixture.WithEnv("CRASHES_BEHIND", proxy)(b)
			}
		}
		if err := errors.Join(w.pushFixture(name+":1.0.0", small), w.install(name+":1.0.0", "", ""), w.setWave(name, strconv.Itoa(i%3))); err != nil {
			return err
		}
	}
	return w.wavesAreReady(0, 1)
}

// wavesAreReady looks again when the controller is idle, and so shows that no later revision came.
func (w *world) wavesAreReady(firstWave int, want int64) error {
	ready := func() error {
		var extensions revisorv1.ClusterExtensionList
		if err := w.client.List(w.ctx, &extensions); err != nil {
			return err
		}
		result := errors.New("there is no such extension")
		for _, e := range extensions.Items {
			if waveOf(&e) < firstWave {
				continue
			}
			if e.Status.LatestRevision != want {
				return fmt.Errorf("%s is at revision %d, not %d", e.Name, e.Status.LatestRevision, want)
			}
			if result = hasCondition(&e, e.Status.Conditions, revisorv1.TypeReady, "True", "", ""); result != nil {
				break
			}
		}
		return result
	}
	return inTurn(func() error { return w.eventually(ready) }, w.awaitIdle, ready)
}

// crashPods writes what a kubelet would.
func (w *world) crashPods(extension string) error {
	if _, err := w.localCluster(); err != nil {
		return err
	}
	return w.run(fmt.Sprintf("kubectl -n %[1]s patch $(kubectl -n %[1]s get pods -l app=%s-operator -o name) --subresource=status --patch-file=/dev/stdin", operatorNamespace, extension), `
status:
  conditions: [{type: Ready, status: "False"}, {type: ContainersReady, status: "False"}]
  containerStatuses:
    - {name: manager, image: pause, imageID: "", ready: false, restartCount: 3,
       state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {reason: Error, exitCode: 1}}}`)
}

// rolloutLog holds the beginnings and ends of rollouts, in the order in which the API server stored them.
type rolloutLog struct {
	*world
	mutex  sync.Mutex
	events []*revisorv1.ClusterExtensionRevision
}

func (l *rolloutLog) start() error {
	watching, err := client.NewWithWatch(l.site.config, client.Options{Scheme: scheme()})
	if err != nil {
		return err
	}
	var revisions revisorv1.ClusterExtensionRevisionList
	if err := watching.List(l.ctx, &revisions); err != nil {
		return err
	}
	watcher, err := watching.Watch(l.ctx, &revisions, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: revisions.ResourceVersion}})
	if err != nil {
		return err
	}
	l.cleanUp(func() error { watcher.Stop(); return nil })
	go func() {
		for event := range watcher.ResultChan() {
			if rev, ok := event.Object.(*revisorv1.ClusterExtensionRevision); ok && !revision.IsArchived(rev) {
				l.mutex.Lock()
				l.events = append(l.events, rev)
				l.mutex.Unlock()
			}
		}
	}()
	return nil
}

func (l *rolloutLog) check(count, most int) error {
	var extensions revisorv1.ClusterExtensionList
	if err := l.client.List(l.ctx, &extensions); err != nil {
		return err
	}
	waves := map[string]int{}
	for _, e := range extensions.Items {
		waves[e.Name] = waveOf(&e)
	}
	return l.eventually(func() error {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		begun, rolling, wave := sets.New[string](), sets.New[string](), 0
		for _, rev := range l.events {
			own := waves[rev.Labels[revisorv1.OwnerNameLabel]]
			switch {
			case meta.IsStatusConditionTrue(rev.Status.Conditions, revisorv1.TypeSucceeded):
				rolling.Delete(rev.Name)
			case begun.Has(rev.Name):
			case own < wave, own > wave && len(rolling) > 0, len(rolling) >= most:
				return finalError{fmt.Errorf("%s of wave %d began during wave %d, beside %v", rev.Name, own, wave, sets.List(rolling))}
			default:
				begun.Insert(rev.Name)
				rolling.Insert(rev.Name)
				wave = own
			}
		}
		if len(begun) != count || len(rolling) > 0 {
			return fmt.Errorf("%d rollouts began, and %v have not ended", len(begun), sets.List(rolling))
		}
		return nil
	})
}
