package registry

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
)

const registriesConf = `
unqualified-search-registries = ["ignored.example"]
[[registry]]
location = "origin.example"
  [[registry.mirror]]
  location = "near.example/origin/"
  [[registry.mirror]]
  location = "far.example:5000"
  pull-from-mirror = "digest-only"
  [[registry.mirror]]
  location = "tags.example"
  pull-from-mirror = "tag-only"
[[registry]]
prefix = "origin.example/team"
location = "moved.example/group"
[[registry]]
prefix = "docker.io/library"
blocked = true
mirror-by-digest-only = true
mirror = [{location = "hub.example/library"}]
[[registry]]
prefix = "*.wild.example"
mirror = [{location = "near.example/wild"}]
[[registry]]
prefix = "*.ports.example"
blocked = true
mirror = [{location = "near.example"}]
[[registry]]
location = "tagged.example"
blocked = true
mirror = [{location = "banned.example/x"}, {location = "near.example/tagged", pull-from-mirror = "tag-only"}]
[[registry]]
location = "banned.example"
blocked = true
[[registry]]
location = "replaced.example"
blocked = true
`

func TestMirrorsAreTriedBeforeTheOrigin(t *testing.T) {
	path := filepath.Join(t.TempDir(), "registries.conf")
	if err := os.Mkdir(path+".d", 0o700); err != nil {
		t.Fatal(err)
	}
	for file, content := range map[string]string{path: registriesConf, path + ".d/10.conf": "[[registry]]\nlocation = 'replaced.example'"} {
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	conf, err := ReadMirrors(path)
	if err != nil {
		t.Fatal(err)
	}
	digest := strings.NewReplacer("@D", "@sha256:"+strings.Repeat("a", 64))
	for image, want := range map[string]string{
		"origin.example/app:1":       "near.example/origin/app:1 tags.example/app:1 origin.example/app:1",
		"origin.example/app@D":       "near.example/origin/app@D far.example:5000/app@D origin.example/app@D tags.example/app@D",
		"origin.example/team/app:1":  "moved.example/group/app:1",
		"origin.example/team:1":      "moved.example/group:1",
		"origin.example/teams:1":     "near.example/origin/teams:1 tags.example/teams:1 origin.example/teams:1",
		"origin.example:443/app:1":   "origin.example:443/app:1",
		"origin.example.org/app:1":   "origin.example.org/app:1",
		"a.b.wild.example/app:1":     "near.example/wild/app:1 a.b.wild.example/app:1",
		"a.wild.example:5000/app:1":  `--registries-conf gives it no valid name at "near.example/wild" (rewriting reference: invalid reference format); correct that location, or add a rule for its host and port`,
		"a.ports.example:5000/app:1": "near.example:5000/app:1",
		"tagged.example/app:1":       "near.example/tagged/app:1",
		"busybox@D":                  "hub.example/library/busybox@D",
		"busybox:1":                  "--registries-conf blocks docker.io/library, and has no mirror for this image",
		"replaced.example/app:1":     "replaced.example/app:1",
	} {
		ref, err := name.ParseReference(digest.Replace(image))
		if err != nil {
			t.Fatal(err)
		}
		locations, err := conf.locations(ref)
		var got []string
		if err != nil {
			got = append(got, err.Error())
		}
		for _, at := range locations {
			got = append(got, at.ref.Name())
		}
		if strings.Join(got, " ") != digest.Replace(want) {
			t.Errorf("%s: got %v, want %s", image, got, want)
		}
	}
}

func TestABadRegistriesConfIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"[[registry]]\nlocation = 'a.example'\n[[registry.mirrors]]\nlocation = 'b.example'":                   "unknown key registry.mirrors",
		"[[registry]]\nlocation = 'a.example'\nmirror = [{location = 'b.example', namespace-proxy = 'ns'}]":    "unknown key registry.mirror.namespace-proxy",
		"[registries.insecure]\nregistries = []":                                                               "version 1 format",
		"[[registry]]\nlocation = 'https://a.example'":                                                         `number 1: location "https://a.example" must be a host`,
		"[[registry]]\nblocked = true":                                                                         `location "" must be a host`,
		"[[registry]]\nprefix = 'a.example'\nmirror = [{location = 'b.example', pull-from-mirror = 'digest'}]": `pull-from-mirror is "digest"`,
		"\n[[registry]]\nlocation = a.example":                                                                 "line 3",
	} {
		if _, err := parseMirrors(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestRewrite(t *testing.T) {
	mirrors := must(parseMirrors(registriesConf))
	digest := "@sha256:" + strings.Repeat("a", 64)
	for image, want := range map[string]string{
		"origin.example/app:1":          "near.example/origin/app:1",
		"origin.example/app":            "near.example/origin/app:latest",
		"origin.example/app:1" + digest: "near.example/origin/app" + digest,
		"busybox" + digest:              "hub.example/library/busybox" + digest,
		"busybox:1":                     "busybox:1",
		"tagged.example/app" + digest:   "tagged.example/app" + digest,
		"someone/app":                   "someone/app",
		"$(IMAGE)":                      "$(IMAGE)",
	} {
		if got := mirrors.Rewrite(image); got != want {
			t.Errorf("%s: got %s, want %s", image, got, want)
		}
	}
}

func TestTheHashFollowsOnlyWhatRewrites(t *testing.T) {
	const a, b = "[[registry]]\nlocation = 'a.example'\nmirror = [{location = 'm.example'}]\n", "[[registry]]\nlocation = 'b.example'\n"
	for text, same := range map[string]bool{
		b + a: true, a + b + "insecure = true": true, a: false, a + b + "blocked = true": false,
		strings.Replace(a, "m.example", "n.example", 1) + b: false, a + "mirror-by-digest-only = true\n" + b: false,
	} {
		if got := must(parseMirrors(text)).Hash() == must(parseMirrors(a+b)).Hash(); got != same {
			t.Errorf("%q: same is %v", text, got)
		}
	}
}
