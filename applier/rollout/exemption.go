package rollout

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	admission "k8s.io/client-go/applyconfigurations/admissionregistration/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

// An operator that is down must not block its own cure. Its webhook then gets a match condition that lets Revisor's
// writes and the operator's pods through, and goes on refusing the rest. That ends when the rollout is complete.

const exemptionManager = v1.FieldManager + "-exemption"

func webhookName(configuration *inventory.Object) string {
	return cmp.Or(configuration.Marks[v1.WebhookNameAnnotation], configuration.Name)
}

func (e *Engine) webhooksOf(extension string) []*inventory.Object {
	return filter(e.inventory.OwnedBy(extension), func(object *inventory.Object) bool {
		return webhook.IsConfiguration(object.Kind) && object.Fields != nil && !object.Deleting
	})
}

// blames reports whether a message is the API server's for a webhook that did not answer. A denial is an answer.
func blames(message string, configuration *inventory.Object) bool {
	return strings.Contains(message, fmt.Sprintf("failed calling webhook %q", webhookName(configuration)))
}

// isOwnDeadWebhook reports whether an exemption would cure an error.
func (e *Engine) isOwnDeadWebhook(extension string, err error) bool {
	return err != nil &&
		slices.ContainsFunc(e.webhooksOf(extension), func(own *inventory.Object) bool { return blames(err.Error(), own) })
}

// exemptRepair grants and ends the exemptions that a pass calls for.
func (p *pass) exemptRepair(ctx context.Context) {
	troubles := slices.Clone(p.report.Leftovers)
	for _, phase := range p.report.Phases {
		troubles = append(troubles, phase.Unready...)
	}
	for _, own := range p.webhooksOf(p.extension.Name) {
		exempt := own.Marks[v1.ExemptionAnnotation] != ""
		wanted := slices.ContainsFunc(troubles, func(s v1.ObjectStatus) bool { return exempt || blames(s.Message, own) })
		if wanted {
			p.warn("%s did not answer, so the operator's repair is exempt from it until the operator is ready",
				own.Identity())
		}
		if wanted == exempt {
			continue
		}
		if err := p.setExemption(ctx, own, wanted); err != nil {
			p.warn("%s: changing its exemption: %v", own.Identity(), err)
			p.report.Retry = true
		}
	}
}

func (p *pass) setExemption(ctx context.Context, configuration *inventory.Object, exempt bool) error {
	// Both kinds of configuration have these fields alike.
	patch := admission.ValidatingWebhookConfiguration(configuration.Name).
		WithKind(configuration.Kind.Kind).WithUID(configuration.UID)
	write := kube.Write{Extension: p.extension, Object: configuration.Identity(), Manager: exemptionManager}
	if exempt {
		if err := p.options.Writer.Do(ctx, write, func(ctx context.Context) error {
			reviews := p.inventory.Typed.AuthenticationV1().SelfSubjectReviews()
			self, err := reviews.Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
			if err == nil {
				condition := admission.MatchCondition().
					WithName(v1.ExemptionAnnotation).WithExpression(p.allButRepair(self.Status.UserInfo.Username))
				patch.WithAnnotations(map[string]string{v1.ExemptionAnnotation: "true"}).
					WithWebhooks(admission.ValidatingWebhook().WithName(webhookName(configuration)).WithMatchConditions(condition))
			}
			return err
		}); err != nil {
			return err
		}
	}
	return p.writer.Patch(ctx, write, configuration.API, types.ApplyPatchType, patch)
}

// allButRepair is CEL. The pods and ReplicaSets of a Deployment have names that begin with its own.
func (p *pass) allButRepair(writer string) string {
	prefixes := []string{}
	for _, it := range p.wanted.ofKind(kube.Deployment) {
		prefixes = append(prefixes, fmt.Sprintf("%.50s", it.id.Name+"-"))
	}
	list, _ := json.Marshal(prefixes) //nolint:errchkjson // Strings always encode.
	return fmt.Sprintf(`request.userInfo.username != %q && !(has(request.namespace) && request.namespace == %q && `+
		`object != null && request.resource.resource in ["pods", "replicasets"] && %s.exists(p, `+
		`(has(object.metadata.generateName) ? object.metadata.generateName : object.metadata.name).startsWith(p)))`,
		writer, p.extension.Spec.Namespace, list)
}
