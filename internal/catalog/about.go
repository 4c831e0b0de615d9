package catalog

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"github.com/revisor-k8s/revisor/internal/bundle/document"
)

const (
	maxSummary = 300
	maxWords   = 8 << 10
)

// About is what the newest bundle of a package says of it.
type About struct {
	DisplayName  string   `json:"displayName,omitempty"`
	Description  string   `json:"description,omitempty"`
	Keywords     []string `json:"keywords,omitempty"`
	InstallModes []string `json:"installModes,omitempty"`
	// Words is those of the long descriptions, each once. It is a fraction of their size, and as good to search in.
	Words string `json:"words,omitempty"`
}

// csvMetadata is the property olm.csv.metadata, and also the spec of a CSV.
type csvMetadata struct {
	Annotations struct {
		Description string `json:"description"`
	} `json:"annotations"`
	DisplayName  string                 `json:"displayName"`
	Description  string                 `json:"description"`
	Keywords     []string               `json:"keywords"`
	InstallModes []v1alpha1.InstallMode `json:"installModes"`
}

// aboutOf reads as much as it can. A description that is malformed costs no bundle its place.
func aboutOf(properties []document.Document) About {
	var csv csvMetadata
	for _, p := range properties {
		switch value := p.Field("value"); p.Field("type").Text() {
		case "olm.csv.metadata":
			_ = value.Decode(&csv)
		case "olm.bundle.object": // Catalogs for OpenShift before 4.17 hold the whole CSV instead.
			manifest, _ := base64.StdEncoding.DecodeString(value.Field("data").Text())
			var object struct {
				Kind           string
				Metadata, Spec csvMetadata
			}
			_ = json.Unmarshal(manifest, &object)
			if object.Kind == "ClusterServiceVersion" {
				object.Spec.Annotations = object.Metadata.Annotations
				csv = object.Spec
			}
		}
	}
	about := About{DisplayName: clip(csv.DisplayName), Keywords: csv.Keywords[:min(len(csv.Keywords), 50)]}
	about.describe(csv.Annotations.Description)
	about.describe(csv.Description)
	for _, mode := range csv.InstallModes {
		if mode.Supported {
			about.InstallModes = append(about.InstallModes, string(mode.Type))
		}
	}
	return about
}

// describe adds a description. The first is the one that is shown.
func (a *About) describe(text string) {
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "#") {
			a.Description = cmp.Or(a.Description, clip(line))
		}
	}
	words := wordsOf(a.Words + " " + text)
	slices.Sort(words)
	a.Words = strings.Join(slices.Compact(words), " ")
	a.Words = strings.ToValidUTF8(a.Words[:min(len(a.Words), maxWords)], "")
}

func clip(text string) string {
	text = strings.Join(strings.Fields(text), " ")
	return strings.ToValidUTF8(text[:min(len(text), maxSummary)], "")
}

func wordsOf(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text),
		func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// Relevance is 2 if a package's names, keywords, APIs or summary have every word of a query, 1 if that takes its long
// description too, and else 0.
func (p *Package) Relevance(query string) int {
	if len(p.Bundles) == 0 {
		return 0 // Decode has ruled it out.
	}
	text := slices.Concat([]string{p.Name, p.About.DisplayName, p.About.Description}, p.About.Keywords)
	for _, api := range p.Bundles[0].Provides {
		text = append(text, api.Kind+"."+api.Group)
	}
	prominent, relevance := strings.ToLower(strings.Join(text, " ")), 2
	for term := range strings.FieldsSeq(strings.ToLower(query)) {
		switch words := wordsOf(term); {
		case strings.Contains(prominent, term):
		case len(words) == 0 || slices.ContainsFunc(words,
			func(word string) bool { return !strings.Contains(" "+p.About.Words, " "+word) }):
			return 0
		default:
			relevance = 1
		}
	}
	return relevance
}

// Default returns the default channel as an extension's channels, or why an extension cannot follow it.
func (p *Package) Default() ([]string, error) {
	channels := []string{p.DefaultChannel}
	switch {
	case p.DefaultChannel == "":
		return nil, errors.New("its catalog names none")
	case len(newGraph(p, channels).bundles) == 0:
		return nil, fmt.Errorf("its catalog names %q, which has no bundle", p.DefaultChannel)
	}
	return channels, nil
}
