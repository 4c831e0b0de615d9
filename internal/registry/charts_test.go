package registry

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"

	api "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/registry/signature"
)

func chartOf(version string) []byte {
	return must(chart.Pack(bundle.Files{"Chart.yaml": []byte("apiVersion: v2\nname: gears\nversion: " + version + "\n")}))
}

func pushChart(host, tag string) (pinned string) {
	layer := static.NewLayer(chartOf(strings.ReplaceAll(tag, "_", "+")), ChartLayerType)
	return put(host+"/gears:"+tag, mutate.ConfigMediaType(imageOf(layer), ChartConfigType))
}

// outcome is the version that is pulled, or the error.
func outcome(t *testing.T, client *Client, source api.ChartSource) string {
	source.Name = "gears"
	pulled, err := client.PullChart(t.Context(), source)
	if err != nil {
		return err.Error()
	}
	return "pulled " + pulled.Version
}

func TestARepositoryHasOneSpelling(t *testing.T) {
	for repository, want := range map[string]ChartName{
		"oci://a.example/charts/": "a.example/charts/gears", "oci://a.example": "a.example/gears",
		"oci://docker.io/team": "docker.io/team/gears", "https://a.example/Stable/index.yaml": "https://a.example/Stable/gears",
		"https://a.example:8443": "https://a.example:8443/gears",
		"oci://intranet/charts":  "", "http://a.example": "", "https://a.example/lax/../strict": "", "https://a.example/lax/%2e%2e/strict": "",
		"https://a.example./": "", "https://a.example//x": "", "https://me:hunter2@a.example": "", "https://a.example?token=hunter2": "", "a.example": "",
	} {
		got, err := ParseChartName(repository, "gears")
		if want == "" && (!errors.Is(err, ErrInvalidReference) || strings.Contains(err.Error(), "hunter2")) || want != "" && (err != nil || got != want) {
			t.Errorf("%s: got %q, %v", repository, got, err)
		}
	}
}

func TestVersionsComeFromTags(t *testing.T) {
	content := quietRegistry()
	host := hostOf(t, httptest.NewServer(content))
	pinned := pushChart(host, "1.0.0")
	for _, tag := range []string{"v1.1.0", "1.2.0_build.5", "1.3", "2.0.0-rc.1"} {
		pushChart(host, tag)
	}
	listing := func(list http.HandlerFunc) string {
		return hostOf(t, httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/tags/list") {
				list(w, r)
			} else {
				content.ServeHTTP(w, r)
			}
		})))
	}
	mute := listing(http.NotFound)
	paged := listing(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("last") {
			fmt.Fprint(w, `{"tags": ["v1.1.0"]}`)
			return
		}
		w.Header().Set("Link", `</v2/gears/tags/list?last=latest>; rel="next"`)
		fmt.Fprint(w, `{"tags": ["1.0.0", "latest"]}`)
	})
	empty := hostOf(t, httptest.NewServer(quietRegistry()))
	mirrored := func(mirror, only string) string {
		return written(t, "registries.conf", fmt.Sprintf("[[registry]]\nlocation = %q\n[[registry.mirror]]\nlocation = %q\npull-from-mirror = %q\n", empty, mirror, only))
	}
	_, digest, _ := strings.Cut(pinned, "@")
	for _, test := range []struct{ host, version, digest, rules, want string }{
		{host: host, want: "pulled 1.2.0+build.5"},
		{host: host, version: "1.2.0", want: "pulled 1.2.0+build.5"},
		{host: host, version: "1.0.1", want: `no version matches "1.0.1"; it has 2.0.0-rc.1, 1.2.0+build.5, 1.1.0, 1.0.0`},
		{host: paged, want: "pulled 1.1.0"},
		{host: mute, version: "1.1.0", want: "pulled 1.1.0"},
		{host: mute, version: "1.2.0+build.5", want: "pulled 1.2.0+build.5"},
		{host: mute, version: "1.x", want: "ask for one version"},
		{host: empty, version: "~1.1", rules: mirrored(host, "all"), want: "pulled 1.1.0"},
		{host: empty, version: "1.0.0", rules: mirrored(host, "digest-only"), want: "not found"},
		{host: empty, digest: digest, rules: mirrored(host, "digest-only"), want: "pulled 1.0.0"},
	} {
		source := api.ChartSource{Repository: "oci://" + test.host, Version: test.version, Digest: test.digest}
		if got := outcome(t, NewClient(Options{RegistriesConf: test.rules}), source); !strings.Contains(got, test.want) {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

// secure starts an HTTPS server. All of them have one certificate, which the options trust.
func secure(t *testing.T, handler http.HandlerFunc) (string, Options) {
	server := httptest.NewTLSServer(handler)
	return hostOf(t, server), Options{Transport: func(string) http.RoundTripper { return server.Client().Transport }}
}

func TestAnIndexedRepository(t *testing.T) {
	archive := chartOf("1.0.0")
	sum, other := fmt.Sprintf("%x", sha256.Sum256(archive)), strings.Repeat("0", 64)
	elsewhere, _ := secure(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("another server got the login")
		}
		_, _ = w.Write(archive)
	})
	plain := hostOf(t, httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("plain HTTP was used") })))
	images := hostOf(t, httptest.NewServer(quietRegistry()))
	pushChart(images, "1.0.0")
	var index atomic.Value
	host, options := secure(t, func(w http.ResponseWriter, r *http.Request) {
		switch user, _, _ := r.BasicAuth(); {
		case user != "right":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/stable/index.yaml":
			fmt.Fprint(w, index.Load())
		case r.URL.Query().Has("to"):
			http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusFound)
		case r.URL.Path == "/stable/files/gears.tgz":
			w.Header().Set("Content-Encoding", "gzip")
			_, _ = w.Write(archive)
		case r.URL.Path == "/stable/huge.tgz":
			w.Header().Set("Content-Length", fmt.Sprint(maxArchiveBytes+1))
		default:
			http.NotFound(w, r)
		}
	})
	signed := []signature.Requirement{{}}
	for name, test := range map[string]struct {
		url, listed, pinned, login string
		policy                     signature.Policy
		want                       string
	}{
		"a relative URL":               {url: "files/gears.tgz", listed: sum, want: "pulled 1.0.0"},
		"no digest":                    {url: "/stable/files/gears.tgz", want: "pulled 1.0.0"},
		"another host":                 {url: "https://" + elsewhere + "/gears.tgz", want: "pulled 1.0.0"},
		"a redirect to another host":   {url: "moved?to=https://" + elsewhere, want: "pulled 1.0.0"},
		"plain HTTP":                   {url: "http://" + plain, want: "only over HTTPS"},
		"a redirect to plain HTTP":     {url: "moved?to=http://" + plain, want: "only over HTTPS"},
		"a missing archive":            {url: "gone.tgz", want: "has no file /stable/gone.tgz"},
		"a huge archive":               {url: "huge.tgz", want: "larger than 10 MiB"},
		"an altered archive":           {url: "files/gears.tgz", listed: other, want: "but the index gives"},
		"the pinned archive":           {url: "files/gears.tgz", pinned: "sha256:" + sum, want: "pulled 1.0.0"},
		"published again":              {url: "files/gears.tgz", listed: sum, pinned: "sha256:" + other, want: "published again"},
		"a registry":                   {url: "oci://" + images + "/gears:1.0.0", listed: sum, want: "pulled 1.0.0"},
		"a registry, with no tag":      {url: "oci://" + images + "/gears", want: "pulled 1.0.0"},
		"a registry with another":      {url: "oci://" + images + "/gears:1.0.0", listed: other, want: "does not have the digest"},
		"a wrong login":                {url: "files/gears.tgz", login: host + "=wrong", want: "rejected the credentials from Secret ns/0"},
		"a login for another path":     {url: "files/gears.tgz", login: host + "/testing=right", want: "access denied"},
		"signatures by default":        {url: "files/gears.tgz", policy: signature.Policy{"": signed}, want: `exempt the scope "` + host + `/stable"`},
		"an exempt scope":              {url: "files/gears.tgz", policy: signature.Policy{"": signed, host + "/stable": nil}, want: "pulled 1.0.0"},
		"a laxer registry":             {url: "oci://" + images + "/gears:1.0.0", policy: signature.Policy{host: signed}, want: "asks for a signature"},
		"a registry that is forbidden": {url: "oci://" + images + "/gears:1.0.0", policy: signature.Policy{images: {signature.Reject("not from there")}}, want: "not from there"},
	} {
		index.Store(fmt.Sprintf("entries: {gears: [{version: 1.0.0, digest: %q, urls: [%q]}]}", test.listed, test.url))
		if test.login == "" {
			test.login = "https://" + host + "/stable=right"
		}
		options.Keychain = keychainOf(auths(test.login))
		options.ClusterRules = rulesOf(test.policy)
		client := NewClient(options)
		if got := outcome(t, client, api.ChartSource{Repository: "https://" + host + "/stable", Digest: test.pinned}); !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
		err := client.Verify(t.Context(), "https://"+host+"/stable/gears:1.0.0@sha256:"+sum)
		if refused := test.policy != nil && test.want != "pulled 1.0.0"; errors.Is(err, signature.ErrRefused) != refused {
			t.Errorf("%s: verifying gives %v", name, err)
		}
	}
}

func TestABlockedHostIsNotAskedForItsIndex(t *testing.T) {
	host, options := secure(t, func(http.ResponseWriter, *http.Request) { t.Error("it was asked") })
	options.RegistriesConf = written(t, "registries.conf", fmt.Sprintf("[[registry]]\nlocation = %q\nblocked = true\n", host))
	if got := outcome(t, NewClient(options), api.ChartSource{Repository: "https://" + host}); !strings.Contains(got, "blocks "+host) {
		t.Errorf("got %q", got)
	}
}

func rulesOf(policy signature.Policy) func(context.Context) (Rules, error) {
	return func(context.Context) (Rules, error) { return Rules{Policies: []signature.Policy{policy}}, nil }
}

func TestAnIndexIsSentOnlyWhenItHasChanged(t *testing.T) {
	var newest, sent atomic.Int32
	host, options := secure(t, func(w http.ResponseWriter, r *http.Request) {
		tag := fmt.Sprintf(`"%d"`, newest.Load())
		if w.Header().Set("ETag", tag); r.Header.Get("If-None-Match") == tag {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		sent.Add(1)
		fmt.Fprintf(w, "entries: {gears: [{version: 1.%d.0, urls: [a.tgz]}]}", newest.Load())
	})
	client := NewClient(options)
	var got []string
	for _, minor := range []int32{0, 0, 1, 1} {
		newest.Store(minor)
		got = append(got, must(client.Releases(t.Context(), ChartName("https://"+host+"/gears"), catalog.Range{}))[0].Version.String())
	}
	if strings.Join(got, " ") != "1.0.0 1.0.0 1.1.0 1.1.0" || sent.Load() != 2 {
		t.Errorf("got %v from %d indexes", got, sent.Load())
	}
}

func TestHelmsOwnLoginCounts(t *testing.T) {
	host, options := secure(t, func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+":"+password != "me:pw" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, "entries: {gears: [{version: 1.0.0, urls: [a.tgz]}]}")
	})
	t.Setenv("HOME", t.TempDir())
	t.Setenv("HELM_REPOSITORY_CONFIG", written(t, "repositories.yaml", "repositories:\n- {name: a, url: 'https://"+host+"/Stable/', username: me, password: pw}\n"))
	options.Keychain = UserLogins
	if _, err := NewClient(options).Releases(t.Context(), ChartName("https://"+host+"/Stable/gears"), catalog.Range{}); err != nil {
		t.Error(err)
	}
}

func TestARepositoryLeadsToNoPrivateAddress(t *testing.T) {
	var allowed Networks
	must(0, allowed.Set("10.1.0.0/16"))
	from := repositoryTransport{client: NewClient(Options{PrivateAddresses: allowed}), home: must(url.Parse("https://10.2.0.1"))}
	for address, want := range map[string]bool{"192.0.2.1": true, "10.2.0.1": true, "10.1.0.1": true, "10.2.0.2": false, "127.0.0.1": false, "fe80::1": false} {
		if from.mayReach(netip.MustParseAddr(address)) != want {
			t.Errorf("%s: want %v", address, want)
		}
	}
}
