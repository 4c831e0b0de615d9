package rollout

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// An operator that is down must not block its own cure. Its webhook then gets a match condition that lets Revisor's
// writes and the operator's pods through, and goes on refusing the rest. That ends when the rollout is complete.

const exemptionManager = v1.FieldManager + "-exemption"

func webhookName(configuration *live) string {
	return cmp.Or(configuration.marks[v1.WebhookNameAnnotation], configuration.id.name)
}

func (e *Engine) webhooksOf(extension string) []*live {
	return slices.DeleteFunc(e.inventory.ownedBy(extension), func(object *live) bool {
		return !isWebhookConfiguration(object.id.kind) || object.fields == nil || object.deleting
	})
}

// blames reports whether a message is the API server's for a webhook that did not answer. A denial is an answer.
func blames(message string, configuration *live) bool {
	return strings.Contains(message, fmt.Sprintf("failed calling webhook %q", webhookName(configuration)))
}

// isOwnDeadWebhook reports whether an exemption would cure an error.
func (e *Engine) isOwnDeadWebhook(extension string, err error) bool {
	return err != nil && slices.ContainsFunc(e.webhooksOf(extension), func(configuration *live) bool { return blames(err.Error(), configuration) })
}

// exemptRepair grants and ends the exemptions that a pass calls for.
func (f *enforcer) exemptRepair(ctx context.Context, report *Report) {
	troubles := slices.Clone(report.Leftovers)
	for _, phase := range report.Phases {
		troubles = append(troubles, phase.Unready...)
	}
	for _, configuration := range f.webhooksOf(f.extension.Name) {
		exempt := configuration.marks[v1.ExemptionAnnotation] != ""
		wanted := exempt && len(troubles) > 0 || slices.ContainsFunc(troubles, func(s v1.ObjectStatus) bool { return blames(s.Message, configuration) })
		if wanted {
			report.Warnings = append(report.Warnings, configuration.identity().String()+" did not answer, so the operator's repair is exempt from it until the operator is ready")
		}
		if wanted == exempt {
			continue
		}
		if err := f.setExemption(ctx, configuration, wanted); err != nil {
			report.Warnings, report.Retry = append(report.Warnings, fmt.Sprintf("%s: changing its exemption: %v", configuration.identity(), err)), true
		}
	}
}

func (f *enforcer) setExemption(ctx context.Context, configuration *live, exempt bool) error {
	type webhook struct {
		Name       string                       `json:"name"`
		Conditions []admissionv1.MatchCondition `json:"matchConditions"`
	}
	patch := struct {
		*metav1.PartialObjectMetadata
		Webhooks []webhook `json:"webhooks,omitempty"`
	}{PartialObjectMetadata: kube.Metadata(configuration.kind.gvk)}
	patch.Name, patch.UID = configuration.id.name, configuration.uid
	write := kube.Write{Extension: f.extension, Object: configuration.identity(), Manager: exemptionManager}
	if exempt {
		var writer *authenticationv1.SelfSubjectReview
		if err := f.options.Writer.Do(ctx, write, func(ctx context.Context) (err error) {
			writer, err = f.clients.typed.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
			return err
		}); err != nil {
			return err
		}
		patch.Annotations = map[string]string{v1.ExemptionAnnotation: "true"}
		patch.Webhooks = []webhook{{webhookName(configuration), []admissionv1.MatchCondition{{
			Name: v1.ExemptionAnnotation, Expression: f.allButRepair(writer.Status.UserInfo.Username),
		}}}}
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	object, err := f.patch(ctx, write, configuration.kind, types.ApplyPatchType, body)
	if err == nil {
		f.inventory.learn(object)
	}
	return err
}

// allButRepair is CEL. The pods and ReplicaSets of a Deployment have names that begin with its own.
func (f *enforcer) allButRepair(writer string) string {
	prefixes := []string{}
	for _, it := range f.planFor(f.extension.Name, f.revision).inOrder() {
		if it.id.kind == deploymentKind {
			prefixes = append(prefixes, fmt.Sprintf("%.50s", it.id.name+"-"))
		}
	}
	list, _ := json.Marshal(prefixes) //nolint:errchkjson // Strings always encode.
	return fmt.Sprintf(`request.userInfo.username != %q && !(has(request.namespace) && request.namespace == %q && object != null && `+
		`request.resource.resource in ["pods", "replicasets"] && `+
		`%s.exists(p, (has(object.metadata.generateName) ? object.metadata.generateName : object.metadata.name).startsWith(p)))`,
		writer, f.extension.Spec.Namespace, list)
}
