package applier

import (
	"context"
	"errors"
	"fmt"

	"github.com/revisor-k8s/revisor/applier/internal/store"
	"github.com/revisor-k8s/revisor/fingerprint"
)

// OutputKey is all that a chart's templates are run for. Values is a digest, or "" for none.
type OutputKey struct{ Bundle, Values string }

// output returns the stored output of a bundle and its values, and has it expanded only if there is none.
// So a proxy change, an edit of the patches, an approval and a rollback change nothing that a chart has generated.
func (p *pass) output(ctx context.Context, in inputs, bundle []byte) (output []byte, err error) {
	key := OutputKey{Bundle: in.key.BundleDigest}
	if len(in.config.Values) > 0 {
		key.Values = fingerprint.Digest(in.config.Values)
	}
	if output, known := p.outputs[key]; known {
		return output, nil
	}
	ref, stored := p.Outputs[key]
	if stored {
		output, err = p.store.GetOwn(ctx, p.Extension.Name, ref)
	}
	if !stored || errors.Is(err, store.ErrDamaged) {
		output, err = p.Renderer.Expand(ctx, bundle, in.config)
	}
	if err != nil {
		return nil, err
	}
	if stored && fingerprint.Digest(output) != ref.Digest {
		err = errors.New("its templates now give another")
		if ref == p.Installed.Output {
			output, err = p.Renderer.Recover(ctx, bundle, in.config, p.Installed)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the chart's stored output is lost, and %w; restore the Secret %s, or change a value to "+
			"have the chart rendered anew, with new passwords and certificates if it generates any", err, ref.Name)
	}
	p.outputs[key] = output
	return output, nil
}
