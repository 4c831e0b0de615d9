package bundle

import (
	"encoding/json"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/revisor-k8s/revisor/internal/bundle/document"
)

const (
	packageAnnotation    = "operators.operatorframework.io.bundle.package.v1"
	propertiesAnnotation = "olm.properties"
)

// Annotations returns those of metadata/annotations.yaml, which a bundle image repeats as labels.
func (f Files) Annotations() map[string]string {
	annotations, _ := readAnnotations(f, &findings{})
	return annotations
}

func readAnnotations(files Files, found *findings) (annotations map[string]string, file string) {
	content, file := readMetadata[struct {
		Annotations map[string]string `json:"annotations"`
	}](files, "annotations", found)
	return content.Annotations, file
}

func readPackage(files Files, found *findings) string {
	faults := len(found.faults)
	annotations, file := readAnnotations(files, found)
	name := strings.TrimSpace(annotations[packageAnnotation])
	switch {
	case file == "":
		found.fault(metadataDir+"/annotations.yaml", 0,
			"the file is missing; it names the package in the annotation %s", packageAnnotation)
	case name == "" && len(found.faults) == faults:
		found.fault(file, 0, "the package has no name; set %s under annotations", packageAnnotation)
	}
	return name
}

// readProperties also adds those of properties.yaml to the CSV's annotation, as OLM does.
func readProperties(files Files, csv *CSV, source manifest, found *findings) []Property {
	var properties []Property
	if annotation := csv.Metadata.Annotations[propertiesAnnotation]; annotation != "" {
		if err := json.Unmarshal([]byte(annotation), &properties); err != nil {
			properties = nil
			found.warn(source.file, source.doc.LineOf("metadata.annotations"),
				"ignored the annotation %s, which must be a JSON list of type and value: %v", propertiesAnnotation, err)
		}
	}
	declared, _ := readMetadata[struct {
		Properties []Property `json:"properties"`
	}](files, "properties", found)
	if len(declared.Properties) > 0 {
		properties = append(properties, declared.Properties...)
		annotation := labels.Set{propertiesAnnotation: string(encode(properties))}
		csv.Metadata.Annotations = labels.Merge(csv.Metadata.Annotations, annotation)
	}
	return append(properties, readDependencies(files, found)...)
}

// readDependencies returns dependencies.yaml as the properties that a catalog would list.
func readDependencies(files Files, found *findings) []Property {
	// OLMv1 never reads this file, so a fault in it must not stop a bundle that installs there.
	var own findings
	declared, file := readMetadata[struct {
		Dependencies []Property `json:"dependencies"`
	}](files, "dependencies", &own)
	for i, dependency := range declared.Dependencies {
		switch dependency.Type {
		case "olm.package":
			var value struct{ PackageName, Version string }
			if err := json.Unmarshal(dependency.Value, &value); err != nil {
				own.fault(file, 0, "dependencies[%d]: packageName and version must be quoted text", i)
			}
			required := encode(map[string]string{"packageName": value.PackageName, "versionRange": value.Version})
			declared.Dependencies[i] = Property{Type: "olm.package.required", Value: required}
		case "olm.gvk", "olm.label":
			declared.Dependencies[i].Type += ".required"
		}
	}
	found.warnings = append(append(found.warnings, own.faults...), own.warnings...)
	return declared.Dependencies
}

// readMetadata decodes metadata/<name>.yaml, .yml or .json. file is empty if there is none.
func readMetadata[T any](files Files, name string, found *findings) (content T, file string) {
	for _, extension := range manifestExtensions {
		candidate := metadataDir + "/" + name + extension
		if _, exists := files[candidate]; exists && file == "" {
			file = candidate
		} else if exists {
			found.warn(candidate, 0, "skipped: %s is read instead", file)
		}
	}
	doc, problem := document.ReadOne(files[file])
	found.add(file, problem)
	found.warnOfRepeatedKeys(file, doc)
	converted := doc.Convert(document.Options{Shape: reflect.TypeFor[T](), DropUnknown: true})
	_ = kjson.Unmarshal(found.usable(file, converted), &content) // If that is not usable, content stays empty.
	return content, file
}
