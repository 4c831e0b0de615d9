package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/registry/names"
)

// AddCatalogPath adds the wanted part of the catalog in a folder or a file, and all that it needs.
func (v *Inventory) AddCatalogPath(ctx context.Context, root string, wants []catalog.Want) error {
	index, err := catalog.ReadPath(root)
	if err != nil {
		return err
	}
	absolute, err := filepath.Abs(root)
	if err != nil {
		return err
	}
	ref := "catalogs.local/" + cmp.Or(plainName(filepath.Base(absolute)), "catalog") + ":latest"
	return v.addCatalog(ctx, Image{Name: ref, Role: TrimmedCatalog}, catalog.WalkPath(root), index, wants)
}

// addCatalogImage keeps the catalog's files on disk for the second reading, since its image is too large to pull twice.
func (v *Inventory) addCatalogImage(ctx context.Context, ref string, image *registry.Image, wants []catalog.Want) error {
	dir, err := os.MkdirTemp("", "revisor-catalog-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	index, err := image.ReadCatalog(func(walk catalog.Walk) (*catalog.Index, error) { return catalog.Read(spooled(walk, root)) })
	if err != nil {
		return err
	}
	own := Image{Name: ref, Role: WholeCatalog, pinned: image.Pinned}
	if len(wants) > 0 {
		own = Image{Name: ref, Role: TrimmedCatalog}
		if pinned, err := name.NewDigest(ref); err == nil {
			own.Name = pinned.Context().Tag("latest").Name() // That digest is not the trimmed catalog's.
		}
	}
	return v.addCatalog(ctx, own, catalog.WalkPath(dir), index, wants)
}

func spooled(walk catalog.Walk, root *os.Root) catalog.Walk {
	return func(visit func(string, io.Reader) error) error {
		return walk(func(name string, content io.Reader) error {
			if content == nil {
				return visit(name, nil)
			}
			if err := root.MkdirAll(path.Dir(name), 0o700); err != nil {
				return err
			}
			file, err := root.Create(name)
			if err != nil {
				return err
			}
			return errors.Join(visit(name, io.TeeReader(content, file)), file.Close())
		})
	}
}

func (v *Inventory) addCatalog(
	ctx context.Context, own Image, walk catalog.Walk, index *catalog.Index, wants []catalog.Want,
) error {
	// The bundles that the catalog alone points to are pulled side by side. The few that only those point to follow one
	// by one.
	kept, err := trim(own.Name, index, wants, func(choice catalog.Choice) *catalog.Bundle { return choice.Bundle })
	if err != nil {
		return err
	}
	var refs []string
	for _, pkg := range kept.Packages {
		for _, entry := range pkg.Bundles {
			refs = append(refs, entry.Image)
		}
	}
	faults := []error{v.pullBundles(ctx, refs...)}
	kept, err = trim(own.Name, index, wants, func(choice catalog.Choice) *catalog.Bundle {
		faults = append(faults, v.pullBundles(ctx, choice.Bundle.Image))
		if member := v.bundles[choice.Bundle.Image]; member.Bundle != nil {
			return member.Listed(choice.Bundle).Bundle
		}
		return choice.Bundle
	})
	if failed := errors.Join(faults...); failed != nil {
		return fmt.Errorf("%w\npick other versions with --package, or leave these bundles out with --exclude", failed)
	} else if err != nil {
		return err
	}
	for _, pkg := range kept.Packages {
		if err := names.CheckFolder(pkg.Name); err != nil && own.Role == TrimmedCatalog {
			return fmt.Errorf("the package %w; rename it in the catalog, or pick others with --package", err)
		}
	}
	v.warnings = append(v.warnings, kept.Warnings...)
	excerpt, err := catalog.Extract(walk, kept)
	if err == nil && own.Role == TrimmedCatalog {
		own.built, err = registry.PackCatalog(excerpt.Files)
	}
	v.Add(excerpt.RelatedImages...)
	v.add(own)
	return err
}

func trim(
	name string, index *catalog.Index, wants []catalog.Want, complete func(catalog.Choice) *catalog.Bundle,
) (*catalog.Index, error) {
	if len(wants) == 0 {
		return index, nil
	}
	return catalog.Trim(catalog.Catalog{Name: name, Index: index}, wants, complete)
}
