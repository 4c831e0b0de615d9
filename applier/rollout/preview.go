package rollout

import (
	"context"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Preview is CheckUpgrade for a command. It opens no watch, and it leaves out the dry runs
// for a user who may not do everything, since their refusals would be the user's and not the controller's.
func Preview(ctx context.Context, options Options, extension *v1.ClusterExtension, rev, installed *v1.ClusterExtensionRevision) (Findings, error) {
	options.Wake = func(string) {}
	e, err := New(ctx, options)
	if err != nil {
		return Findings{}, err
	}
	everything := &authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"}
	review, err := e.clients.typed.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
		&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: everything}}, metav1.CreateOptions{})
	if err != nil {
		return Findings{}, err
	}
	e.kinds.unwatched, e.onlyReads = true, !review.Status.Allowed
	if _, err := e.kinds.search(ctx, extension.Name); err != nil { // What it misses is looked up by name.
		return Findings{}, err
	}
	findings, err := e.CheckUpgrade(ctx, extension, rev, installed)
	if e.onlyReads {
		findings.Warnings = append(findings.Warnings, "the API server's dry runs were left out, since they need cluster-admin")
	}
	return findings, err
}
