package render_test

import (
	"encoding/json"
	"strings"
	"testing"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
	"github.com/revisor-k8s/revisor/test/fixture"
)

// overriddenIn renders a bundle with these images, and returns a revision that has only its overrides.
func overriddenIn(t *testing.T, operator, operand, config string) *v1.ClusterExtensionRevision {
	t.Helper()
	built, err := fixture.New("widgets", "1.0.0", fixture.WithEnv("RELATED_IMAGE_DB", operand), func(b *fixture.Bundle) {
		container := &b.Deployment().Template.Spec.Containers[0]
		container.Name, container.Image = "manager", operator
	})
	if err != nil {
		t.Fatal(err)
	}
	files, err := built.Files()
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := bundle.Parse(files)
	if err != nil {
		t.Fatal(err)
	}
	options := render.Options{Namespace: "ops"}
	if err := json.Unmarshal([]byte(config), &options.Config); err != nil {
		t.Fatal(err)
	}
	rendered, err := render.Render(parsed, options)
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := json.Marshal(rendered.Overrides)
	if err != nil {
		t.Fatal(err)
	}
	rev := &v1.ClusterExtensionRevision{}
	rev.Annotations = map[string]string{v1.OverridesAnnotation: string(encoded)}
	return rev
}

func TestImagesThatTheConfigMasks(t *testing.T) {
	patch := func(op, path, value string) string {
		return `{"patches": [{"target": {"kind": "Deployment"},
			"patch": "[{op: ` + op + `, path: /spec/template/spec/containers/` + path + `, value: ` + value + `}]"}]}`
	}
	variable := `{"deploymentConfig": {"env": [{"name": "RELATED_IMAGE_DB", "value": "mine"}]}}`
	for name, test := range map[string]struct{ config, operator, operand, want string }{
		"a patched image":                  {patch("replace", "0/image", "mine"), "op2", "db1", "[manager].image"},
		"a patch that held the same image": {patch("replace", "0/image", "op1"), "op2", "db1", "[manager].image"},
		"only another image is new":        {patch("replace", "0/image", "mine"), "op1", "db2", ""},
		"an exchanged container":           {patch("replace", "0", "{name: mine, image: mine}"), "op2", "db1", "[manager]"},
		"an added sidecar":                 {patch("add", "-", "{name: mine, image: mine}"), "op2", "db2", ""},
		"a variable of deploymentConfig":   {variable, "op1", "db2", "[manager].env[RELATED_IMAGE_DB].value"},
		"that variable stays":              {variable, "op2", "db1", ""},
		"a patched variable": {
			patch("replace", "0/env", "[{name: RELATED_IMAGE_DB, value: mine}]"), "op1", "db2",
			"[manager].env[RELATED_IMAGE_DB].value",
		},
	} {
		from, to := overriddenIn(t, "op1", "db1", test.config), overriddenIn(t, test.operator, test.operand, test.config)
		got := strings.Join(revision.MaskedImages(from, to), " ")
		if strings.TrimPrefix(got, "Deployment ops/widgets-operator: spec.template.spec.containers") != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
