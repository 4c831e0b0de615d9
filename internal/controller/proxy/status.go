package proxy

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	apiv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/proxy"
)

const (
	neverValid = "ClusterProxy cluster has never been valid"
	// maxMessage is well under the API server's limit for a condition, and within its limit for an Event.
	maxMessage = 1000
)

// outcome is what a pass made of the spec. The zero value means that the spec is in effect.
type outcome struct {
	// probing is true until the first verdict on this spec.
	probing bool
	// invalid needs an edit. failed may pass by itself.
	invalid, failed error
	unreadableFacts error
}

// statusFor sets these conditions:
//   - Available: whether any settings have been validated, and how.
//   - Progressing: Succeeded, Validating, Retrying, or False with Blocked until there is an edit.
//   - Degraded: InvalidProxyConfig or ClusterFactsUnreadable.
//   - Ready, Reconciling and Stalled: whether the spec is in effect, is being probed, or has failed.
func statusFor(clusterProxy *apiv1.ClusterProxy, inEffect *validated, result outcome) apiv1.ClusterProxyStatus {
	status := apiv1.ClusterProxyStatus{
		ObservedGeneration: clusterProxy.Generation, Warnings: Warnings(clusterProxy.Spec),
		Extensions: clusterProxy.Status.Extensions, Conditions: clusterProxy.Status.Conditions,
	}
	if inEffect != nil {
		settings := inEffect.settings()
		status.HTTPProxy, status.HTTPSProxy = proxy.Redact(settings.HTTPProxy), proxy.Redact(settings.HTTPSProxy)
		status.NoProxy = settings.NoProxy
	}
	set := func(conditions ...metav1.Condition) {
		for _, next := range conditions {
			next.Message = condition.Clip(strings.ReplaceAll(next.Message, "\n", "; "), maxMessage)
			status.Conditions = condition.With(status.Conditions, clusterProxy.Generation, next)
		}
	}

	if result.probing {
		// The other conditions keep their old generation, so that kubectl wait waits for the verdict.
		// A restart that probes the same spec again writes nothing.
		previous := meta.FindStatusCondition(status.Conditions, apiv1.TypeProgressing)
		if previous == nil || previous.ObservedGeneration != clusterProxy.Generation {
			set(condition.True(apiv1.TypeProgressing, apiv1.ReasonValidating, "probing the proxy"))
			set(condition.Reconciling.Conditions(apiv1.ReasonValidating, "probing the proxy")...)
		}
		return status
	}

	if inEffect == nil {
		set(condition.False(apiv1.TypeAvailable, apiv1.ReasonNeverValid,
			"no settings have passed their checks; running extensions keep the proxy that they have"))
	} else {
		set(condition.True(apiv1.TypeAvailable, apiv1.ReasonSucceeded, inEffect.describe()))
	}
	const applies = "the spec is in effect"
	progressing := condition.True(apiv1.TypeProgressing, apiv1.ReasonSucceeded, applies)
	degraded := condition.False(apiv1.TypeDegraded, apiv1.ReasonAsExpected, "")
	health := condition.Ready.Conditions(apiv1.ReasonSucceeded, applies)
	switch {
	case result.invalid != nil:
		progressing = condition.False(apiv1.TypeProgressing, apiv1.ReasonBlocked,
			"the spec is not in effect; correct what Degraded names")
	case result.failed != nil:
		progressing = condition.True(apiv1.TypeProgressing, apiv1.ReasonRetrying,
			"the spec is not in effect, and is being tried again")
	case result.unreadableFacts != nil:
		degraded = condition.True(apiv1.TypeDegraded, apiv1.ReasonClusterFactsUnreadable,
			result.unreadableFacts.Error()+"; status.noProxy keeps what was last read")
	}
	if refusal := cmp.Or(result.invalid, result.failed); refusal != nil {
		degraded = condition.True(apiv1.TypeDegraded, apiv1.ReasonInvalidProxyConfig, refusal.Error())
		health = condition.Stalled.Conditions(apiv1.ReasonInvalidProxyConfig, refusal.Error())
	}
	set(progressing, degraded)
	set(health...)
	return status
}

func (v *validated) describe() string {
	switch {
	case !v.settings().HasProxy():
		return "no proxy is used"
	case len(v.Unverified) > 0:
		return "connected to " + strings.Join(v.Unverified, " and ") +
			", but the credentials are unverified; add a URL that goes through it to spec.readinessEndpoints"
	}
	return "every readiness endpoint answered"
}
