package render

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/test/forwardproxy"
)

func renderedTemplate(t *testing.T, result Result) corev1.PodTemplateSpec {
	t.Helper()
	var deployment appsv1.Deployment
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(firstOfKind(t, result, "Deployment").Object, &deployment); err != nil {
		t.Fatal(err)
	}
	return deployment.Spec.Template
}

func bundledTemplate(b *bundle.Bundle) *corev1.PodTemplateSpec {
	return &b.CSV.Spec.Install.StrategySpec.DeploymentSpecs[0].Spec.Template
}

func envLine(container corev1.Container) string {
	var words []string
	for _, variable := range container.Env {
		if variable.ValueFrom != nil {
			variable.Value = "<" + variable.ValueFrom.SecretKeyRef.Key + ">"
		}
		words = append(words, variable.Name+"="+variable.Value)
	}
	return strings.Join(words, " ")
}

func TestProxyVariables(t *testing.T) {
	all := proxy.Settings{HTTPProxy: "P", HTTPSProxy: "S", NoProxy: "N"}
	for name, test := range map[string]struct {
		settings                      proxy.Settings
		config, wantInit, wantManager string
	}{
		"no proxy keeps the bundle's": {wantManager: "no_proxy=own"},
		"only what is not empty": {
			settings: proxy.Settings{HTTPProxy: "P"},
			wantInit: "HTTP_PROXY=P http_proxy=P", wantManager: "no_proxy=own HTTP_PROXY=P http_proxy=P",
		},
		"one override": {
			settings: all, config: "env: [{name: NO_PROXY, value: '*'}]",
			wantInit:    "HTTP_PROXY=P http_proxy=P HTTPS_PROXY=S https_proxy=S NO_PROXY=* no_proxy=*",
			wantManager: "no_proxy=* HTTP_PROXY=P http_proxy=P HTTPS_PROXY=S https_proxy=S NO_PROXY=*",
		},
		"an opt-out, a lower-case reference, and twins that differ": {
			settings: all,
			config: `env: [{name: HTTP_PROXY, value: ""}, {name: https_proxy, valueFrom: {secretKeyRef: {name: s, key: url}}},
			  {name: NO_PROXY, value: 'svc,local'}, {name: no_proxy, value: '*'}]`,
			wantInit:    "HTTP_PROXY= http_proxy= HTTPS_PROXY=<url> https_proxy=<url> NO_PROXY=svc,local no_proxy=*",
			wantManager: "no_proxy=* HTTP_PROXY= http_proxy= HTTPS_PROXY=<url> https_proxy=<url> NO_PROXY=svc,local",
		},
		"a login from other variables": {
			config: `env: [{name: PW, valueFrom: {secretKeyRef: {name: s, key: pw}}}, {name: OTHER, value: o},
			  {name: LOGIN, value: 'u:$(PW)'}, {name: HTTP_PROXY, value: '$(LOGIN)@p'}]`,
			wantInit:    "PW=<pw> LOGIN=u:$(PW) HTTP_PROXY=$(LOGIN)@p http_proxy=$(LOGIN)@p",
			wantManager: "no_proxy=own PW=<pw> LOGIN=u:$(PW) HTTP_PROXY=$(LOGIN)@p http_proxy=$(LOGIN)@p OTHER=o",
		},
		"a reference in a variable that the bundle has": {
			config:   "env: [{name: MINE, value: m}, {name: NO_PROXY, value: '$(MINE)'}]",
			wantInit: "MINE=m NO_PROXY=$(MINE) no_proxy=$(MINE)", wantManager: "MINE=m no_proxy=$(MINE) NO_PROXY=$(MINE)",
		},
		"a reference to another of the three": {
			config:      "env: [{name: NO_PROXY, value: '*'}, {name: HTTPS_PROXY, value: S}, {name: HTTP_PROXY, value: '$(HTTPS_PROXY)'}]",
			wantInit:    "HTTPS_PROXY=S HTTP_PROXY=$(HTTPS_PROXY) http_proxy=$(HTTPS_PROXY) https_proxy=S NO_PROXY=* no_proxy=*",
			wantManager: "no_proxy=* HTTPS_PROXY=S HTTP_PROXY=$(HTTPS_PROXY) http_proxy=$(HTTPS_PROXY) https_proxy=S NO_PROXY=*",
		},
		"narrowed": {
			settings: proxy.Settings{HTTPProxy: "P"}, config: "annotations: {config.openshift.io/inject-proxy: setup}",
			wantInit: "HTTP_PROXY=P http_proxy=P", wantManager: "no_proxy=own",
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := gearsBundle(t)
			bundledTemplate(b).Spec.Containers[0].Env = []corev1.EnvVar{{Name: "no_proxy", Value: "own"}}
			config := configOf(t, "deploymentConfig: {"+strings.ReplaceAll(test.config, "\t", "")+"}")
			result := rendered(t, b, Options{Proxy: test.settings, Config: config})
			pod := renderedTemplate(t, result).Spec
			if init, manager := envLine(pod.InitContainers[0]), envLine(pod.Containers[0]); init != test.wantInit || manager != test.wantManager {
				t.Errorf("init container: %s\nmanager: %s", init, manager)
			}

			if config.DeploymentConfig == nil {
				return
			}
			hashed := test.settings.Overridden(config.DeploymentConfig.Env)
			if !reflect.DeepEqual(result, rendered(t, b, Options{Proxy: hashed, Config: config})) {
				t.Error("the objects depend on a setting that the key leaves out")
			}
		})
	}
}

func TestInjectProxyListsTheRealContainers(t *testing.T) {
	b := gearsBundle(t)
	bundledTemplate(b).Annotations = map[string]string{injectProxyAnnotation: "manager, setup"}
	_, err := Render(b, Options{Namespace: "ops"})
	if !strings.HasSuffix(fmt.Sprint(err), `proxy: annotation config.openshift.io/inject-proxy: there is no container " setup"; the containers are setup, manager`) {
		t.Errorf("got %v", err)
	}

	_, err = Render(b, Options{Namespace: "ops", Config: configOf(t, "deploymentConfig: {annotations: {config.openshift.io/inject-proxy: x}}")})
	if _, ok := errors.AsType[*ConfigError](err); !ok || !strings.Contains(err.Error(), `no container "x"`) {
		t.Errorf("got %v, want a ConfigError", err)
	}
}

func trusting(t *testing.T) proxy.Settings {
	t.Helper()
	authority, err := forwardproxy.NewAuthority("corp")
	if err != nil {
		t.Fatal(err)
	}
	return proxy.Settings{TrustedCA: authority.PEM}
}

func TestAnotherCAChangesThePodTemplate(t *testing.T) {
	hash := func() string {
		return renderedTemplate(t, rendered(t, gearsBundle(t), Options{Proxy: trusting(t)})).Annotations[trustedCAHashAnnotation]
	}
	if first, second := hash(), hash(); first == "" || first == second {
		t.Errorf("the hashes are %q and %q", first, second)
	}
}

func TestTrustedCAGivesWayToTheUsersOwn(t *testing.T) {
	config := configOf(t, "deploymentConfig: {env: [{name: CURL_CA_BUNDLE, value: mine}], volumeMounts: [{name: data, mountPath: /etc/pki/}]}")
	result := rendered(t, gearsBundle(t), Options{Proxy: trusting(t), Config: config})
	pod := renderedTemplate(t, result).Spec
	if got := envLine(pod.Containers[0]); !strings.Contains(got, "CURL_CA_BUNDLE=mine SSL_CERT_FILE=/revisor-trusted-ca/tls-ca-bundle.pem") {
		t.Errorf("manager: %s", got)
	}
	if got := envLine(pod.InitContainers[0]); !strings.Contains(got, "CURL_CA_BUNDLE=/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem") {
		t.Errorf("init container: %s", got)
	}
	if !strings.Contains(strings.Join(result.Warnings, "\n"), `container "manager" has its own CURL_CA_BUNDLE`) {
		t.Errorf("warnings: %q", result.Warnings)
	}
}

func TestAPlaceholderIsLeftToTheInjector(t *testing.T) {
	b := gearsBundle(t)
	b.Objects = append(b.Objects, bundle.Object{Kind: "ConfigMap", Name: "wants-ca", JSON: []byte(`{"apiVersion":"v1","kind":"ConfigMap",
		"metadata":{"labels":{"config.openshift.io/inject-trusted-cabundle":"true"}},"data":{"ca-bundle.crt":"","mine":"kept"}}`)})
	objects := rendered(t, b, Options{}).Objects
	configMap := objects[slices.IndexFunc(objects, func(o *unstructured.Unstructured) bool { return o.GetName() == "wants-ca" })]
	if got := fmt.Sprint(configMap.Object["data"]); got != "map[mine:kept]" {
		t.Errorf("got %s", got)
	}
}
