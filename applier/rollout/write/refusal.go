package write

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/revisor-k8s/revisor/internal/kube"
)

// The API server gives these refusals no reason of their own, so they are known by its words.

func mentions(message string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}

func hasUnmergeableList(err error) bool {
	return mentions(kube.StatusOf(err).Message, "duplicate entries for key", "omits key field")
}

// HasUnknownField reports whether a manifest was refused for a field that its kind lacks.
func HasUnknownField(err error) bool {
	return mentions(kube.StatusOf(err).Message, "field not declared in schema")
}

// IsOverQuota reports whether a ResourceQuota has refused a write.
func IsOverQuota(err error) bool { return mentions(kube.StatusOf(err).Message, "exceeded quota") }

// IsImmutable reports whether a field was refused since it cannot change.
func IsImmutable(cause metav1.StatusCause) bool {
	return mentions(cause.Message, "immutable", "cannot change", "may not change", "may not be changed",
		"updates to statefulset spec", "updates to parameters", "updates to provisioner", "updates to reclaimPolicy")
}

// Causes returns why the API server has found an object invalid. It is nil for any other error.
func Causes(err error) []metav1.StatusCause {
	if details := kube.StatusOf(err).Details; details != nil && apierrors.IsInvalid(err) {
		return details.Causes
	}
	return nil
}

// NeedsReplacement reports whether only a new object could take the manifest that was refused.
func NeedsReplacement(err error) bool { return slices.ContainsFunc(Causes(err), needsNewObject) }

func needsNewObject(cause metav1.StatusCause) bool {
	return IsImmutable(cause) || strings.HasPrefix(cause.Field, "status.storedVersions")
}

// invalidFields returns the refused fields that might be valid without what an apply leaves behind.
func invalidFields(err error) (paths []string) {
	for _, cause := range Causes(err) {
		if cause.Field != "" && !needsNewObject(cause) {
			paths = append(paths, cause.Field)
		}
	}
	return paths
}

// staysHeadless returns a refusal that the API server does not give: it takes an absent clusterIP for the old one.
func staysHeadless(r Request) error {
	if r.Existing == nil || !r.Existing.Headless {
		return nil
	}
	if spec := specOf(r.Manifest); spec.ClusterIP != "" || spec.Type == corev1.ServiceTypeExternalName {
		return nil
	}
	cause := field.Invalid(field.NewPath("spec", "clusterIP"), "", "field is immutable")
	return apierrors.NewInvalid(kube.Service, r.Existing.Name, field.ErrorList{cause})
}

// KeptError is a refusal for an immutable field, and why the object was not replaced.
type KeptError struct {
	Refusal error
	Why     string
}

func (k KeptError) Error() string { return k.Refusal.Error() + "; " + k.Why }
func (k KeptError) Unwrap() error { return k.Refusal }
