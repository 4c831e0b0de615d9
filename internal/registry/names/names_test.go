package names

import (
	"strings"
	"testing"
)

func TestParseImage(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for image, valid := range map[string]bool{
		"busybox": true,
		"Registry.example:5000/a_b/c__d/e--f.g:V_1": true,
		"my_registry:5000/app:1" + digest:           true,
		"[::1]:5000/app" + digest:                   true,
		"localhost/app:_1":                          true,

		"r.example/sandbox/../operators/demo:1":       false,
		"r.example/sandbox/../operators/app" + digest: false,
		"r.example/./app":                             false,
		"r.example//app":                              false,
		"r.example/app/":                              false,
		"r.example/app/..":                            false,
		"r.example/sandbox/%2e%2e/app":                false,
		`r.example/sandbox\..\app`:                    false,
		"r.example/app/_uploads":                      false,
		"r.example/app?x=1":                           false,
		"r.example/app:..":                            false,
		"r.example/app:.":                             false,
		"r.example/app@sha256:../../x":                false,
		"r.example./app":                              false,
		"r.example:/app":                              false,
		"r.example:0443/app":                          false,
		"user@r.example/app":                          false,
		"../team/app":                                 false,
		"./app":                                       false,
		"/app":                                        false,
		"https://r.example/app":                       false,
	} {
		if _, err := ParseImage(image); (err == nil) != valid {
			t.Errorf("%s: got %v, want valid = %t", image, err, valid)
		}
	}
}

func TestCheckFolder(t *testing.T) {
	for folder, valid := range map[string]bool{
		"widgets": true, "Widgets_1.x": true,
		"": false, ".": false, "..": false, "../etc": false, "a/b": false, `a\b`: false, ".wh.widgets": false,
	} {
		if err := CheckFolder(folder); (err == nil) != valid {
			t.Errorf("%q: got %v, want valid = %t", folder, err, valid)
		}
	}
}
