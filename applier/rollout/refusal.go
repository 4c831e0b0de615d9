package rollout

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

const maxCauses = 3

// The API server quotes the values that it refuses.
var urlCredentials = regexp.MustCompile(`://[^/\s"]*@`)

func statusOf(err error) metav1.Status {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return status.Status()
	}
	return metav1.Status{}
}

func causesOf(err error) []metav1.StatusCause {
	if details := statusOf(err).Details; details != nil {
		return details.Causes
	}
	return nil
}

// isFleeting reports whether an error says nothing about the object: the same request may work in a moment.
func isFleeting(err error) bool {
	code := statusOf(err).Code
	_, broken := errors.AsType[*url.Error](err)
	return broken || code == http.StatusConflict || code == http.StatusTooManyRequests || code > http.StatusInternalServerError
}

func isMissingNamespace(err error) bool {
	details := statusOf(err).Details
	return apierrors.IsNotFound(err) && details != nil && details.Kind == "namespaces"
}

func isImmutable(err error) bool {
	return apierrors.IsInvalid(err) && slices.ContainsFunc(causesOf(err), isImmutableCause)
}

func isImmutableCause(cause metav1.StatusCause) bool {
	return strings.Contains(cause.Message, "immutable") || strings.Contains(cause.Message, "cannot change") ||
		strings.Contains(cause.Message, "may not change") || strings.Contains(cause.Message, "may not be changed")
}

// explain says why an object could not be written, and what to do. The caller adds which object.
func explain(identity v1.ObjectIdentity, err error) string {
	causes := causesOf(err)
	switch {
	case errors.Is(err, errNotServed) && identity.GroupKind().Group == "cert-manager.io":
		return "the cluster does not serve " + identity.APIVersion + "; install cert-manager, or run Revisor with --cert-provider=builtin"
	case errors.Is(err, errNotServed):
		return fmt.Sprintf("the cluster does not serve %s in %s; install that API first", identity.Kind, identity.APIVersion)
	case isMissingNamespace(err):
		return missingNamespace(identity.Namespace)
	case !apierrors.IsInvalid(err) || len(causes) == 0:
		return urlCredentials.ReplaceAllString(err.Error(), "://xxxxx@")
	}
	var parts []string
	for _, cause := range causes[:min(len(causes), maxCauses)] {
		if isImmutableCause(cause) {
			cause.Message = "field is immutable"
		}
		parts = append(parts, cause.Field+": "+cause.Message)
	}
	if len(causes) > maxCauses {
		parts = append(parts, fmt.Sprintf("and %d more", len(causes)-maxCauses))
	}
	if isImmutable(err) && !holdsUserData(identity.GroupKind()) {
		parts = append(parts, "deleting the object lets the upgrade go on")
	}
	return urlCredentials.ReplaceAllString(strings.Join(parts, "; "), "://xxxxx@")
}

func missingNamespace(name string) string {
	return fmt.Sprintf("namespace %q does not exist; create it, or set spec.install.createNamespace: true if it is spec.namespace", name)
}
