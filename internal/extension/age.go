package extension

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/revision"
)

const maxSightings = 64

// Sighting says since when a version has been on offer with this content. The extension's annotation keeps it.
type Sighting struct {
	Version string    `json:"version"`
	Digest  string    `json:"digest"`
	Since   time.Time `json:"since"`
}

// sightingsOf takes an annotation that cannot be read as empty, which only starts the clocks again.
func sightingsOf(extension *v1.ClusterExtension) (sightings []Sighting) {
	if stored := extension.Annotations[v1.OffersAnnotation]; stored == "" || json.Unmarshal([]byte(stored), &sightings) != nil {
		return nil
	}
	return sightings
}

// EncodeSightings returns the value of the annotation, which is "" for none.
func EncodeSightings(sightings []Sighting) string {
	if len(sightings) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(sightings) //nolint:errchkjson // The times came from JSON or from the clock.
	return string(encoded)
}

// longestMinAge returns that of the strictest policy, and its name.
func (f Facts) longestMinAge() (age time.Duration, policyName string) {
	for _, p := range f.Policies {
		if p.MinAge > age {
			age, policyName = p.MinAge, p.Name
		}
	}
	return age, policyName
}

// offeredSince returns when a digest was first seen. That is now if nothing says so.
func (f Facts) offeredSince(digest string) time.Time {
	if at := slices.IndexFunc(f.Sightings, func(s Sighting) bool { return s.Digest == digest }); at >= 0 {
		return f.Sightings[at].Since
	}
	return f.Now
}

// minAge holds an upgrade that nobody asked for until its digest has been on offer for long enough.
func minAge(facts Facts, goal revision.Content) *Hold {
	age, name := facts.longestMinAge()
	until := facts.offeredSince(goal.BundleDigest).Add(age)
	if age == 0 || !facts.Now.Before(until) || !facts.isPaced(goal) {
		return nil
	}
	return &Hold{Gate: v1.GateMinAge, Reason: v1.ReasonAwaitingAge, Until: until, Message: fmt.Sprintf(
		"the upgrade to %s waits for the minAge of ClusterRolloutPolicy %s, until %s", facts.Next.Version, name,
		policy.Clock(until))}
}

// noteOffers starts the clock of the next bundle and of every later hop, so that a path waits once and not at each hop.
func (g *gatherer) noteOffers(ctx context.Context, chosen resolution) {
	if age, _ := g.longestMinAge(); age == 0 || !g.isSettled() || g.Next.Image == "" {
		return
	}
	if g.Next.Digest() == g.Installed.Digest() {
		g.Sightings = nil
		return
	}
	g.Sightings = slices.DeleteFunc(g.Sightings, func(s Sighting) bool {
		// A tag offers only what it points to now.
		isGone := g.Extension.Spec.Source.Image != nil || g.Order.Compare(s.Version, g.Installed.Version) <= 0
		return isGone && s.Digest != g.Next.Digest()
	})
	g.sight(g.Next.Version, g.Next.Digest())
	for _, hop := range chosen.Hops {
		isKnown := slices.ContainsFunc(g.Sightings, func(s Sighting) bool { return s.Version == hop.Version })
		if isKnown || len(g.Sightings) == maxSightings {
			continue
		}
		// A hop that cannot be resolved is not on offer yet. Its error shows once it is the next.
		if image, _ := g.imageOfHop(ctx, hop); image != "" {
			g.sight(hop.Version, revision.DigestOf(image))
		}
	}
	g.preferOlder(ctx)
}

// sight notes an offer. Other content under a known version starts its clock again.
func (g *gatherer) sight(version, digest string) {
	if slices.ContainsFunc(g.Sightings, func(s Sighting) bool { return s.Digest == digest }) {
		return
	}
	others := slices.DeleteFunc(g.Sightings, func(s Sighting) bool { return s.Version == version })
	g.Sightings = others[:min(len(others), maxSightings-1)] // The oldest stay, since they go first.
	g.Sightings = append(g.Sightings, Sighting{Version: version, Digest: digest, Since: nextSecond(g.Now)})
}

// nextSecond rounds a time up to what is stored of it, so that no wait which counts from there falls short.
func nextSecond(t time.Time) time.Time { return t.Add(time.Second - 1).Truncate(time.Second).UTC() }

// preferOlder replaces a next bundle that is too young with an earlier offer: the newest that is old enough, or else the
// first that will be. Otherwise releases that each lead past the one before would hold the extension for ever.
func (g *gatherer) preferOlder(ctx context.Context) {
	goal := g.contentOf(g.Next)
	if minAge(g.Facts, goal) == nil || g.isApproved(goal) || g.Extension.Spec.Rollout.Approval == v1.ApprovalManual {
		return
	}
	age, _ := g.longestMinAge()
	wait := func(s Sighting) time.Duration { return max(0, s.Since.Add(age).Sub(g.Now)) }
	for _, older := range slices.SortedFunc(slices.Values(g.Sightings), func(a, b Sighting) int {
		return cmp.Or(cmp.Compare(wait(a), wait(b)), g.Order.Compare(b.Version, a.Version))
	}) {
		content := revision.Content{BundleDigest: older.Digest, ConfigHash: goal.ConfigHash}
		if !older.Since.Before(g.offeredSince(goal.BundleDigest)) || g.Order.Compare(older.Version, g.Next.Version) >= 0 ||
			g.hasBegun(older.Digest) || g.heldFailure(content) != nil {
			continue
		}
		chosen, isOffered := g.chooseVersion(ctx, older.Version)
		if !isOffered {
			continue
		}
		// If it cannot be read, the newer one stays, and is held.
		if offer, err := g.read(ctx, chosen); err == nil && offer.Digest() == older.Digest {
			g.Next = offer
			return
		} else if err == nil {
			g.sight(offer.Version, offer.Digest())
		}
	}
}

// chooseVersion reports whether the source still offers a version as the next upgrade, and has not deprecated it.
func (g *gatherer) chooseVersion(ctx context.Context, version string) (resolution, bool) {
	asked := *g
	asked.Extension = g.Extension.DeepCopy()
	var skipped []string
	switch source := asked.Extension.Spec.Source; {
	case source.Catalog != nil:
		source.Catalog.Version, skipped = version, source.Catalog.SkipVersions
	case source.Chart != nil:
		source.Chart.Version, skipped = version, source.Chart.SkipVersions
	default:
		return resolution{}, false
	}
	chosen, err := asked.chooseWithout(ctx, nil)
	entry := entryIn(packageIn(g.catalogs, chosen.Bundle.Catalog, chosen.Bundle.Package), &chosen.Bundle)
	isListed := chosen.Bundle.Catalog == "" || entry != nil && entry.Deprecation == ""
	isSkipped := slices.ContainsFunc(skipped, func(other string) bool { return revision.CompareVersions(other, version) == 0 })
	return chosen, err == nil && chosen.Bundle.Version == version && isListed && !isSkipped && !g.excludes(&chosen.Bundle)
}
