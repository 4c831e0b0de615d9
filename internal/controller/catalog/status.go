package catalog

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
)

// maxMessage is the API's limit on a condition's message, in bytes.
const maxMessage = 32768

// outcome is what one reconcile of a catalog came to.
type outcome struct {
	// content is nil if there is nothing to serve.
	content  *content
	location *v1.CatalogIndex
	unpacked bool
	// problem is why content is not what the spec asks for. It is final if only an edit can cure it.
	problem error
	final   bool
}

func statusOf(c *v1.ClusterCatalog, result outcome) v1.ClusterCatalogStatus {
	status := v1.ClusterCatalogStatus{Conditions: slices.Clone(c.Status.Conditions)}
	serving := condition(v1.TypeServing, metav1.ConditionFalse, v1.ReasonUnavailable, "no content has been loaded")
	progressing := condition(v1.TypeProgressing, metav1.ConditionTrue, v1.ReasonSucceeded, "up to date with "+c.Spec.Source.Image.Ref)
	switch {
	case !catalog.Enabled(c):
		const message = "spec.availabilityMode is Unavailable"
		serving.Reason, serving.Message, progressing.Message = v1.ReasonUserSpecifiedUnavailable, message, message
	case result.content != nil:
		serving = condition(v1.TypeServing, metav1.ConditionTrue, v1.ReasonAvailable, result.content.index.Summary())
		status.ResolvedSource = &v1.ResolvedCatalogSource{Type: v1.CatalogSourceTypeImage, Image: v1.ResolvedImage{Ref: result.content.image}}
		status.Index, status.LastUnpacked = result.location, c.Status.LastUnpacked
		if result.unpacked || status.LastUnpacked == nil {
			status.LastUnpacked = new(metav1.Now())
		}
	}
	if result.problem != nil {
		message := result.problem.Error()
		if result.content != nil {
			message = fmt.Sprintf("%s; the last good content stays in use", message)
		}
		progressing = condition(v1.TypeProgressing, metav1.ConditionTrue, v1.ReasonRetrying, message)
		if result.final {
			progressing.Status, progressing.Reason = metav1.ConditionFalse, v1.ReasonBlocked
		}
	}
	for _, next := range []metav1.Condition{serving, progressing} {
		next.ObservedGeneration = c.Generation
		meta.SetStatusCondition(&status.Conditions, next)
	}
	return status
}

func condition(conditionType string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
	message = strings.ToValidUTF8(message[:min(len(message), maxMessage)], "")
	return metav1.Condition{Type: conditionType, Status: status, Reason: reason, Message: message}
}
