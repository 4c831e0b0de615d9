package proxy

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/revisor-k8s/revisor/internal/secret"
)

const fixed = ".cluster.local,.svc,127.0.0.1,localhost"

func TestFromEnvironment(t *testing.T) {
	type env = map[string]string
	for name, test := range map[string]struct {
		env  env
		want Settings
	}{
		"nothing":                           {env{"KUBERNETES_SERVICE_HOST": "10.96.0.1"}, Settings{}},
		"lower case":                        {env{"http_proxy": "http://p:3128"}, Settings{HTTPProxy: "http://p:3128", NoProxy: fixed}},
		"upper case wins":                   {env{"HTTPS_PROXY": "http://a", "https_proxy": "ftp://b"}, Settings{HTTPSProxy: "http://a", NoProxy: fixed}},
		"no scheme":                         {env{"HTTP_PROXY": "u:pw@p:3128"}, Settings{HTTPProxy: "u:pw@p:3128", NoProxy: fixed}},
		"dollars are kept from the kubelet": {env{"HTTP_PROXY": "http://u:pa$$w$(d)@p"}, Settings{HTTPProxy: "http://u:pa%24%24w%24(d)@p", NoProxy: fixed}},
		"NO_PROXY alone is kept":            {env{"NO_PROXY": "B, a"}, Settings{NoProxy: "B, a"}},
		"a star stands alone":               {env{"HTTP_PROXY": "http://p", "no_proxy": "a,*"}, Settings{HTTPProxy: "http://p", NoProxy: "*"}},
		"NO_PROXY is completed, and keeps what other clients understand": {
			env{"HTTP_PROXY": "http://p", "NO_PROXY": "B, localhost,10.*", "KUBERNETES_SERVICE_HOST": "10.96.0.1"},
			Settings{HTTPProxy: "http://p", NoProxy: ".cluster.local,.svc,10.*,10.96.0.1,127.0.0.1,b,localhost"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := FromEnvironment(func(name string) string { return test.env[name] })
			if err != nil || got != test.want {
				t.Errorf("got %#v, %v; want %#v", got, err, test.want)
			}
		})
	}
}

func TestUnusableValueNamesTheVariableAndHidesThePassword(t *testing.T) {
	for value, cause := range map[string]string{
		"ftp://u:hunter2@p":        "must begin with http://",
		"http://u:hunter2@p:70000": "between 1 and 65535",
		"http://u:hunter2@":        "no host",
		"http://u:hunter2%zz@p":    "percent-encoded",
		"http://u:hunter2/x@p":     "percent-encoded",
		"http://u:1#hunter2@p":     "percent-encoded",
		"u:hunter2@p:port":         "percent-encoded",
		"http://u:hunter2":         "http://host:port",
		"u:hunter2":                "http://host:port",
	} {
		_, err := FromEnvironment(func(name string) string { return map[string]string{"https_proxy": value}[name] })
		message := fmt.Sprint(err)
		if !strings.HasPrefix(message, "https_proxy: ") || !strings.Contains(message, cause) || strings.Contains(message, "hunter2") {
			t.Errorf("%s: got %q, want the variable, %q and no password", value, message, cause)
		}
		if shown := secret.Redact(message); shown != message {
			t.Errorf("%s: the cure is shown as %q", value, shown)
		}
	}
}

func TestRedact(t *testing.T) {
	for address, want := range map[string]string{
		"":                     "",
		"p:3128":               "p:3128",
		"10.0.0.1:3128":        "10.0.0.1:3128",
		"http://p:3128":        "http://p:3128",
		"http://u:pw@p:3128":   "http://p:3128",
		"http://u:p@w@[::1]:1": "http://[::1]:1",
		"u:pw@p:3128":          "***",
	} {
		if got := Redact(address); got != want {
			t.Errorf("Redact(%q) = %q, want %q", address, got, want)
		}
	}
	if shown := fmt.Sprintf("%+v", State{Settings: Settings{HTTPProxy: "http://u:hunter2@p"}}); strings.Contains(shown, "hunter2") {
		t.Errorf("printing a State shows the password: %s", shown)
	}
}

func TestWithCredentialsSurvivesParsing(t *testing.T) {
	const user, password = `CORP\ops`, "a $(b)$$+/@:%ü"
	address := WithCredentials("http://p:3128", user, password)
	parsed, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := parsed.User.Password(); got != password || parsed.User.Username() != user || parsed.Host != "p:3128" || strings.Contains(address, "$") {
		t.Errorf("got %s", address)
	}
}

func TestOverridden(t *testing.T) {
	settings := Settings{HTTPProxy: "http://a", HTTPSProxy: "http://b", NoProxy: "c", TrustedCA: "d"}
	got := settings.Overridden([]corev1.EnvVar{{Name: "HTTP_PROXY"}, {Name: "no_proxy", Value: "*"}, {Name: "Https_Proxy"}})
	if want := (Settings{HTTPSProxy: "http://b", TrustedCA: "d"}); got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func TestNoProxyEntries(t *testing.T) {
	for list, want := range map[string]string{
		"*.a.com":                   ".a.com",
		"a.com:80":                  "a.com:80",
		"A.com ,  a.com,":           "a.com",
		"a,*":                       "*",
		".a.com.,FD00:0::1":         ".a.com.,fd00::1",
		"[fd00::1]:443,[fd00::2]":   "[fd00::1]:443,fd00::2",
		"10.1.2.3/8,fd00::/8,my_db": "10.0.0.0/8,fd00::/8,my_db",
		"Bücher.example":            "xn--bcher-kva.example",
	} {
		if got, err := mergeNoProxy([]string{list}), CheckNoProxy(list); got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", list, got, err, want)
		}
	}
	for _, entry := range []string{"http://a.com", "a.com b.com", "10.0.0.0/33", "a.com:0", ":80", "10.*", "a..com", "a;b"} {
		if err := CheckNoProxy("fine," + entry); err == nil || !strings.Contains(err.Error(), entry) {
			t.Errorf("%q: got %v, want an error that names it", entry, err)
		}
	}
}
