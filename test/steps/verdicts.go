package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/cucumber/godog"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
)

// Polling would miss a verdict that is taken back at once, so these steps watch.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		var seen *verdicts
		sc.Step(`^I watch the revisions$`, func() (err error) {
			seen, err = w.watchVerdicts()
			return err
		})
		sc.Step(`^no revision has ever failed its checks$`, func() error {
			if err := w.awaitIdle(); err != nil {
				return err
			}
			refusals, err := seen.refusals()
			if err == nil && len(refusals) > 0 {
				err = fmt.Errorf("these have: %q", refusals)
			}
			return err
		})
	})
}

// verdicts remembers each state that the condition Validated has had on any revision.
type verdicts struct {
	mu     sync.Mutex
	passed bool
	failed []string
}

func (w *world) watchVerdicts() (*verdicts, error) {
	informers, err := cache.New(w.site.config, cache.Options{Scheme: scheme()})
	if err != nil {
		return nil, err
	}
	informer, err := informers.GetInformer(w.ctx, &revisorv1.ClusterExtensionRevision{})
	if err != nil {
		return nil, err
	}
	v := &verdicts{}
	if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: v.note, UpdateFunc: func(_, next any) { v.note(next) }}); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(w.ctx)
	ended := make(chan error, 1)
	go func() { ended <- informers.Start(ctx) }()
	w.cleanUp(func() error {
		cancel()
		return <-ended
	})
	return v, w.eventually(func() error {
		if !informer.HasSynced() {
			return errors.New("the watch on revisions has not begun")
		}
		return nil
	})
}

func (v *verdicts) note(object any) {
	rev, ok := object.(*revisorv1.ClusterExtensionRevision)
	if !ok {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	switch validated := meta.FindStatusCondition(rev.Status.Conditions, revisorv1.TypeValidated); {
	case validated == nil:
	case validated.Status == metav1.ConditionTrue:
		v.passed = true
	case validated.Status == metav1.ConditionFalse:
		v.failed = append(v.failed, rev.Name+": "+validated.Message)
	}
}

// refusals fails for a watch that has seen no verdict at all, since that shows nothing.
func (v *verdicts) refusals() ([]string, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.passed && len(v.failed) == 0 {
		return nil, errors.New("no revision has been checked")
	}
	return slices.Compact(slices.Clone(v.failed)), nil
}
