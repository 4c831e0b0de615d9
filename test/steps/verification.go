package steps

import (
	"fmt"
	"time"

	"github.com/cucumber/godog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/test/fixture"
)

// These steps stand in for an operator that reports on its Widgets, which are named db-1, db-2 and so on.
func init() {
	trait(`a status for Widgets`, func(...string) fixture.Modifier { return fixture.WithStatus() })
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^(\d+) healthy Widgets$`, w.createHealthyWidgets)
		sc.Step(`^the operator reports `+quotedList+` as (?:healthy|broken with `+quoted+`)$`, w.reportOnWidgets)
		// A watch follows its period as that is edited, which spares a scenario the wait.
		sc.Step(`^the watch over `+quoted+` is cut to (\w+)$`, func(name, period string) error {
			return w.patchSpec(name, "rollout: {verify: {for: "+period+"}}")
		})
		sc.Step(`^a workload of the revision `+quoted+` has been down for (\d+) minutes$`, w.backdateOutage)
	})
}

func numberedWidget(name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": fixture.Group + "/v1", "kind": "Widget", "spec": map[string]any{"size": int64(1)},
		"metadata": map[string]any{"namespace": operatorNamespace, "name": name},
	}}
}

func (w *world) createHealthyWidgets(count int) error {
	for i := range count {
		widget := numberedWidget(fmt.Sprint("db-", i+1))
		if err := w.eventually(func() error { return w.client.Create(w.ctx, widget) }); err != nil {
			return err
		}
		if err := fixture.Report(w.ctx, w.client, widget, ""); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) reportOnWidgets(names, fault string) error {
	for _, name := range unquote(names) {
		if err := fixture.Report(w.ctx, w.client, numberedWidget(name), fault); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) backdateOutage(name string, minutes int) error {
	return w.awaitRevision(name, func(revision *revisorv1.ClusterExtensionRevision) error {
		watch := revision.Status.Verification
		if watch == nil || watch.Outage == nil || !watch.Outage.Down {
			return fmt.Errorf("%s knows of no workload that is down", name)
		}
		watch.Outage.Since = metav1.NewTime(time.Now().Add(-time.Duration(minutes) * time.Minute))
		return w.client.Status().Update(w.ctx, revision)
	})
}
