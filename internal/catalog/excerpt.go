package catalog

import (
	"bytes"
	"encoding/json"
	"io"
	"path"
	"reflect"
	"slices"

	"github.com/revisor-k8s/revisor/internal/bundle/document"
)

// An Excerpt is the text of a part of a catalog, with all the fields and schemas that an Index leaves out.
type Excerpt struct {
	// Files holds a JSON stream for each package, by path.
	Files map[string][]byte
	// RelatedImages are those that the entries of its bundles list.
	RelatedImages []string
}

// rawBlob is a blob that keeps every field.
type rawBlob map[string]json.RawMessage

func field[T any](o rawBlob, name string) (value T) {
	_ = json.Unmarshal(o[name], &value) // A field of another type counts as absent.
	return value
}

func (o rawBlob) set(name string, value any) { o[name], _ = json.Marshal(value) }

// Extract copies out of a catalog's files what belongs to kept, which is their index or a trimmed one.
func Extract(walk Walk, kept *Index) (Excerpt, error) {
	files, err := readEach(walk, kept.objectsIn)
	if err != nil {
		return Excerpt{}, err
	}
	excerpt := Excerpt{Files: map[string][]byte{}}
	for _, o := range slices.Concat(files...) {
		file := path.Join(path.Base(path.Clean("/"+o.packageName())), "catalog.json")
		text := bytes.NewBuffer(excerpt.Files[file])
		encoder := json.NewEncoder(text)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(o); err != nil {
			return Excerpt{}, err
		}
		excerpt.Files[file] = text.Bytes()
		for _, related := range field[[]rawBlob](o, "relatedImages") {
			excerpt.RelatedImages = append(excerpt.RelatedImages, field[string](related, "image"))
		}
	}
	return excerpt, nil
}

// objectsIn returns what a file has of the index's packages.
func (x *Index) objectsIn(_ string, text io.Reader) (objects []rawBlob, problem *document.Problem) {
	problem = document.Stream(text, func(doc document.Document) *document.Problem {
		options := document.Options{KeepSpelling: true}
		if b, _ := blobOf(doc); b != nil { // Read has reported its faults.
			options.Shape = reflect.TypeFor[blob]()
		}
		var next rawBlob
		_ = json.Unmarshal(doc.Convert(options).JSON, &next) // What is no object belongs to no package.
		if pkg := x.Packages[next.packageName()]; pkg != nil && next.trim(pkg) {
			objects = append(objects, next)
		}
		return nil
	})
	return objects, problem
}

func (o rawBlob) packageName() string {
	if field[string](o, "schema") == schemaPackage {
		return field[string](o, "name")
	}
	return field[string](o, "package")
}

// trim drops what names a bundle or a channel that pkg lacks, and reports whether anything is left.
func (o rawBlob) trim(pkg *Package) bool {
	gone := func(schema string, named rawBlob) bool {
		name := field[string](named, "name")
		return schema == schemaChannel && pkg.channel(name) == nil || schema == schemaBundle && pkg.Bundle(name) == nil
	}
	schema := field[string](o, "schema")
	if schema == schemaPackage && pkg.DefaultChannel != "" {
		o.set("defaultChannel", pkg.DefaultChannel)
	}
	if schema != schemaChannel && schema != schemaDeprecations {
		return !gone(schema, o)
	}
	entries := slices.DeleteFunc(field[[]rawBlob](o, "entries"), func(entry rawBlob) bool {
		if schema == schemaChannel {
			return gone(schemaBundle, entry)
		}
		reference := field[rawBlob](entry, "reference")
		return gone(field[string](reference, "schema"), reference)
	})
	o.set("entries", entries)
	return len(entries) > 0
}
