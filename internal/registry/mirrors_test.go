package registry

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	conf, err := readMirrors(path)
	if err != nil {
		t.Fatal(err)
	}
	digest := strings.NewReplacer("@D", "@sha256:"+strings.Repeat("a", 64))
	for image, want := range map[string]string{
		"origin.example/app:1":      "near.example/origin/app:1 tags.example/app:1 origin.example/app:1",
		"origin.example/app@D":      "near.example/origin/app@D far.example:5000/app@D origin.example/app@D",
		"origin.example/team/app:1": "moved.example/group/app:1",
		"origin.example/team:1":     "moved.example/group:1",
		"origin.example/teams:1":    "near.example/origin/teams:1 tags.example/teams:1 origin.example/teams:1",
		"origin.example:443/app:1":  "origin.example:443/app:1",
		"origin.example.org/app:1":  "origin.example.org/app:1",
		"a.b.wild.example/app:1":    "near.example/wild/app:1 a.b.wild.example/app:1",
		"busybox@D":                 "hub.example/library/busybox@D",
		"busybox:1":                 "--registries-conf blocks docker.io/library, and has no mirror for this image",
		"replaced.example/app:1":    "replaced.example/app:1",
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

func TestTheMostSpecificAndLatestLoginWins(t *testing.T) {
	var credentials Credentials
	for _, secret := range [][3]string{
		{"global", corev1.DockerConfigJsonKey, `{"auths": {
			"https://index.docker.io/v1/": {"auth": "aHViOnB3"}, "a.example": {"username": "first", "password": "pw"},
			"a.example/team": {"username": "team", "password": "pw"}, "*.b.example": {"username": "wild", "password": "pw"},
			"c.example": {"auth": "hunter2!"}, "d.example": {}}}`},
		{"legacy", corev1.DockerConfigKey, `{"https://a.example": {"username": "second", "password": "pw"}}`},
		{"broken", corev1.DockerConfigJsonKey, `hunter2`},
	} {
		credentials.Add(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: secret[0]}, Data: map[string][]byte{secret[1]: []byte(secret[2])}})
	}
	for image, want := range map[string]string{
		"busybox": "hub", "a.example/app": "second", "a.example/team/app": "team", "a.example/teams": "second", "x.b.example/app": "wild",
		"a.example:5000/app": "", "a.example.org/app": "", "b.example/app": "", "c.example/app": "", "d.example/app": "",
	} {
		repository, err := name.NewRepository(image)
		if err != nil {
			t.Fatal(err)
		}
		authenticator, _ := credentials.Resolve(repository)
		if config, _ := authenticator.Authorization(); config.Username != want {
			t.Errorf("%s: got user %q, want %q", image, config.Username, want)
		}
	}
	faults := strings.Join(credentials.faults, "\n")
	if !strings.Contains(faults, "ns/global: the entry for c.example") || !strings.Contains(faults, "ns/broken has no key") || strings.Contains(faults, "hunter2") {
		t.Errorf("faults: %s", faults)
	}
}
