package bundle

import (
	"maps"
	"slices"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/revisor-k8s/revisor/internal/concurrently"
)

// Parse reads and validates a bundle. Its error is an *InvalidError with every fault.
func Parse(files Files) (*Bundle, error) {
	if len(files) == 0 {
		return nil, &InvalidError{[]string{"there is nothing in manifests/ or metadata/; this is not a registry+v1 bundle"}}
	}
	if files.Weight() > MaxBytes {
		return nil, &InvalidError{[]string{"the files hold " + loadLimit}}
	}
	if annotations := files.Annotations(); isPlain(annotations) {
		return parsePlain(files, annotations)
	}
	var found findings
	b := Bundle{Package: readPackage(files, &found)}
	manifests := dropNamesakes(readManifests(files, &found), &found)
	csv := pickCSV(manifests, &found)
	b.Objects = pickObjects(manifests, &found)
	if csv.JSON != nil {
		_ = kjson.Unmarshal(csv.JSON, &b.CSV) // Its conversion has judged every value.
		b.Name, b.Version = b.CSV.Metadata.Name, b.CSV.Spec.Version
		validate(&b.CSV, csv, manifests, &found)
	}
	b.Properties = append(readProperties(files, &b.CSV, csv, &found), b.CSV.requirements()...)
	b.UsesOperatorCondition = b.usesOperatorCondition()
	if len(found.faults) > 0 {
		return nil, &InvalidError{found.faults}
	}
	b.Warnings = abridge(found.warnings)
	return &b, nil
}

// readManifests reads the files concurrently, and returns their objects in file-name order.
func readManifests(files Files, found *findings) []manifest {
	var expanded load
	names := slices.Sorted(maps.Keys(files.under(manifestsDir)))
	readers := concurrently.Map(concurrently.Cores(), names, func(file string) *fileReader {
		reader := &fileReader{file: file, expanded: &expanded}
		reader.read(files[file])
		return reader
	})
	var manifests []manifest
	for _, reader := range readers {
		manifests = append(manifests, reader.manifests...)
		found.faults = append(found.faults, reader.faults...)
		found.warnings = append(found.warnings, reader.warnings...)
	}
	if expanded.exceeded() {
		found.faults = []string{manifestsDir + "/: the objects expand to " + loadLimit}
		return nil
	}
	return manifests
}

// dropNamesakes deals with the objects that have the name of an allowed kind, in another API group. Tools that go by
// the name alone sweep the samples of an operator's own Secret or Role kind into its bundle. Nobody means to create those.
func dropNamesakes(manifests []manifest, found *findings) []manifest {
	own := map[string]bool{}
	for _, m := range manifests {
		if _, group, _ := strings.Cut(m.Name, "."); m.Kind == KindCRD && m.namesakeIn == nil {
			own[group] = true
		}
	}
	return slices.DeleteFunc(manifests, func(m manifest) bool {
		switch {
		case m.namesakeIn == nil:
			return false
		case own[m.namesakeIn.Group]:
			found.warn(m.file, m.line, "skipped %s %s of %s: a bundle may not hold its own custom resources; create it yourself if you want it", m.Kind, m.Name, m.namesakeIn)
		default:
			found.fault(m.file, m.line, "%s %s of %s: a bundle may hold this kind only as %s; correct its apiVersion, or remove it", m.Kind, m.Name, m.namesakeIn, kinds[m.Kind].version)
		}
		return true
	})
}

func pickCSV(manifests []manifest, found *findings) (csv manifest) {
	for _, m := range manifests {
		switch {
		case m.Kind != kindCSV:
		case csv.Kind == "":
			csv = m
		default:
			found.fault(m.file, m.line, "a second ClusterServiceVersion, after the one in %s; a bundle has exactly one", csv.file)
		}
	}
	if csv.Kind == "" && len(found.faults) == 0 {
		found.fault(manifestsDir+"/", 0, "there is no ClusterServiceVersion; a bundle has exactly one")
	}
	return csv
}

func pickObjects(manifests []manifest, found *findings) (objects []Object) {
	var files []string // of each of objects
	position := map[[2]string]int{}
	for _, m := range manifests {
		identity := [2]string{m.Kind, m.Name}
		switch i, repeated := position[identity]; {
		case m.Kind == kindCSV:
		case !repeated:
			position[identity] = len(objects)
			objects, files = append(objects, m.Object), append(files, m.file)
		case m.Kind == KindCRD:
			// The wrong schema would prune stored data, so file names do not get to choose.
			found.fault(m.file, m.line, "%s %s is also defined in %s; remove one", m.Kind, m.Name, files[i])
		default:
			found.warn(m.file, m.line, "%s %s is defined twice; this one replaces the one in %s", m.Kind, m.Name, files[i])
			objects[i], files[i] = m.Object, m.file
		}
	}
	return objects
}
