package controller

import (
	"context"
	"errors"
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	engine "github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/registry/signature"
	"github.com/revisor-k8s/revisor/revision"
)

const codeSignatureRefused v1.FindingCode = "SignatureRefused"

// verifyTimeout leaves time to get past mirrors that hang.
const verifyTimeout = 2 * time.Minute

// signatureCheck asks the signature policy in force, as one of the checks that precede a revision's first write under
// either applier. The verdict at the pull may be days old, since a bundle can wait for an approval or a window.
type signatureCheck struct {
	registry *registry.Client
	history  func(context.Context, *v1.ClusterExtension) (revision.History, error)
}

// Check implements engine.Checker.
func (s signatureCheck) Check(ctx context.Context, review engine.Review) (engine.Verdict, error) {
	err := s.verify(ctx, review.Extension, review.Revision)
	refused := errors.Is(err, signature.ErrRefused) || errors.Is(err, registry.ErrInvalidReference)
	// A Helm release cannot be without a verdict: only a fault lets a proxy change go past it to what runs.
	if refused || err != nil && extension.IsRelease(review.Revision) {
		return engine.Verdict{Faults: []v1.Finding{{Code: codeSignatureRefused, Cause: err.Error()}}}, nil
	}
	return engine.Verdict{}, err
}

func (s signatureCheck) verify(ctx context.Context, ext *v1.ClusterExtension, rev *v1.ClusterExtensionRevision) error {
	history, err := s.history(ctx, ext)
	if err != nil {
		return err
	}
	image := extension.ImageToVerify(ext, history, rev)
	if image == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	return s.registry.Verify(ctx, image)
}
