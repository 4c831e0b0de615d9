// Package metrics defines and serves Revisor's Prometheus metrics. docs/metrics.md lists them.
//
// A label holds only a name, a version, a reason or a word from this package. It never holds
// a message, an image reference or an address, in which a password could hide.
package metrics

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

var (
	factory = promauto.With(ctrlmetrics.Registry)

	revisionsCreated = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "revisor_revisions_created_total", Help: "Revisions created, by cause.",
	}, []string{"cause"})
	rolloutDuration = factory.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "revisor_rollout_duration_seconds",
		Help:    "Time from when a revision passed its checks until every object was ready.",
		Buckets: []float64{0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800},
	}, []string{"cause"})
	verifications = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "revisor_verifications_total", Help: "Verdicts of the watch that follows each rollout.",
	}, []string{"result"})
	driftRepairs = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "revisor_drift_repairs_total",
		Help: "Objects that were restored after something else changed or deleted them.",
	}, []string{"extension", "kind"})
	pulls = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "revisor_pulls_total", Help: "Attempts to resolve a tag, or to pull a bundle or a catalog.",
	}, []string{"content", "result"})
	pullDuration = factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "revisor_pull_duration_seconds", Help: "Time of the attempts that succeeded.",
		Buckets: []float64{0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 300},
	}, []string{"content"})
)

// Content is what is asked of a registry.
type Content string

// The values of the label "content".
const (
	Tag     Content = "tag"
	Bundle  Content = "bundle"
	Catalog Content = "catalog"
)

const (
	success = "success"
	failure = "failure"
)

// A counter that first appears at 1 shows no increase, so each starts at 0.
func init() {
	verifications.WithLabelValues(success)
	verifications.WithLabelValues(failure)
	for _, cause := range revision.ChangeKinds {
		revisionsCreated.WithLabelValues(cause)
	}
	for _, content := range []Content{Tag, Bundle, Catalog} {
		pulls.WithLabelValues(string(content), success)
		pulls.WithLabelValues(string(content), failure)
	}
}

func causeOf(rev *v1.ClusterExtensionRevision) string {
	if kind := rev.Annotations[v1.ChangeKindAnnotation]; slices.Contains(revision.ChangeKinds, kind) {
		return kind
	}
	return "other"
}

// RevisionCreated counts a new revision.
func RevisionCreated(rev *v1.ClusterExtensionRevision) {
	revisionsCreated.WithLabelValues(causeOf(rev)).Inc()
}

// RolledOut records that a revision has completed for the first time.
func RolledOut(rev *v1.ClusterExtensionRevision, took time.Duration) {
	rolloutDuration.WithLabelValues(causeOf(rev)).Observe(took.Seconds())
}

// Verdict counts a verification that has come to this state, if that is an end.
func Verdict(state v1.VerificationState) {
	switch state {
	case v1.VerificationPassed:
		verifications.WithLabelValues(success).Inc()
	case v1.VerificationFailed:
		verifications.WithLabelValues(failure).Inc()
	}
}

// Repaired counts the repair of drifted objects.
func Repaired(extension string, objects []v1.ObjectStatus) {
	for _, object := range objects {
		driftRepairs.WithLabelValues(extension, object.Kind).Inc()
	}
}

// Forget drops the series of an extension that is gone.
func Forget(extension string) {
	driftRepairs.DeletePartialMatch(prometheus.Labels{"extension": extension})
}

// Pull counts and times a request to a registry. One that the caller gave up is not counted.
func Pull[T any](ctx context.Context, content Content, ref string, pull func(context.Context, string) (T, error)) (T, error) {
	start := time.Now()
	value, err := pull(ctx, ref)
	switch {
	case err == nil:
		pulls.WithLabelValues(string(content), success).Inc()
		pullDuration.WithLabelValues(string(content)).Observe(time.Since(start).Seconds())
	case !errors.Is(ctx.Err(), context.Canceled):
		pulls.WithLabelValues(string(content), failure).Inc()
	}
	return value, err
}
