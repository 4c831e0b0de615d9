// Package mirror finds the images that operators need, and copies them to a registry or a folder with their
// signatures, byte for byte.
package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/registry/names"
)

// A Role says what an image is for.
type Role string

// The roles other than that of a plain image, which is empty.
const (
	// WholeCatalog is a catalog that keeps its digest and its signatures.
	WholeCatalog Role = "catalog"
	// TrimmedCatalog is one that was built here. Its name is its origin's, but only the mirror has it.
	TrimmedCatalog Role = "trimmed-catalog"
	// PackedChart is the archive of an https:// repository, which was made an image here. Only the mirror has it.
	PackedChart Role = "packed-chart"
	// MovedChart is the image to which the index of an https:// repository leads.
	MovedChart Role = "moved-chart"
)

// IsBuilt reports whether an image was made here, so that its origin does not have it.
func (r Role) IsBuilt() bool { return r == TrimmedCatalog || r == PackedChart }

// An Image is one to copy.
type Image struct {
	// Name is its name at its origin.
	Name string
	Role Role

	// pinned, if set, is the digest reference that was read and verified. It is copied even if the tag has moved since.
	pinned string
	// built is the content of one that IsBuilt.
	built v1.Image
}

// An Inventory gathers images. Set its fields, then add to it.
type Inventory struct {
	Client *registry.Client
	// Exclude lists the starts of the names of images to leave out.
	Exclude []string
	// Parallel is how many bundles are pulled at once.
	Parallel int

	// Pulled counts the bundles that have been read.
	Pulled atomic.Int64

	mutex    sync.Mutex
	warnings []string
	images   map[string]Image
	bundles  map[string]catalog.Member // by image
}

// Images returns what has been added, sorted by name.
func (v *Inventory) Images() []Image {
	return slices.SortedFunc(maps.Values(v.images), func(a, b Image) int { return strings.Compare(a.Name, b.Name) })
}

// Warnings name what was left out, and why.
func (v *Inventory) Warnings() []string {
	return slices.Compact(slices.Sorted(slices.Values(v.warnings)))
}

// Add adds images by name.
func (v *Inventory) Add(images ...string) {
	for _, name := range images {
		if name != "" {
			v.add(Image{Name: strings.TrimPrefix(name, "oci://")})
		}
	}
}

func (v *Inventory) add(image Image) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if v.excludes(image.Name) || v.images[image.Name].pinned != "" {
		return
	}
	if _, err := names.ParseImage(image.Name); err != nil {
		warning := fmt.Sprintf("%.200q is left out: it is not an image's name; %v", image.Name, err)
		v.warnings = append(v.warnings, warning)
		return
	}
	if v.images == nil {
		v.images = map[string]Image{}
	}
	v.images[image.Name] = image
}

func (v *Inventory) excludes(image string) bool {
	return slices.ContainsFunc(v.Exclude, func(start string) bool { return start != "" && strings.HasPrefix(image, start) })
}

// AddImage adds a bundle image or the wanted part of a catalog image, and all that it needs.
func (v *Inventory) AddImage(ctx context.Context, ref string, wants []catalog.Want) error {
	image, err := v.Client.Image(ctx, ref)
	if err != nil {
		return err
	}
	switch isCatalog, err := image.IsCatalog(); {
	case err != nil:
		return err
	case isCatalog:
		return v.addCatalogImage(ctx, ref, image, wants)
	case len(wants) > 0:
		return fmt.Errorf("%s is not a catalog, so it has no packages to pick; leave out --package", ref)
	}
	if image.IsChart() {
		return fmt.Errorf("%s is a chart; name it as oci://%[1]s", ref)
	}
	files, err := image.BundleFiles()
	if err != nil {
		return err
	}
	parsed, err := bundle.Parse(files)
	if err != nil {
		return fmt.Errorf("%s: %w", ref, err)
	}
	v.AddBundle(ref, image.Pinned, parsed)
	return nil
}

// AddBundle adds a bundle that has been read from the digest reference pinned, and the images that it runs.
func (v *Inventory) AddBundle(ref, pinned string, content *bundle.Bundle) {
	v.add(Image{Name: ref, pinned: pinned})
	v.Add(content.Images()...)
}

// pullBundles adds the bundles that are not there yet. A catalog does not list every image and dependency of theirs.
func (v *Inventory) pullBundles(ctx context.Context, refs ...string) error {
	var group errgroup.Group
	group.SetLimit(max(1, v.Parallel))
	refs = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(refs))), func(ref string) bool {
		_, tried := v.bundles[ref]
		return tried || v.excludes(ref)
	})
	members, faults := make([]catalog.Member, len(refs)), make([]error, len(refs))
	for i, ref := range refs {
		group.Go(func() error {
			members[i], faults[i] = v.pullBundle(ctx, ref)
			return nil
		})
	}
	_ = group.Wait()
	if v.bundles == nil {
		v.bundles = map[string]catalog.Member{}
	}
	for i, ref := range refs {
		v.bundles[ref] = members[i]
	}
	return errors.Join(faults...)
}

func (v *Inventory) pullBundle(ctx context.Context, ref string) (catalog.Member, error) {
	pulled, files, err := v.Client.PullSignedBundle(ctx, ref)
	if err != nil {
		return catalog.Member{}, err
	}
	v.Pulled.Add(1)
	parsed, err := bundle.Parse(files)
	if err != nil {
		// One old version that Revisor would not install must not cost the others their mirror.
		v.add(Image{Name: ref, pinned: pulled.Pinned})
		v.mutex.Lock()
		defer v.mutex.Unlock()
		v.warnings = append(v.warnings, fmt.Sprintf("%s cannot be installed, and only the catalog says which images it needs: %v", ref, err))
		return catalog.Member{}, nil
	}
	v.AddBundle(ref, pulled.Pinned, parsed)
	member, _ := catalog.MemberOf(parsed)
	return member, nil
}
