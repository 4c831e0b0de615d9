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
	history, err := s.history(ctx, review.Extension)
	if err != nil {
		return engine.Verdict{}, err
	}
	image := extension.ImageToVerify(review.Extension, history, review.Revision)
	if image == "" {
		return engine.Verdict{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	err = s.registry.Verify(ctx, image)
	refused := errors.Is(err, signature.ErrRefused) || errors.Is(err, registry.ErrInvalidReference)
	// A Helm release cannot be without a verdict: only a fault lets a proxy change go past it to what runs.
	if refused || err != nil && extension.IsRelease(review.Revision) {
		return engine.Verdict{Faults: []v1.Finding{{Code: codeSignatureRefused, Cause: err.Error()}}}, nil
	}
	return engine.Verdict{}, err
}
