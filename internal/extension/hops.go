package extension

import (
	"context"
	"fmt"
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// checkHops compares every hop that hopDigests names, before the first one begins.
func (g *gatherer) checkHops(ctx context.Context, chosen *resolution) error {
	var wanted []v1.HopDigest
	if source := g.Extension.Spec.Source; source.Chart != nil {
		wanted = source.Chart.HopDigests
	} else {
		wanted = source.Catalog.HopDigests
	}
	for i, hop := range chosen.Hops {
		at := slices.IndexFunc(wanted, func(w v1.HopDigest) bool { return w.Version == hop.Version || w.Version == "v"+hop.Version })
		if at < 0 || g.Installed != nil && g.Installed.Version == hop.Version {
			continue
		}
		if i == 0 {
			hop = chosen.Bundle // It may have its image already.
		}
		image, err := g.imageOfHop(ctx, hop)
		if image == "" {
			return err
		}
		if revision.DigestOf(image) != wanted[at].Digest {
			return fmt.Errorf("%w: the upgrade leads through %s, for which hopDigests has %s, but that is now %s; if you "+
				"trust that, set the new digest, or else add the version to skipVersions", ErrOtherDigest, hop.Version,
				wanted[at].Digest, image)
		}
		if i == 0 {
			chosen.Bundle.Image = image // What was compared is what runs, though the tag should move.
		}
	}
	return nil
}

func (g *gatherer) imageOfHop(ctx context.Context, hop revision.Bundle) (string, error) {
	if hop.Image != "" {
		return hop.Image, nil
	}
	return g.pin(ctx, hop.Reference)
}
