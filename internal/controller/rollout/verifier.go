package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/verify"
)

const (
	lookTimeout = 5 * time.Minute
	// proxyPatience is the longest that a new proxy waits for a baseline.
	proxyPatience = 30 * time.Second
)

// Verifier reads custom resources for a revision's verification, and keeps the baselines in the store.
type Verifier struct {
	lifetime context.Context //nolint:containedctx // A look outlasts the pass that starts it.
	scanner  *verify.Scanner
	store    *applier.Store
	wake     func(extension string)
}

// NewVerifier returns a Verifier whose looks end with ctx. It calls wake after each.
func NewVerifier(ctx context.Context, scanner *verify.Scanner, store *applier.Store, wake func(string)) *Verifier {
	return &Verifier{lifetime: ctx, scanner: scanner, store: store, wake: wake}
}

// note takes the baseline of a revision that has passed its checks. It returns nil for one that needs none.
func (v *Verifier) note(ctx context.Context, change verify.Change) (*v1.Verification, error) {
	if !change.NeedsBaseline() {
		return nil, nil //nolint:nilnil // Status then has none.
	}
	if change.KeepsContent() {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeout(ctx, proxyPatience)
		defer stop()
	}
	unsettled := change.Unsettled()
	noted, err := v.noteAfter(ctx, change, unsettled)
	switch {
	case err == nil:
		return noted, nil
	case unsettled.Baseline.Name != "": // That change may have broken the lists, and this one may be the cure.
		return new(verify.Inherit(unsettled)), nil
	case change.KeepsContent(): // The proxy always reaches what runs.
		return &v1.Verification{
			State: v1.VerificationNoted, Awaited: true, NotVerified: condition.Abridge([]string{err.Error()}),
		}, nil
	}
	return nil, fmt.Errorf("noting which custom resources are healthy, for spec.rollout.verify: %w", err)
}

func (v *Verifier) noteAfter(
	ctx context.Context, change verify.Change, unsettled v1.Verification,
) (*v1.Verification, error) {
	earlier, err := v.baselineOf(ctx, unsettled)
	if err != nil && !applier.IsDamaged(err) { // One that is lost must not keep every later change from having one.
		return nil, err
	}
	rules := verify.RulesOf(change.Extension.Spec.Rollout.Verify, 0)
	baseline, notVerified, err := v.scanner.Note(ctx, change.Extension.Name, verify.CRDsOf(change.Revision), rules, earlier)
	if err != nil {
		return nil, err
	}
	count := int32(len(baseline.Healthy))
	noted := &v1.Verification{
		State: v1.VerificationNoted, Awaited: true, Noted: count, Healthy: count, NotVerified: notVerified,
	}
	if count == 0 {
		return noted, nil
	}
	encoded, err := json.Marshal(baseline)
	if err == nil {
		noted.Baseline, err = v.store.PutAhead(ctx, change.Extension, encoded)
	}
	return noted, err
}

func (v *Verifier) baselineOf(ctx context.Context, watch v1.Verification) (baseline verify.Baseline, _ error) {
	if watch.Baseline.Name == "" {
		return baseline, nil
	}
	encoded, err := v.store.Get(ctx, watch.Baseline)
	if err == nil {
		err = json.Unmarshal(encoded, &baseline)
	}
	if err != nil {
		return baseline, fmt.Errorf("reading which custom resources were healthy: %w", err)
	}
	return baseline, nil
}

// startLook lists in the background, so that many objects or a webhook that hangs delay no repair.
func (v *Verifier) startLook(extension string, crds []string, watch v1.Verification, rules verify.Rules) *lookJob {
	return queue.Start(v.lifetime, 0, func() { v.wake(extension) }, func(ctx context.Context) (verify.Look, error) {
		ctx, stop := context.WithTimeout(ctx, lookTimeout)
		defer stop()
		baseline, err := v.baselineOf(ctx, watch)
		if err != nil {
			return verify.Look{Err: err}, nil // The watch paces the next attempt.
		}
		return v.scanner.Look(ctx, crds, rules, baseline), nil
	})
}

type lookJob = queue.Job[verify.Look]
