package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	admission "k8s.io/client-go/applyconfigurations/admissionregistration/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
	"github.com/revisor-k8s/revisor/revision"
)

// An operator that is down must not block its own cure. Its webhook then gets a match condition that lets Revisor's
// writes and the operator's pods through, and goes on refusing the rest. That ends when the rollout is complete.

const exemptionManager = v1.FieldManager + "-exemption"

// webhookPatience is how long a new custom resource waits for a webhook whose pods are ready, or struggle. Its caBundle
// may yet be filled in, but perhaps only by a hook that comes after the rollout.
const webhookPatience = 15 * time.Second

func (e *Engine) webhooksOf(extension string) []*inventory.Object {
	return filter(e.inventory.OwnedBy(extension), func(object *inventory.Object) bool {
		return webhook.IsConfiguration(object.Kind) && object.Fields != nil && !object.Deleting
	})
}

// blames reports whether a message is the API server's for a webhook that did not answer. A denial is an answer.
func blames(message string, configuration *inventory.Object) bool {
	const failure = "failed calling webhook "
	return strings.Contains(message, failure) && slices.ContainsFunc(configuration.Fields.Names("webhooks"),
		func(name string) bool { return strings.Contains(message, failure+strconv.Quote(name)) })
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
	webhooks := p.webhooksOf(p.extension.Name)
	for i, trouble := range troubles {
		if len(webhooks) > 0 && time.Since(p.wanted.begun) > stuckAfter {
			troubles[i].Message += p.inventory.PodRefusal(ctx, p.inventory.Get(inventory.IDOf(trouble.ObjectIdentity)))
		}
	}
	for _, own := range webhooks {
		exempt := own.Marks[v1.ExemptionAnnotation] != ""
		wanted := slices.ContainsFunc(troubles, func(s v1.ObjectStatus) bool {
			return exempt || blames(s.Message, own) && !p.isPatientWith(s.ObjectIdentity)
		})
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

// isPatientWith reports whether an object that a webhook has failed should rather wait for its answer.
func (p *pass) isPatientWith(object v1.ObjectIdentity) bool {
	it := p.wanted.byID[inventory.IDOf(object)]
	if p.mode != rollingOut || it == nil || it.phase != revision.ResourcePhase {
		return false
	}
	if p.wanted.unansweredSince.IsZero() {
		p.wanted.unansweredSince = time.Now()
	}
	return time.Since(p.wanted.unansweredSince) < webhookPatience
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
				patch.WithAnnotations(map[string]string{v1.ExemptionAnnotation: "true"})
				for _, name := range configuration.Fields.Names("webhooks") {
					patch.WithWebhooks(admission.ValidatingWebhook().WithName(name).WithMatchConditions(condition))
				}
			}
			return err
		}); err != nil {
			return err
		}
	}
	return p.writer.Patch(ctx, write, configuration.API, types.ApplyPatchType, patch)
}

// allButRepair is CEL. The pods and ReplicaSets of a workload have names that begin with its own.
func (p *pass) allButRepair(writer string) string {
	prefixes := []string{}
	for _, it := range append(p.wanted.workloads(), p.wanted.ofKind(kube.Job)...) {
		prefixes = append(prefixes, fmt.Sprintf("%s/%.50s", it.id.Namespace, it.id.Name+"-"))
	}
	list, _ := json.Marshal(prefixes) //nolint:errchkjson // Strings always encode.
	return fmt.Sprintf(`request.userInfo.username != %q && !(has(request.namespace) && object != null && `+
		`request.resource.resource in ["pods", "replicasets"] && %s.exists(p, (request.namespace + "/" + `+
		`(has(object.metadata.generateName) ? object.metadata.generateName : object.metadata.name)).startsWith(p)))`,
		writer, list)
}
