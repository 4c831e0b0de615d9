package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/revisor-k8s/revisor/internal/preview"
)

func TestUnreadableManifestsShowNoSecretInAnyFormat(t *testing.T) {
	const (
		head      = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"
		kustomize = "kubectl kustomize "
	)
	for name, test := range map[string]struct{ file, kustomization, cause string }{
		"a misspelt kind":  {"apiVersion: v1\nKind: Secret\ndata: {a: ZZx}", "", "'Kind' is missing"},
		"a template":       {head + "stringData:\n  a: {{ZZx}}", "", "map key"},
		"a tag":            {head + "stringData:\n  a: !!int ZZx", "", "cannot decode"},
		"a separator":      {head + "--- {a: ZZx}\n", "", "separator"},
		"a bad literal":    {"", "secretGenerator: [{name: s, literals: [dsn=ZZx, oops]}]", kustomize},
		"a nameless patch": {head, "resources: [f]\npatches: [{patch: '{kind: Secret, data: {a: ZZx}}'}]", kustomize},
		"a Latin-1 file":   {"a=ZZx\xe9\n", "secretGenerator: [{name: s, envs: [f]}]", kustomize},
	} {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			for file, text := range map[string]string{"f": test.file, "kustomization.yaml": test.kustomization} {
				if err := os.WriteFile(filepath.Join(folder, file), []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			files := resource.FilenameOptions{Filenames: []string{filepath.Join(folder, "f")}}
			if test.kustomization != "" {
				files = resource.FilenameOptions{Kustomize: folder}
			}
			read, err := preview.ReadManifests(files)
			items := read.Items
			if err != nil {
				t.Fatal(err)
			}
			for _, format := range []dataFormat{"", asJSON, asYAML} {
				var out strings.Builder
				cmd := &cobra.Command{}
				cmd.SetOut(&out)
				err := (&changeFlags{format: &format}).printPlan(cmd, items)
				shown := out.String()
				if err == nil || strings.Contains(shown+err.Error(), "ZZ") ||
					!strings.Contains(err.Error(), test.cause) {
					t.Errorf("format %q: got %s, %v; want %q and no secret", format, shown, err, test.cause)
				}
			}
		})
	}
}
