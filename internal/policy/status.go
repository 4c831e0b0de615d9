package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

const namesShown = 5

// Noun words a kind of change.
func Noun(kind v1.ChangeKind) string {
	if kind == v1.ChangeProxy {
		return "the proxy change"
	}
	return "an upgrade"
}

// Clock words a time for a message.
func Clock(t time.Time) string { return t.UTC().Format("Mon 2006-01-02 15:04 MST") }

// Names lists the first few, and counts the rest.
func Names(names []string) string {
	if len(names) > namesShown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:namesShown], ", "), len(names)-namesShown)
	}
	return strings.Join(names, ", ")
}

func (g *group) status() v1.ClusterRolloutPolicyStatus {
	status := v1.ClusterRolloutPolicyStatus{
		ObservedGeneration: g.Generation, Selected: g.selected, FailedBundles: g.failedBundles(),
	}
	var halts, lines []string
	for _, kind := range Kinds {
		p := g.progress[kind]
		if len(p.unfinished) == 0 {
			continue
		}
		change := v1.PacedChange{Kind: kind, Wave: p.unfinished[0].wave, Admitted: g.admitted[kind], Soak: g.soak(kind)}
		var going, waiting []string
		for _, m := range p.unfinished {
			_, admitted := change.Admitted[m.Name]
			switch own := m.Status.Change(kind); {
			case own.State == v1.ChangeFailed:
				change.HaltedBy = append(change.HaltedBy, m.Name)
				if len(change.HaltedBy) <= namesShown {
					halts = append(halts, fmt.Sprintf("%s made %s fail: %s", Noun(kind), m.Name, own.Message))
				}
			case admitted || own.State == v1.ChangeRollingOut:
				going = append(going, m.Name)
			default:
				waiting = append(waiting, m.Name)
				change.Waiting++
			}
		}
		if len(going) > 0 {
			lines = append(lines, fmt.Sprintf("%s is reaching %s", Noun(kind), Names(going)))
		}
		if len(waiting) > 0 {
			lines = append(lines, fmt.Sprintf("waiting for %s, from wave %d on: %s", Noun(kind), change.Wave,
				Names(waiting)))
		}
		if soak := change.Soak; soak != nil && soak.Until.After(g.now) {
			lines = append(lines, fmt.Sprintf("the soak before wave %d ends %s", soak.Wave, Clock(soak.Until.Time)))
		}
		status.Changes = append(status.Changes, change)
	}
	if len(lines)+len(g.frozen) == 0 {
		lines = []string{"nothing waits"}
	}
	switch open, until := g.Window(g.now); {
	case until.IsZero() || g.Invalid != nil:
	case open:
		status.WindowCloses, lines = &metav1.Time{Time: until}, append(lines, "a window is open until "+Clock(until))
	default:
		status.WindowOpens, lines = &metav1.Time{Time: until}, append(lines, "the next window opens "+Clock(until))
	}

	health, reason := condition.Ready, v1.ReasonSucceeded
	switch {
	case g.Invalid != nil:
		health, reason = condition.Stalled, v1.ReasonInvalidConfiguration
		lines = []string{
			g.Invalid.Error(), "until that is corrected, its extensions get only the changes that are asked of them",
		}
	case len(halts) > 0:
		health, reason = condition.Stalled, v1.ReasonHalted
		lines = slices.Concat(halts, []string{"to go on, undo the change, or mend, roll back or pause what failed"}, lines)
	}
	if freeze := g.Freeze("", g.now); freeze != nil {
		status.Freeze = &v1.FreezeStatus{Until: freeze.Until, Reason: freeze.Reason, Holds: g.frozen}
		line := "a freeze is in force " + DescribeFreeze(freeze)
		if len(g.frozen) > 0 {
			line += ", and holds " + Names(g.frozen)
		}
		lines = append(lines, line)
	} else if next := g.NextFreeze("", g.now); !next.IsZero() {
		lines = append(lines, "the next freeze begins "+Clock(next))
	}
	status.Conditions = condition.With(g.Status.Conditions, g.Generation,
		health.Conditions(reason, strings.Join(lines, "; "))...)
	return status
}

// soak returns the one before the lowest wave that is still to have a change, or nil. It stays in status during a halt,
// since it tells which failures count.
func (g *group) soak(kind v1.ChangeKind) *v1.Soak {
	for _, m := range g.progress[kind].unfinished {
		if m.Status.Change(kind).State == v1.ChangeFailed {
			continue
		}
		if end := g.soakEnds(m.wave, kind); !end.IsZero() {
			return &v1.Soak{Wave: m.wave, Until: metav1.NewTime(end)}
		}
	}
	return nil
}

// failedBundles lists each bundle that has failed on a member once, with a member that halts the policy if there is one.
func (g *group) failedBundles() (bundles []v1.FailedBundle) {
	for _, m := range slices.Concat(g.progress[v1.ChangeUpgrade].failed, g.members) {
		for _, failed := range m.Status.FailedBundles {
			if !slices.ContainsFunc(bundles, func(listed v1.FailedBundle) bool { return listed.Digest == failed.Digest }) {
				failed.Extension, failed.Cause = m.Name, ""
				bundles = append(bundles, failed)
			}
		}
	}
	return bundles
}

// HasNews reports whether a change of a policy's status may let an extension go, hold it, or change what it waits for.
func HasNews(before, after v1.ClusterRolloutPolicyStatus, extension *v1.ClusterExtension) bool {
	return !slices.Equal(before.FailedBundles, after.FailedBundles) ||
		slices.ContainsFunc(Kinds, func(kind v1.ChangeKind) bool {
			old, next := before.Change(kind), after.Change(kind)
			reworded := !slices.Equal(old.HaltedBy, next.HaltedBy) || !before.WindowOpens.Equal(after.WindowOpens) ||
				!equality.Semantic.DeepEqual(old.Soak, next.Soak)
			return old.Admitted[extension.Name] != next.Admitted[extension.Name] ||
				reworded && extension.Status.Change(kind).State != v1.ChangeDone
		})
}

// ProxyCount says how many extensions have the proxy settings with this digest, and why the rest do not.
func ProxyCount(extensions []v1.ClusterExtension, observed string) string {
	total, lacking := 0, map[string][]string{}
	for i := range extensions {
		extension := &extensions[i]
		if extension.DeletionTimestamp != nil || !isInstalled(extension) {
			continue
		}
		total++
		why := "still to get it"
		switch change := extension.Status.Change(v1.ChangeProxy); {
		case change.Observed == observed && (change.State == v1.ChangeDone || change.State == ""):
			continue
		case extension.Spec.Rollout.Paused:
			why = "paused"
		case change.Observed == observed && change.State == v1.ChangeFailed:
			why = "failing with it"
		case change.Observed == observed && change.State == v1.ChangeHeld:
			why = "stuck on something else"
		}
		lacking[why] = append(lacking[why], extension.Name)
	}
	have, reasons := total, ""
	for _, why := range slices.Sorted(maps.Keys(lacking)) {
		names, verb := slices.Sorted(slices.Values(lacking[why])), "are"
		have -= len(names)
		if len(names) == 1 {
			verb = "is"
		}
		reasons += fmt.Sprintf("; %s %s %s", Names(names), verb, why)
	}
	return fmt.Sprintf("%d of %d extensions have it%s", have, total, reasons)
}

// isInstalled is also true for an extension that has lost its history, so that later waves wait until it can speak again.
func isInstalled(extension *v1.ClusterExtension) bool {
	return extension.Status.Install != nil || extension.Annotations[v1.InstalledBundleAnnotation] != ""
}
