package diff

import (
	"slices"
	"testing"

	"github.com/revisor-k8s/revisor/revision"
)

func TestGenerated(t *testing.T) {
	changed := func(path string) FieldChange { return FieldChange{Action: Changed, Path: path} }
	report := Report{Objects: []ObjectChange{
		{Action: Changed, Kind: "Secret", Name: "a", Fields: []FieldChange{changed("data.key")}},
		{Action: Changed, Kind: "Secret", Name: "b", Fields: []FieldChange{changed("data.key2"), {Action: Added, Path: "data"}}},
		{Action: Added, Kind: "Secret", Name: "c"},
		{Action: Changed, Kind: "Secret", Name: "d", Hidden: true},
		{Action: Removed, Kind: "Secret", Name: "e"},
	}}
	generated := revision.Generated{}
	for _, object := range report.Objects {
		generated[object.Identity().String()] = []string{"data.key"}
	}
	report.MarkGenerated(generated)
	for i, want := range [][]string{{"data.key"}, {"data"}, {"data.key"}, {"data.key"}, nil} {
		if got := report.Objects[i].Generated; !slices.Equal(got, want) {
			t.Errorf("%s has the marks %q; want %q", report.Objects[i].Name, got, want)
		}
	}
	if got, want := report.Regenerated(nil), []string{"Secret a (data.key)", "Secret d (data.key)"}; !slices.Equal(got, want) {
		t.Errorf("got %q; want %q", got, want)
	}
	report.DropGenerated()
	if first := report.Objects[0]; report.Unchanged != 1 || first.Name != "b" || len(first.Fields) != 1 || report.Regenerated(nil) != nil {
		t.Errorf("got %+v", report)
	}
}
