package proxy

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	apiv1 "github.com/revisor-k8s/revisor/api/v1"
)

const p = "http://p:3128"

func TestNewCandidate(t *testing.T) {
	type spec = apiv1.ClusterProxySpec
	mine := apiv1.SystemObjectReference{Name: "mine"}
	ca := func(data map[string]string) references { return references{trustedCA: &corev1.ConfigMap{Data: data}} }
	for _, test := range []struct {
		spec  spec
		found references
		want  []string
	}{
		{spec: spec{}},
		{spec: spec{HTTPSProxy: p}},
		{spec: spec{HTTPSProxy: "https://p"}},
		{spec: spec{HTTPProxy: p, NoProxy: "*.a.com, a.com:80,A.com,.a.com.,fd00::1,"}},
		{spec: spec{ReadinessEndpoints: []string{"left over"}, CredentialsSecretRef: mine}},
		{spec: spec{HTTPProxy: "https://p"}, want: []string{"spec.httpProxy: ", "must begin with http://"}},
		{spec: spec{HTTPProxy: "p:3128"}, want: []string{"spec.httpProxy: ", "must begin with http://"}},
		{spec: spec{HTTPProxy: "http://p:70000"}, want: []string{"spec.httpProxy: ", "65535"}},
		{spec: spec{NoProxy: "a"}, want: []string{"spec.noProxy: ", "no effect alone"}},
		{
			spec: spec{HTTPSProxy: "socks5://u:hunter2@p", NoProxy: "http://u:hunter2@a", ReadinessEndpoints: []string{"https://a", "u:hunter2@a"}},
			want: []string{"spec.httpsProxy: ", "spec.noProxy: ", "spec.readinessEndpoints[1]: "},
		},
		{spec: spec{HTTPProxy: p, CredentialsSecretRef: mine}, want: []string{"spec.credentialsSecretRef: ", "mine does not exist"}},
		{
			spec:  spec{HTTPProxy: p, CredentialsSecretRef: mine},
			found: references{credentials: &corev1.Secret{Data: map[string][]byte{"password": []byte("hunter2")}}},
			want:  []string{"needs the keys username and password"},
		},
		{spec: spec{TrustedCA: mine}, want: []string{"spec.trustedCA: ", "mine does not exist"}},
		{spec: spec{TrustedCA: mine}, found: ca(map[string]string{"ca.crt": ""}), want: []string{"no key ca-bundle.crt"}},
		{spec: spec{TrustedCA: mine}, found: ca(map[string]string{"ca-bundle.crt": "x"}), want: []string{"no PEM certificate"}},
		{spec: spec{TrustedCA: apiv1.SystemObjectReference{Name: publishedName}}, want: []string{"another name"}},
	} {
		_, err := newCandidate(test.spec, test.found)
		if (err != nil) != (test.want != nil) || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%+v: got %v", test.spec, err)
		}
		for _, part := range test.want {
			if !strings.Contains(fmt.Sprint(err), part) {
				t.Errorf("%+v: got %v, want %q in it", test.spec, err, part)
			}
		}
	}
}

func TestTheSecretReplacesCredentialsInTheURL(t *testing.T) {
	got, err := newCandidate(
		apiv1.ClusterProxySpec{HTTPSProxy: "http://old:old@p:3128", CredentialsSecretRef: apiv1.SystemObjectReference{Name: "mine"}},
		references{credentials: &corev1.Secret{Data: map[string][]byte{"username": []byte("u"), "password": []byte("p@ss\n")}}})
	if err != nil || got.HTTPSProxy != "http://u:p%40ss@p:3128" || got.HTTPProxy != "" {
		t.Errorf("got %+v, %v", got, err)
	}
}
