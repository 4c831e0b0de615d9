package rollout

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/write"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/secret"
	"github.com/revisor-k8s/revisor/revision"
)

const maxCauses = 3

func isMissingNamespace(err error) bool {
	details := kube.StatusOf(err).Details
	return apierrors.IsNotFound(err) && details != nil && details.Kind == "namespaces"
}

// isObstacle reports whether an object refuses its manifest for an immutable field, and may be deleted to make way.
func isObstacle(identity v1.ObjectIdentity, err error) bool {
	return slices.ContainsFunc(write.Causes(err), write.IsImmutable) && !revision.TraitsOf(identity.GroupKind()).HoldsData
}

// explain says why an object could not be written, and what to do. The caller adds which object.
func explain(identity v1.ObjectIdentity, err error) string { return diagnose(identity, err).String() }

// diagnose is explain as a finding, whose Object is not set.
func diagnose(identity v1.ObjectIdentity, err error) v1.Finding {
	causes := write.Causes(err)
	switch {
	case errors.Is(err, inventory.ErrNotServed) && identity.GroupKind().Group == "cert-manager.io":
		return v1.Finding{
			Code: CodeAPINotServed, Cause: "the cluster does not serve " + identity.APIVersion,
			Cure: "install cert-manager, or run Revisor with --cert-provider=builtin",
		}
	case errors.Is(err, inventory.ErrNotServed):
		cause := fmt.Sprintf("the cluster does not serve %s in %s", identity.Kind, identity.APIVersion)
		return v1.Finding{Code: CodeAPINotServed, Cause: cause, Cure: "install that API first"}
	case isMissingNamespace(err):
		return v1.Finding{
			Code: CodeNamespaceMissing, Cause: fmt.Sprintf("namespace %q does not exist", identity.Namespace),
			Cure: "create it, or set spec.install.createNamespace: true if it is spec.namespace",
		}
	case errors.As(err, new(collisionError)):
		return v1.Finding{Code: CodeCollision, Cause: err.Error()}
	case write.HasUnknownField(err):
		return v1.Finding{
			Code: CodeWriteRefused, Cause: secret.Redact(err.Error()),
			Cure: "correct the value that sets it, or remove the field with spec.config.inline.patches",
		}
	case len(causes) == 0:
		return v1.Finding{Code: CodeWriteRefused, Cause: secret.Redact(err.Error())}
	}
	var parts []string
	for _, cause := range causes[:min(len(causes), maxCauses)] {
		if write.IsImmutable(cause) {
			cause.Message = "field is immutable"
		}
		parts = append(parts, cause.Field+": "+cause.Message)
	}
	if len(causes) > maxCauses {
		parts = append(parts, fmt.Sprintf("and %d more", len(causes)-maxCauses))
	}
	if kept, ok := errors.AsType[write.KeptError](err); ok {
		parts = append(parts, kept.Why)
	}
	finding := v1.Finding{Code: CodeWriteRefused, Cause: secret.Redact(strings.Join(parts, "; "))}
	if slices.ContainsFunc(causes, write.IsImmutable) {
		finding.Code = CodeImmutableField
	}
	if isObstacle(identity, err) {
		finding.Cure = "deleting the object lets the upgrade go on"
		if identity.GroupKind() == kube.StatefulSet {
			finding.Cure += ", and kubectl delete --cascade=orphan keeps its pods running"
		}
	}
	return finding
}
