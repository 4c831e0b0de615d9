package bundle

import (
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/revisor-k8s/revisor/internal/bundle/document"
)

var (
	manifestExtensions = []string{".yaml", ".yml", ".json"}
	// Leftovers often hold an old copy of a manifest, which must not win over the real one.
	leftoverSuffixes = []string{"~", "#", ".bak", ".old", ".orig", ".rej", ".swp", ".tmp", ".md"}
)

// A manifest is an object and where it came from. Its JSON is nil if it is faulty.
type manifest struct {
	Object
	file string
	line int
	// doc is kept for the CSV alone, to find the lines of its faults.
	doc document.Document
	// namesakeIn is the API version of an object that only shares its kind's name with an allowed one.
	namesakeIn *schema.GroupVersion
}

// A fileReader reads one file of manifests/.
type fileReader struct {
	findings
	file      string
	manifests []manifest
	// expanded counts the JSON of all files.
	expanded *load
}

func (r *fileReader) read(data []byte) {
	name := strings.ToLower(r.file)
	if slices.ContainsFunc(leftoverSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) }) {
		r.warn(r.file, 0, "skipped: not a manifest")
		return
	}
	r.add(r.file, document.Read(data, r.readDocument))
	switch {
	case len(r.manifests) == 0 && !slices.Contains(manifestExtensions, path.Ext(name)):
		r.findings = findings{}
		r.warn(r.file, 0, "skipped: not a manifest")
	case path.Dir(r.file) != manifestsDir:
		r.fault(r.file, 0, "manifests/ may have no subfolders; move the file up")
	}
}

func (r *fileReader) readDocument(doc document.Document) *document.Problem {
	r.warnOfRepeatedKeys(r.file, doc)
	list := doc
	if strings.HasSuffix(doc.Field("kind").Text(), "List") {
		list = doc.Field("items")
	}
	items := list.Items()
	if items == nil && list.Exists() {
		items = []document.Document{doc}
	}
	for _, item := range items {
		// Past the limits, reading on would only cost time and memory.
		if item.Exists() && len(r.faults) <= maxListed && !r.expanded.exceeded() {
			r.readObject(item)
		}
	}
	return nil
}

func (r *fileReader) readObject(doc document.Document) {
	m := manifest{file: r.file, line: doc.Line()}
	m.Kind, m.Name = doc.Field("kind").Text(), doc.Field("metadata").Field("name").Text()
	apiVersion := doc.Field("apiVersion").Text()
	kind, allowed := kinds[m.Kind]
	if m.Kind == "" || apiVersion == "" && (!allowed || m.Kind == KindCRD) {
		r.fault(r.file, m.line, "not a Kubernetes object: it needs apiVersion and kind")
		return
	}
	written, _ := schema.ParseGroupVersion(apiVersion) // One that cannot be read is put right below.
	switch {
	case !allowed:
		r.fault(r.file, m.line, "%s %s: a bundle may not hold this kind; %s", m.Kind, m.Name, alternativeTo(m.Kind))
	case m.Name == "":
		r.fault(r.file, m.line, "the %s has no metadata.name", m.Kind)
	case m.Kind == KindCRD && apiVersion != "apiextensions.k8s.io/v1":
		r.fault(r.file, m.line, "%s %s: Kubernetes does not serve %s; convert it to apiextensions.k8s.io/v1", m.Kind,
			m.Name, apiVersion)
	case m.Kind == kindCSV: // It is never applied, and real ones have all sorts of API versions.
		m.doc, m.JSON = doc, r.convert(doc, m.Kind)
	case written.Group != kind.version.Group && written.Group != "":
		m.namesakeIn = &written
	default:
		m.JSON = r.convert(doc, m.Kind)
		// The kinds of other projects have several versions in use.
		if m.JSON != nil && written != kind.version && (kind.shape != foreignShape || written.Group == "") {
			m.JSON = withVersion(m.JSON, kind.version)
			r.warn(r.file, m.line, "%s %s has the apiVersion %q, and is installed as %s",
				m.Kind, m.Name, apiVersion, kind.version)
		}
	}
	if m.Kind != kindCSV && len(m.JSON) > maxObject {
		r.fault(r.file, m.line, "%s %s: it takes %.1f MiB, and the API server accepts at most %d MiB; make it smaller",
			m.Kind, m.Name, float64(len(m.JSON))/(1<<20), maxObject>>20)
	}
	r.manifests = append(r.manifests, m)
}

// withVersion gives an object the API version that clusters serve. OLMv0 goes by the kind, so bundles get away with any.
func withVersion(manifest []byte, served schema.GroupVersion) []byte {
	var object map[string]any
	_ = kjson.Unmarshal(manifest, &object) // It was converted from a mapping.
	selector, _, _ := unstructured.NestedMap(object, "spec", "selector")
	if object["apiVersion"] == "policy/v1beta1" && len(selector) == 0 {
		unstructured.RemoveNestedField(object, "spec", "selector") // There, {} selects no pod. In v1 it selects all.
	}
	object["apiVersion"] = served.String()
	return encode(object)
}

func (r *fileReader) convert(doc document.Document, kind string) []byte {
	// OLM passes CRDs and the CSV through Go types, and bundles rely on what that drops.
	converted := doc.Convert(document.Options{Shape: kinds[kind].shape, DropUnknown: kind == KindCRD || kind == kindCSV})
	r.expanded.add(converted.JSON)
	for _, unknown := range converted.Unknown {
		if isDropped(kind, unknown.Path) {
			r.warn(r.file, unknown.Line, "ignored %v", unknown)
		}
	}
	return r.usable(r.file, converted)
}

// isDropped reports whether an unknown field was meant for the cluster and will not reach it.
// The API server judges the others.
func isDropped(kind, field string) bool {
	switch kind {
	case KindCRD:
		return true
	case kindCSV:
		return strings.HasPrefix(field, "spec.install.") || strings.HasPrefix(field, "spec.webhookdefinitions[")
	default:
		return strings.HasPrefix(field, "metadata.")
	}
}

func alternativeTo(kind string) string {
	switch kind {
	case "Deployment":
		return "move it to the CSV's spec.install.spec.deployments"
	case "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration":
		return "move it to the CSV's spec.webhookdefinitions"
	default:
		return "remove it, or have the operator create it"
	}
}
