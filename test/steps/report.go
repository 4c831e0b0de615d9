package steps

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
)

const reportedLogLines = 25

// report describes the state in which a scenario failed.
func (w *world) report() string {
	var report strings.Builder
	conditions := func(all []metav1.Condition) {
		for _, c := range all {
			fmt.Fprintf(&report, "  %s %s/%s (generation %d): %s\n", c.Type, c.Status, c.Reason, c.ObservedGeneration, c.Message)
		}
	}
	var extensions revisorv1.ClusterExtensionList
	if err := w.client.List(w.ctx, &extensions); err != nil {
		fmt.Fprintln(&report, err)
	}
	for _, extension := range extensions.Items {
		spec, _ := yaml.Marshal(extension.Spec) // A type of our own always marshals.
		fmt.Fprintf(&report, "\nClusterExtension %s, generation %d\n  %s\n",
			extension.Name, extension.Generation, strings.ReplaceAll(strings.TrimSpace(string(spec)), "\n", "\n  "))
		conditions(extension.Status.Conditions)
	}
	var revisions revisorv1.ClusterExtensionRevisionList
	if err := w.client.List(w.ctx, &revisions); err != nil {
		fmt.Fprintln(&report, err)
	}
	for _, revision := range revisions.Items {
		fmt.Fprintf(&report, "\nRevision %s, %s: %s\n", revision.Name, revision.Spec.LifecycleState, revision.Annotations[revisorv1.ChangeCauseAnnotation])
		if revision.Spec.LifecycleState != revisorv1.LifecycleStateArchived {
			conditions(revision.Status.Conditions)
		}
	}
	if w.controller != nil {
		fmt.Fprintf(&report, "\nThe end of the controller's log:\n%s\n", w.controller.Tail(reportedLogLines))
	}
	if w.site.node != nil {
		report.WriteString(w.reportNode())
	}
	return report.String()
}
