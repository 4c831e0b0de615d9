package registry

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/revisor-k8s/revisor/internal/bundle"
)

const pulledFine = "map[manifests/a:1]"

func auths(entries ...string) string {
	for i, entry := range entries {
		key, user, _ := strings.Cut(entry, "=")
		entries[i] = fmt.Sprintf(`%q: {"auth": %q}`, key, base64.StdEncoding.EncodeToString([]byte(user+":pw")))
	}
	return `{"auths": {` + strings.Join(entries, ", ") + `}}`
}

func credentialsOf(files ...string) *Credentials {
	var credentials Credentials
	for i, file := range files {
		credentials.Add(&corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: fmt.Sprint(i)}, Data: map[string][]byte{corev1.DockerConfigJsonKey: []byte(file)},
		})
	}
	return &credentials
}

func keychainOf(files ...string) Keychain {
	return func(context.Context, name.Repository) (Credentials, error) { return *credentialsOf(files...), nil }
}

// guarded serves gears:v1 to one user.
func guarded(t *testing.T, user string) (host string) {
	content := quietRegistry()
	put(hostOf(t, httptest.NewServer(content))+"/gears:v1", imageOf(layerOf("manifests/a=1")))
	return hostOf(t, httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if got, _, _ := r.BasicAuth(); got != user {
			w.Header().Set("WWW-Authenticate", `Basic realm="private"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		content.ServeHTTP(w, r)
	})))
}

func TestLoginsMatchAsInTheKubelet(t *testing.T) {
	credentials := credentialsOf(
		auths("https://index.docker.io/v1/=hub", "a.example=first", "a.example/team=team", "*.b.example=wild", "*.c.example/team=wildteam",
			"*.dkr.ecr.*.amazonaws.com=ecr", "https://d.example/v2/team=v2", "e.example:5000=port"),
		"\ufeff"+auths("https://a.example=second"))
	for image, want := range map[string]string{
		"busybox": "hub", "a.example/app": "second first", "a.example/team/app": "team second first", "a.example:5000/app": "", "a.example.org/app": "",
		"x.b.example/app": "wild", "y.x.b.example/app": "", "b.example/app": "", "x.c.example/team/app": "wildteam", "x.c.example/app": "",
		"1.dkr.ecr.eu-west-1.amazonaws.com/app": "ecr", "d.example/team/app": "v2", "d.example/app": "", "e.example:5000/app": "port", "e.example/app": "",
	} {
		var got []string
		for _, entry := range credentials.matching(must(name.NewRepository(image))) {
			got = append(got, entry.config.Username)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", image, got, want)
		}
	}
}

func TestABrokenPullSecretIsNamedAndNotQuoted(t *testing.T) {
	credentials := credentialsOf(`{"auths": {"c.example": {"auth": "hunter2!"}, "d.example": {}}}`, `hunter2`)
	credentials.Add(&corev1.Secret{Data: map[string][]byte{corev1.DockerConfigKey: []byte(`{"a.example": {"username": "old", "password": "pw"}}`)}})
	faults := strings.Join(credentials.faults, "\n")
	if !strings.Contains(faults, "ns/0: the entry for c.example") || !strings.Contains(faults, "ns/1 has no key") || strings.Contains(faults, "hunter2") || len(credentials.logins) != 1 {
		t.Errorf("%d logins, and the faults: %s", len(credentials.logins), faults)
	}
}

func TestEveryMatchingPullSecretIsTried(t *testing.T) {
	host := guarded(t, "right")
	expect(t, Options{Keychain: keychainOf(auths(host+"=right"), auths(host+"=wrong"))}, host+"/gears:v1", pulledFine)
	expect(t, Options{Keychain: keychainOf(auths(host+"=wrong"), auths(host+"=right"))}, host+"/gears:v1", pulledFine)
	expect(t, Options{Keychain: keychainOf(auths(host+"=old"), auths(host+"=wrong"))}, host+"/gears:v1", "rejected the credentials from Secret ns/1 and Secret ns/0")
}

func TestDockerAndPodmanLoginsBothCount(t *testing.T) {
	onlyDocker, onlyPodman, both := guarded(t, "docker"), guarded(t, "podman"), guarded(t, "podman")
	session := t.TempDir()
	must(0, os.Mkdir(filepath.Join(session, "containers"), 0o700))
	must(0, os.WriteFile(filepath.Join(session, "containers", "auth.json"), []byte(auths(onlyPodman+"=podman", both+"=podman")), 0o600))
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("REGISTRY_AUTH_FILE", "")
	t.Setenv("XDG_RUNTIME_DIR", session)
	t.Setenv("DOCKER_CONFIG", filepath.Dir(written(t, "config.json", auths(onlyDocker+"=docker", both+"=stale"))))
	for _, host := range []string{onlyDocker, onlyPodman, both} {
		expect(t, Options{Keychain: UserLogins}, host+"/gears:v1", pulledFine)
	}
}

func TestStorageAtAPrivateAddress(t *testing.T) {
	content := quietRegistry()
	storage := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the storage was sent the registry's password")
		}
		content.ServeHTTP(w, r)
	}))
	must(0, storage.Listener.Close())
	storage.Listener = must(net.Listen("tcp", "127.0.0.2:0"))
	storage.Start()
	t.Cleanup(storage.Close)
	host := hostOf(t, httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, _, signedIn := r.BasicAuth(); {
		case !signedIn:
			w.Header().Set("WWW-Authenticate", `Basic realm="private"`)
			w.WriteHeader(http.StatusUnauthorized)
		case r.Method == http.MethodPost:
			w.Header().Set("Location", storage.URL+r.URL.Path+fmt.Sprint(len(r.RemoteAddr), strings.ReplaceAll(r.RemoteAddr, ":", "")))
			w.WriteHeader(http.StatusAccepted)
		case r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/blobs/"):
			http.Redirect(w, r, storage.URL+r.URL.Path, http.StatusTemporaryRedirect)
		default:
			content.ServeHTTP(w, r)
		}
	})))
	allowing := func(list string) Options {
		options := Options{Keychain: keychainOf(auths(host + "=user"))}
		must(0, options.PrivateAddresses.Set(list))
		return options
	}
	const cure = "pass --allow-private-addresses=127.0.0.2"
	files, ref := bundle.Files{"manifests/a": []byte("1")}, host+"/gears:v1"
	if _, err := NewClient(allowing("127.0.0.3")).PushBundle(t.Context(), files, ref); err == nil || !strings.Contains(err.Error(), cure) {
		t.Errorf("got %v", err)
	}
	must(NewClient(allowing("127.0.0.2")).PushBundle(t.Context(), files, ref))
	expect(t, Options{Keychain: allowing("::1").Keychain}, ref, cure)
	expect(t, allowing("127.0.0.3"), ref, cure)
	expect(t, allowing("127.0.0.3, 127.0.0.0/30"), ref, pulledFine)
}

func TestWhichAddressesCanBeAllowed(t *testing.T) {
	var all Networks
	must(0, all.Set("0.0.0.0/0,::/0"))
	for address, want := range map[string]bool{"10.1.2.3": true, "fd12::1": true, "169.254.7.7": false, "fe80::1": false, "0.0.0.0": false} {
		if got := all.allow(netip.MustParseAddr(address)); got != want {
			t.Errorf("%s: got %v", address, got)
		}
	}
	if err := all.Set("storage.example"); err == nil || !strings.Contains(err.Error(), "such as 10.1.2.3") {
		t.Errorf("got %v", err)
	}
}

func TestARegistrysCAVouchesForNoOther(t *testing.T) {
	content := quietRegistry()
	put(hostOf(t, httptest.NewServer(content))+"/gears:v1", imageOf(layerOf("manifests/a=1")))
	serve := func() *httptest.Server {
		server := httptest.NewUnstartedServer(content)
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.StartTLS()
		return server
	}
	listed, other := serve(), serve() // They have the same certificate.
	authorities := map[string]string{hostOf(t, listed): string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: listed.Certificate().Raw}))}
	options := Options{ClusterRules: func(context.Context) (Rules, error) { return Rules{Authorities: authorities}, nil }}
	expect(t, options, hostOf(t, listed)+"/gears:v1", pulledFine)
	expect(t, options, hostOf(t, other)+"/gears:v1", "unknown authority")
}

func TestATagOnlyMirrorServesTheDigestThatItResolved(t *testing.T) {
	host := hostOf(t, httptest.NewServer(quietRegistry()))
	put(host+"/mirror/gears:v1", imageOf(layerOf("manifests/a=1")))
	options := Options{RegistriesConf: written(t, "conf", fmt.Sprintf("[[registry]]\nlocation = '%[1]s/gears'\nmirror = [{location = '%[1]s/mirror/gears', pull-from-mirror = 'tag-only'}]", host))}
	expect(t, options, must(NewClient(options).Resolve(t.Context(), host+"/gears:v1")), pulledFine)
}
