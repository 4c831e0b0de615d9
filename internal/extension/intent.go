package extension

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// trialPeriod is how long after a rollout a failure, or a further hop, still belongs to it.
const trialPeriod = 10 * time.Minute

// sourceDigest covers what in a spec asks for a bundle. Polling, skipping and clearing a pin ask for none.
func sourceDigest(extension *v1.ClusterExtension) string {
	source := extension.Spec.Source.DeepCopy()
	if source.Image != nil {
		source.Image.PollIntervalMinutes = 0
	}
	if source.Catalog != nil {
		source.Catalog.SkipVersions = nil
	}
	if chart := source.Chart; chart != nil {
		chart.PollIntervalMinutes, chart.SkipVersions, chart.Step = 0, nil, ""
		chart.Repository = strings.TrimRight(chart.Repository, "/")
	}
	encoded, _ := json.Marshal(source)       //nolint:errchkjson // It came from JSON.
	return shortDigest(append(encoded, '0')) // Stored digests end with the number of a pin, or 0.
}

func shortDigest(data []byte) string { return fmt.Sprintf("%.6x", sha256.Sum256(data)) }

// wasEdited reports whether the spec's source has changed since it last led to the running bundle.
func (f Facts) wasEdited() bool {
	source := f.annotations(f.History.Running()).Source
	return source != "" && source != f.Source
}

// isNextHop reports whether a version lies further along the path that the running bundle is on.
func (f Facts) isNextHop(version string) bool {
	running := f.History.Running()
	intent := f.annotations(running)
	if intent.Destination == "" || intent.Destination == revision.Version(running) || f.wasEdited() {
		return false
	}
	rested := f.Now.Sub(restsSince(running)) > trialPeriod
	return f.Order.Compare(version, intent.Destination) <= 0 && (intent.Asked || !rested)
}

// wasAsked reports whether somebody asked for the next bundle, as against a catalog or a tag having brought it.
func (f Facts) wasAsked() bool {
	return f.wasEdited() || f.ExcludesRunning || f.annotations(f.History.Running()).Asked && f.isNextHop(f.Next.Version)
}

// hasOpenEdit reports whether an edit of the source has yet to reach the bundle that it asked for.
func (f Facts) hasOpenEdit() bool {
	running := f.History.Running()
	intent := f.annotations(running)
	isOnTheWay := intent.Asked && f.Order.Compare(revision.Version(running), intent.Destination) < 0
	return f.wasEdited() || f.ExcludesRunning || isOnTheWay
}

// asksFor reports whether an open edit may lead to a version. One that is under way asks for nothing past its end.
func (f Facts) asksFor(version string) bool {
	end := f.annotations(f.History.Running()).Destination
	return f.wasEdited() || f.ExcludesRunning || f.hasOpenEdit() && f.Order.Compare(version, end) <= 0
}

// intentOf returns what to record on the revision of a target.
func (f Facts) intentOf(target revision.Target, goal revision.Content) revision.Intent {
	content, offer := target.Content(), Offer{}
	for _, candidate := range []Offer{f.Successor, f.Next} {
		if candidate.Digest() == content.BundleDigest {
			offer = candidate
		}
	}
	intent, existing := f.pathOf(target, offer), f.History.Live().With(content)
	switch {
	case f.isPinned(): // The source is not looked at, so an edit of it is still one when the pin is cleared.
	case offer.Image != "":
		if intent.Source != f.Source {
			intent.Source, intent.LaterConfig = f.Source, ""
			if f.wasAsked() {
				intent.Asked, intent.Destination = true, offer.destination()
				if f.ConfigHash != f.running().ConfigHash {
					intent.LaterConfig = f.ConfigHash // Even the last hop may be rolled back, and an earlier one tried.
				}
			}
		}
		if f.defersConfig(f.Next) {
			intent.LaterConfig = f.ConfigHash
		}
	case intent.Source == "" && !f.ExcludesRunning && content.ConfigHash == f.ConfigHash:
		intent.Source = f.Source // Nothing shows an edit, so a newer bundle is only on offer.
	}
	intent.Place = f.Order[offer.Version]
	if rev := f.History.WithBundle(content.BundleDigest); offer.Version == "" && rev != nil {
		intent.Place = f.Order[revision.Version(rev)]
	}
	intent.Held = target.Intent.Held
	begun := existing != nil && revision.HasBegun(existing)
	if !begun {
		intent.NeedsApproval = target.Pending || f.wasActivated(content)
	} else {
		intent.NeedsApproval = f.annotations(existing).NeedsApproval // A rollback has the rest from what it leaves.
	}
	if !begun || content != f.running() || f.proxyIsDue() && !target.KeepsProxy {
		intent.Tries = f.trialsOf(target, goal, offer)
	}
	return intent
}

// pathOf says where the change to a target began, and where it ends.
func (f Facts) pathOf(target revision.Target, offer Offer) revision.Intent {
	content, running := target.Content(), f.History.Running()
	current := f.annotations(running)
	intent := current.Intent
	if target.RolledBackFrom == f.running() && running != nil {
		// The edit that failed is still what the spec asks for. A rollback from here goes further back.
		good := f.annotations(f.lastGood())
		intent.Origin, intent.Skipped, intent.Asked = good.Origin, nil, intent.Asked || good.Source != intent.Source
		return intent
	}
	if same := f.History.Live().With(content); same != nil {
		return f.annotations(same).Intent
	}
	if earlier := f.History.With(content); earlier != nil && f.isPinned() {
		// Clearing the pin asks for what was left, and for nothing newer that is on offer.
		back := revision.Intent{
			Source: intent.Source, Origin: f.annotations(earlier).Origin, Asked: true, Destination: intent.Destination,
			LaterConfig: intent.LaterConfig,
		}
		if running != nil && (!intent.Asked || f.Order.Compare(back.Destination, revision.Version(running)) < 0) {
			back.Destination = revision.Version(running)
		}
		return back
	}
	if running != nil && content.BundleDigest != running.Spec.Key.BundleDigest {
		intent.Skipped = offer.Skipped
		sameChange := content.ConfigHash == running.Spec.Key.ConfigHash || content.ConfigHash == intent.LaterConfig
		wentBack := current.IsAutoRollback() || current.Rollback
		if f.isNextHop(offer.Version) && sameChange && !target.Pending && !wentBack {
			if f.wasReviewed(running) {
				intent.Reviewed = revision.ContentOf(running).String()
			}
			return intent
		}
		// A further hop of an edit asks for no more than that edit did.
		isFurtherHop := intent.Asked && f.isNextHop(offer.Version)
		if !isFurtherHop {
			intent.Asked, intent.Destination = f.wasEdited() || f.ExcludesRunning, offer.destination()
		}
	}
	if installed := f.History.Installed(); installed != nil {
		intent.Origin, intent.Reviewed = revision.ContentOf(installed).String(), ""
	}
	return intent
}

// destination is the version at which the offer's path ends.
func (o Offer) destination() string {
	if len(o.Path) == 0 {
		return o.Version
	}
	return cmp.Or(o.Path[len(o.Path)-1], o.Version)
}
