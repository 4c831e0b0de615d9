// Package check holds the checks that a revision must pass before its first write: that its CRDs are safe for the
// objects already stored, and that its service account may do all that is needed.
package check

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
)

// Guard is a rollout.Guard and a rollout.Preparer. Its clients' scheme must have the built-in kinds and CRDs.
type Guard struct {
	// Client reads without a cache, and asks the API server what an account may do.
	Client client.Client
	// WriterFor returns the client that writes an extension's objects. Only Prepare uses it.
	WriterFor func(*v1.ClusterExtension) (client.Client, error)
}

// Check runs every check, so that a revision that fails names every cause.
func (g Guard) Check(ctx context.Context, review rollout.Review) (rollout.Verdict, error) {
	verdict, restored, err := g.checkCRDs(ctx, review)
	if err != nil || review.Extension.Spec.ServiceAccount == nil {
		return verdict, err
	}
	fault, err := g.checkPermissions(ctx, review, restored)
	if fault != "" {
		verdict.Faults = append([]string{fault}, verdict.Faults...)
	}
	return verdict, err
}
