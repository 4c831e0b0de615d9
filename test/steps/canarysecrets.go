package steps

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/test/forwardproxy"
)

// A secret is short, so that output which cuts long values still shows it whole.
var (
	secretPattern = regexp.MustCompile(`hush\d+x\d+z`)
	base64Run     = regexp.MustCompile(`[A-Za-z0-9+/]{12,}`)
)

// plantedSecret says where a secret was put. owner is nil for one of the controller's own.
type plantedSecret struct {
	place string
	owner *canaryExtension
}

func (s *canarySoak) newSecret(owner *canaryExtension, place string, number, serial int) string {
	value := fmt.Sprintf("hush%dx%dz", number, serial)
	s.secrets.Store(value, plantedSecret{place, owner})
	s.count(secretsPlanted, place, true)
	return value
}

func (x *canaryExtension) newSecret(place string) string {
	x.secrets++
	return x.soak.newSecret(x, place, x.number, x.secrets)
}

// shownSecrets returns each secret that text holds, plainly or in base64, with the text around it.
func shownSecrets(text string) map[string]string {
	const margin = 100
	shown := map[string]string{}
	around := func(at []int) string { return text[max(0, at[0]-margin):min(len(text), at[1]+margin)] }
	for _, at := range base64Run.FindAllStringIndex(text, -1) {
		decoded, _ := base64.RawStdEncoding.DecodeString(text[at[0]:at[1]]) // What comes before an error is enough.
		for _, secret := range secretPattern.FindAllString(string(decoded), -1) {
			shown[secret] = around(at)
		}
	}
	for _, at := range secretPattern.FindAllStringIndex(text, -1) {
		shown[text[at[0]:at[1]]] = around(at)
	}
	return shown
}

// search reports each secret in a text that a viewer or a CI log can see.
func (s *canarySoak) search(where, text string) {
	for value, context := range shownSecrets(text) {
		if planted, known := s.secrets.Load(value); known {
			secret, _ := planted.(plantedSecret)
			s.fail(secret.owner, fmt.Sprintf("%s shows the secret in %s", where, secret.place),
				fmt.Sprintf("%s is in %q", value, context))
		}
	}
}

// secretConfig is a config with a secret in it. Each has only one, since the first that Revisor recognises in an object
// may hide the whole object.
type secretConfig struct {
	place string
	// inline has a %s for the secret.
	inline string
	// encoded is true if the secret goes in as base64.
	encoded bool
}

// noProxy keeps the proxy's password out of the Deployment, for the same reason.
const noProxy = `{"name": "HTTPS_PROXY", "value": ""}`

func variableConfig(name, value string) secretConfig {
	return secretConfig{place: "the variable " + name, inline: fmt.Sprintf(
		`{"deploymentConfig": {"env": [%s, {"name": %q, "value": %q}]}}`, noProxy, name, value)}
}

func patchConfig(place, target, patch string) secretConfig {
	return secretConfig{place: place, inline: fmt.Sprintf(
		`{"deploymentConfig": {"env": [%s]}, "patches": [{"target": %s, "patch": %q}]}`, noProxy, target, patch)}
}

func (c secretConfig) inBase64() secretConfig {
	c.encoded = true
	return c
}

const (
	secretTarget     = `{"kind": "Secret", "name": "` + patchedSecret + `"}`
	deploymentTarget = `{"kind": "Deployment"}`
	containerPath    = "/spec/template/spec/containers/0"
)

var goodConfigs = []secretConfig{
	patchConfig("a patch of stringData", secretTarget, "stringData: {login: %s}"),
	variableConfig("DB_PASSWORD_PROD", "%s"),
	patchConfig("a JSON patch of a variable", deploymentTarget,
		"- {op: add, path: "+containerPath+"/env/-, value: {name: API_TOKEN, value: %s}}"),
	variableConfig("SECRET_KEY_BASE", "%s"),
	patchConfig("a JSON patch of data", secretTarget, "- {op: add, path: /data, value: {login: %s}}").inBase64(),
	variableConfig("DATABASE_URL", "postgres://app:%s@db.example.com/app"),
	patchConfig("an image", deploymentTarget,
		"- {op: replace, path: "+containerPath+"/image, value: 'robot:%s@registry.example.com/operator:1'}"),
	patchConfig("a merge patch of a variable", deploymentTarget,
		"spec: {template: {spec: {containers: [{name: manager, env: [{name: API_TOKEN, value: %s}]}]}}}"),
	patchConfig("an argument", deploymentTarget,
		"- {op: add, path: "+containerPath+"/args, value: ['--password=%s']}"),
	// This one also leaves the cluster's proxy password in the Deployment.
	{place: "an extension's own proxy", inline: `{"deploymentConfig": {"env": ` +
		`[{"name": "HTTP_PROXY", "value": "http://team:%s@proxy.example.com:3128"}]}}`},
}

// badConfigs are refused, with a message that might quote them.
var badConfigs = []secretConfig{
	patchConfig("data that is not base64", secretTarget, "data: {login: '%s!'}"),
	patchConfig("a patch with a wrong path", deploymentTarget,
		"- {op: add, path: /spec/nowhere/env/-, value: {name: API_TOKEN, value: %s}}"),
	patchConfig("a patch that is not YAML", secretTarget, "stringData: {password: %s"),
	patchConfig("a variable with two sources", deploymentTarget, "- {op: add, path: "+containerPath+
		"/env/-, value: {name: API_TOKEN, value: %s, valueFrom: {fieldRef: {fieldPath: metadata.name}}}}"),
}

func (x *canaryExtension) fillIn(config secretConfig) json.RawMessage {
	secret := x.newSecret(config.place)
	if config.encoded {
		secret = base64.StdEncoding.EncodeToString([]byte(secret))
	}
	return fmt.Appendf(nil, config.inline, secret)
}

const controllerSecrets = `
apiVersion: v1
kind: Secret
metadata: {name: proxy-login, namespace: %[1]s}
stringData: {username: ops, password: %[2]s}
---
apiVersion: v1
kind: Secret
metadata: {name: pull, namespace: %[1]s}
type: kubernetes.io/dockerconfigjson
stringData: {.dockerconfigjson: '{"auths": {"%[3]s": {"username": "robot", "password": "%[4]s"}}}'}
---
apiVersion: %[5]s
kind: ClusterProxy
metadata: {name: cluster}
spec: {httpsProxy: %[6]q, credentialsSecretRef: {name: proxy-login}}`

// startWithSecrets starts a controller that has a secret in each of its own settings.
func (s *canarySoak) startWithSecrets() error {
	proxy, err := forwardproxy.Start()
	if err != nil {
		return err
	}
	s.cleanUp(func() error {
		proxy.Close()
		return nil
	})
	login, pull := s.newSecret(nil, "the ClusterProxy's login", 0, 1), s.newSecret(nil, "the pull secret", 0, 2)
	if err := s.apply(fmt.Sprintf(controllerSecrets,
		systemNamespace, login, s.registry.Address, pull, revisorv1.GroupVersion, proxy.URL())); err != nil {
		return err
	}
	password := s.newSecret(nil, "the controller's proxy", 0, 3)
	environment := fmt.Sprintf("HTTPS_PROXY=http://ops:%s@%s", password, proxy.Address())
	if err := s.startController(environment, "--global-pull-secret="+systemNamespace+"/pull"); err != nil {
		return err
	}
	return s.clusterProxyReports(revisorv1.TypeAvailable, "True", "", "")
}

// watch searches every state of the objects that a viewer may read, and every Event: polling would miss a message that
// is soon replaced. It fills s.watched, and returns the function that ends the watches.
func (s *canarySoak) watch() (stop func(), err error) {
	// The Events of cluster-scoped objects are in the default namespace.
	namespaces := map[string]cache.Config{metav1.NamespaceDefault: {}, systemNamespace: {}}
	s.watched, err = cache.New(s.site.config, cache.Options{Scheme: scheme(), DefaultNamespaces: namespaces})
	if err != nil {
		return nil, err
	}
	for kind, object := range map[string]client.Object{
		"an extension": &revisorv1.ClusterExtension{}, "a revision": &revisorv1.ClusterExtensionRevision{},
		"a catalog": &revisorv1.ClusterCatalog{}, "the ClusterProxy": &revisorv1.ClusterProxy{},
		"an Event": &corev1.Event{}, "a ConfigMap of Revisor's": &corev1.ConfigMap{},
	} {
		see := func(shown any) {
			if extension, is := shown.(*revisorv1.ClusterExtension); is {
				shown = []any{extension.ObjectMeta, extension.Status} // The user wrote the spec.
			}
			text, _ := json.Marshal(shown) // It came from the API server.
			s.count(textsSearched, kind, true)
			s.search(kind, string(text))
		}
		informer, err := s.watched.GetInformer(s.ctx, object)
		if err != nil {
			return nil, err
		}
		handler := toolscache.ResourceEventHandlerFuncs{AddFunc: see, UpdateFunc: func(_, next any) { see(next) }}
		if _, err := informer.AddEventHandler(handler); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithCancel(s.ctx)
	var running sync.WaitGroup
	running.Go(func() { _ = s.watched.Start(ctx) }) // It fails only if it has been started before.
	return func() {
		cancel()
		running.Wait()
	}, nil
}

func (s *canarySoak) searchMetrics() error {
	page, err := httpGet(s.ctx, s.controller.metricsURL)
	s.count(textsSearched, "the metrics page", err == nil)
	s.search("the metrics page", page)
	return err
}

// report is a command that only reads. EXT stands for the extension.
type report struct {
	line string
	// formats are the values of -o, of which "" is none.
	formats []string
	// changeCode is the highest exit code that is no error.
	changeCode int
}

var (
	dataFormats = []string{"", "json", "yaml"}
	planReport  = report{"plan -f EXT.json --full", dataFormats, 1}
	reports     = []report{
		{"diff EXT --full", dataFormats, 1},
		{"status EXT", dataFormats, 0},
		{"diff EXT", []string{""}, 1},
		{"history EXT", slices.Concat(dataFormats, []string{"wide"}), 0},
		{"rollback EXT --dry-run", dataFormats, 0},
		{"list", slices.Concat(dataFormats, []string{"wide"}), 0},
		{"uninstall EXT --dry-run", dataFormats, 0},
	}
)

// viewer is the file with the kubeconfig of a user who has the ClusterRole revisor-viewer.
const viewer = "viewer"

// read runs a report in any format, as the administrator or as the viewer.
func (x *canaryExtension) read(r report) error {
	line := r.line
	if format := pick(x.random, r.formats); format != "" {
		line += " -o " + format
	}
	if x.random.IntN(3) == 0 {
		line += " --kubeconfig " + viewer
	}
	_, err := x.command(line, r.changeCode)
	return err
}

// command runs revisor, searches its output, and reports whether its exit code is at most highestCode.
func (x *canaryExtension) command(line string, highestCode int) (passed bool, err error) {
	err = x.try("revisor "+strings.ReplaceAll(line, "EXT", x.name), "")
	name, _, _ := strings.Cut(line, " ")
	isBlocked := x.result.code == 3 && (name == "plan" || name == "diff")
	passed = err == nil && (x.result.code >= 0 && x.result.code <= highestCode || isBlocked)
	x.soak.count(commandsRun, name, passed)
	x.tell("    `%s` exits with %d", x.result.line, x.result.code)
	x.soak.search("the output of "+name, x.result.output)
	return passed, cmp.Or(err, containsNone("its output", x.result.output, `"panic: " or "unknown flag"`))
}
