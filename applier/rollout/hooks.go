package rollout

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// hookRunner runs the hooks of one change, one at a time and each once.
//
// Two records see to that. The extension's status says what has run, and is written before a hook's object is deleted
// or may expire. The object says for which attempt it was made, which covers a crash between the two writes.
// So the extension must have been read from the API server, and not from a cache.
type hookRunner struct {
	*Engine
	extension *v1.ClusterExtension
	revision  *v1.ClusterExtensionRevision
	// objects is the revision's ordinary objects.
	objects *objectSet
	change  *v1.HookProgress
}

// hookOutcome is how far the hooks of an event are. Unless it is Complete, it names the one that holds the rest up.
type hookOutcome struct {
	state State
	hook  v1.ObjectStatus
}

// save records the change's progress, if there is any.
func (r *hookRunner) save(ctx context.Context) error {
	if equality.Semantic.DeepEqual(r.change, r.extension.Status.Hooks) {
		return nil
	}
	if err := r.options.RecordHooks(ctx, r.extension, r.change.DeepCopy()); err != nil {
		return fmt.Errorf("recording the progress of the hooks: %w", err)
	}
	return nil
}

// begin ends the task of a change that this one replaces, so that two never run at once.
func (r *hookRunner) begin(ctx context.Context) error {
	last := r.extension.Status.Hooks
	if last == nil || last.Action == r.change.Action && last.Target == r.change.Target {
		return nil
	}
	return r.endTask(ctx, last)
}

// runEvent does what can be done now, and moves the change to the next stage once all of the event's hooks are done.
// Its error is about the record. What is wrong with a hook is in the outcome.
func (r *hookRunner) runEvent(ctx context.Context, event v1.HookEvent, next v1.HookStage) (hookOutcome, error) {
	hooks, before := revision.HooksOf(r.revision, event), r.change.DeepCopy()
	if revision.NextHookAttempt(r.change, hooks, r.extension.Annotations[v1.RetryHookAnnotation]) {
		if err := r.endTask(ctx, before); err != nil {
			r.change = before
			return hookOutcome{}, err
		}
	}
	for i, hook := range hooks {
		if hook.IsDone(r.change) {
			continue
		}
		if err := r.save(ctx); err != nil {
			return hookOutcome{}, err
		}
		if outcome := r.advance(ctx, hook); outcome.state != Complete {
			return r.halt(ctx, hooks[:i+1], outcome)
		}
	}
	if len(hooks) > 0 {
		if err := r.save(ctx); err != nil {
			return hookOutcome{}, err
		}
	}
	outcome := r.cleanUp(ctx, hooks)
	if outcome.state == Complete {
		r.change.Stage = next
	}
	return outcome, r.save(ctx)
}

// halt records why the last of the hooks holds the event up. After a failure, the delete policies apply.
func (r *hookRunner) halt(ctx context.Context, hooks []revision.Hook, outcome hookOutcome) (hookOutcome, error) {
	if err := r.save(ctx); err != nil || outcome.state != HookFailed {
		return outcome, err
	}
	if left := r.cleanUp(ctx, hooks); left.state == Retrying {
		return outcome, fmt.Errorf("cleaning up after a failed hook: %s", left.hook)
	}
	return outcome, nil
}

// advance starts a hook, or sees how it is doing.
func (r *hookRunner) advance(ctx context.Context, hook revision.Hook) hookOutcome {
	run := hook.RunIn(r.change)
	if run == nil || !revision.IsTask(hook.Identity) {
		state, waits, err := r.start(ctx, hook)
		switch {
		case err != nil:
			return r.refusal(hook, "cannot be written", err)
		case waits != "":
			return outcomeOf(hook, Progressing, waits)
		}
		r.change.Begun = true
		r.change.Runs = append(slices.DeleteFunc(r.change.Runs, hook.Is), v1.HookRun{
			ObjectIdentity: hook.Identity, Event: hook.Event, State: state, Digest: hook.Digest,
			StartedAt: metav1.Now().Rfc3339Copy(),
		})
		run = hook.RunIn(r.change)
	} else if run.State != v1.HookStateFailed {
		if err := r.observe(ctx, run); err != nil {
			return r.refusal(hook, "cannot be read", err)
		}
	}
	reason := ""
	if run.Message != "" {
		reason = ": " + run.Message
	}
	switch run.State {
	case v1.HookStateSucceeded:
		return hookOutcome{state: Complete}
	case v1.HookStateFailed:
		return outcomeOf(hook, HookFailed, fmt.Sprintf("has failed%s; run `revisor retry %s` to run it again, or %s",
			reason, r.extension.Name, r.wayRound(hook)))
	case v1.HookStateStuck:
		return outcomeOf(hook, Stalled, fmt.Sprintf("is stuck%s; to go on without it, %s", reason, r.wayRound(hook)))
	}
	if r.change.Action == v1.HookDelete { // No deadline ends an uninstall.
		reason += "; to go on without it, " + r.wayRound(hook)
	}
	return outcomeOf(hook, Progressing, "is running"+reason)
}

func outcomeOf(hook revision.Hook, state State, story string) hookOutcome {
	message := fmt.Sprintf("the %s hook %s", hook.Event, story)
	return hookOutcome{state, v1.ObjectStatus{ObjectIdentity: hook.Identity, Message: message}}
}

func (r *hookRunner) refusal(hook revision.Hook, story string, err error) hookOutcome {
	story += ": " + explain(hook.Identity, err)
	if kube.IsTransient(err) || kube.IsRace(err) {
		return outcomeOf(hook, Retrying, story)
	}
	return outcomeOf(hook, Refused, story+"; to go on without it, "+r.wayRound(hook))
}

func (r *hookRunner) wayRound(hook revision.Hook) string {
	cure := skipCure(hook)
	if r.change.Action == v1.HookDelete {
		cure += fmt.Sprintf(", or skip all hooks with `revisor uninstall %s --hooks Skip`", r.extension.Name)
	}
	return cure
}

func skipCure(hook revision.Hook) string {
	return fmt.Sprintf("add %q to spec.config.inline.skipHooks", hook.Identity.Name)
}

// cleanUp applies the delete policies of hooks that have ended, the last one first.
func (r *hookRunner) cleanUp(ctx context.Context, hooks []revision.Hook) hookOutcome {
	for _, hook := range slices.Backward(hooks) {
		policy := v1.HookSucceeded
		if hook.RunIn(r.change).State == v1.HookStateFailed {
			policy = v1.HookFailed
		}
		if err := r.dispose(ctx, hook, hook.Deletes(policy)); err != nil {
			return r.refusal(hook, "cannot be cleaned up", err)
		}
	}
	return hookOutcome{state: Complete}
}
