package render_test

import (
	"strings"
	"testing"

	"github.com/revisor-k8s/revisor/internal/render"
)

func TestPathsOfLeaveFields(t *testing.T) {
	for path, want := range map[string]string{
		"/webhooks/*/failurePolicy":                  "",
		"/metadata/annotations/example.com~1checked": "",
		"webhooks[0].failurePolicy":                  "must be a JSON pointer",
		"/":                                          "must be a JSON pointer",
		"/*":                                         "name one label or annotation",
		"/metadata/labels":                           "name one label or annotation",
		"/metadata/labels/olm.operatorframework.io~1owner-name": "name one label or annotation",
	} {
		_, err := render.ParseConfig([]byte(`leaveFields: [{target: {kind: Service}, paths: ["` + path + `"]}]`))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}
