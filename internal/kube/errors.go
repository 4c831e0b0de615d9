package kube

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// StatusOf returns the API server's answer, which is zero for any other error.
func StatusOf(err error) metav1.Status {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return status.Status()
	}
	return metav1.Status{}
}

// IsRace reports whether a write lost against another, so that it must be decided again.
func IsRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

// manifestFaults are those for which the API server has no code of its own: a field that the schema refuses, a value
// that its Go type refuses, such as bad base64 or a bad quantity, and too great a size.
var manifestFaults = []string{
	"failed to create typed patch object", "unable to convert unstructured object to", "too large", "larger than max",
}

// IsTransient reports whether an error says nothing about the object: the same request may work in a moment.
func IsTransient(err error) bool {
	status := StatusOf(err)
	if status.Code == http.StatusInternalServerError {
		return !slices.ContainsFunc(manifestFaults, func(fault string) bool {
			return strings.Contains(status.Message, fault)
		})
	}
	_, broken := errors.AsType[*url.Error](err)
	return broken || errors.Is(err, context.DeadlineExceeded) || status.Code == http.StatusUnauthorized ||
		status.Code == http.StatusConflict || status.Code == http.StatusTooManyRequests ||
		status.Code > http.StatusInternalServerError
}

// ConversionFailed recognises the API server's message, which comes with no reason of its own.
func ConversionFailed(err error) bool {
	return strings.Contains(StatusOf(err).Message, "conversion webhook for")
}

// IsOlder reports whether resource version a comes before b. One that is empty comes before all.
func IsOlder(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0 || a == "" && b != ""
}
