package catalog

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

// outcome is what one reconcile of a catalog came to.
type outcome struct {
	// asked is the image that the spec or the template names.
	asked string
	// content is nil if there is nothing to serve.
	content  *content
	location *v1.CatalogIndex
	unpacked bool
	// problem is why content is not what the spec asks for. It is final if only an edit can cure it.
	problem error
	final   bool
}

func statusOf(c *v1.ClusterCatalog, result outcome) v1.ClusterCatalogStatus {
	status, health := v1.ClusterCatalogStatus{ObservedGeneration: c.Generation}, condition.Ready
	serving := condition.False(v1.TypeServing, v1.ReasonUnavailable, "no content has been loaded")
	progressing := condition.True(v1.TypeProgressing, v1.ReasonSucceeded, "up to date with "+result.asked)
	if hasTemplate(c) {
		progressing.Message += ", which the annotation " + v1.CatalogImageTemplateAnnotation + " names"
	}
	switch {
	case !catalog.Enabled(c):
		const message = "spec.availabilityMode is Unavailable"
		serving.Reason, serving.Message, progressing.Message = v1.ReasonUserSpecifiedUnavailable, message, message
	case result.content != nil:
		serving = condition.True(v1.TypeServing, v1.ReasonAvailable, result.content.index.Summary())
		image := v1.ResolvedImage{Ref: result.content.image}
		status.ResolvedSource = &v1.ResolvedCatalogSource{Type: v1.CatalogSourceTypeImage, Image: image}
		status.Index, status.LastUnpacked = result.location, c.Status.LastUnpacked
		if result.unpacked || status.LastUnpacked == nil {
			status.LastUnpacked = new(metav1.Now())
		}
	}
	if result.problem != nil {
		message := result.problem.Error()
		if result.content != nil {
			message += "; the last good content stays in use"
		}
		health, progressing = condition.Reconciling, condition.True(v1.TypeProgressing, v1.ReasonRetrying, message)
		if result.final {
			health, progressing.Status, progressing.Reason = condition.Stalled, metav1.ConditionFalse, v1.ReasonBlocked
		}
	}
	conditions := append([]metav1.Condition{serving, progressing},
		health.Conditions(progressing.Reason, progressing.Message)...)
	status.Conditions = condition.With(c.Status.Conditions, c.Generation, conditions...)
	return status
}
