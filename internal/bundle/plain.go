package bundle

import (
	"fmt"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// An image of plain manifests has a bundle's two folders. With no CSV in it, its annotations give the version.
const (
	mediaTypeAnnotation = "operators.operatorframework.io.bundle.mediatype.v1"
	versionAnnotation   = "revisor-k8s.github.io/version"
)

// PackPlain validates plain manifests, and returns the files of their image. Those depend only on the objects: not on
// their order, nor on how they were spelled or spread over files.
func PackPlain(manifests Files, name, version string) (packed Files, warnings []string, err error) {
	if version, err = checkRelease(name, version); err != nil {
		return nil, nil, err
	}
	read := readPlain(manifests)
	if len(read.faults) > 0 {
		return nil, nil, &InvalidError{read.faults}
	}
	var lines []byte
	for _, object := range read.sorted() {
		lines = append(append(lines, object.JSON...), '\n')
	}
	packed = Files{
		manifestsDir + "/objects.json": lines,
		metadataDir + "/annotations.json": encode(map[string]map[string]string{"annotations": {
			mediaTypeAnnotation: string(v1.MediaTypePlain), packageAnnotation: name, versionAnnotation: version,
		}}),
	}
	if _, err := Parse(packed); err != nil { // JSON may pass a limit that the YAML kept.
		return nil, nil, err
	}
	return packed, abridge(append(read.warnings, read.unknown...)), nil
}

// checkRelease returns the version as status shows it. As for a chart, v1.2 stands for 1.2.0.
func checkRelease(name, version string) (string, error) {
	const limit = validation.LabelValueMaxLength
	if len(validation.IsDNS1123Subdomain(name)) > 0 || len(name) > limit {
		return "", fmt.Errorf("%q cannot be the name; use at most %d lower-case letters, digits, dashes and dots", name, limit)
	}
	parsed, err := semver.NewVersion(version)
	if err != nil || len(parsed.String()) > limit {
		return "", fmt.Errorf("%q cannot be the version; use a semantic version of at most %d characters, such as 1.2.0",
			version, limit)
	}
	return parsed.String(), nil
}

// isPlain needs the version too, since an OLM bundle may name any media type.
func isPlain(annotations map[string]string) bool {
	return annotations[mediaTypeAnnotation] == string(v1.MediaTypePlain) && annotations[versionAnnotation] != ""
}

func parsePlain(files Files, annotations map[string]string) (*Bundle, error) {
	name := annotations[packageAnnotation]
	version, err := checkRelease(name, annotations[versionAnnotation])
	if err != nil {
		return nil, &InvalidError{[]string{fmt.Sprintf("%s/: %v", metadataDir, err)}}
	}
	read := readPlain(files.under(manifestsDir))
	if len(read.faults) > 0 {
		return nil, &InvalidError{read.faults}
	}
	return &Bundle{
		MediaType: v1.MediaTypePlain, Package: name, Name: name, Version: version, Objects: read.sorted(),
		Warnings: abridge(read.warnings),
	}, nil
}
