package secret

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestVariables(t *testing.T) {
	for want, variables := range map[bool][]string{
		true: {
			"PASSWORD=x", "DB_PASSWORD_PROD=x", "SECRET_KEY_BASE=x", "PGPASSWORD=x", "DB_PASS=1234", "MYSQL_PWD=x",
			"apiToken=x", "GITHUBTOKEN2=x", "API_KEY=x", "APIKEY_EU=x", "KEY=x", "LICENSE_KEY_V2=x", "BASIC_AUTH=x",
			"AWS_SECRET_ACCESS_KEY=/Ab3/xY+z", "VAULT_SECRET_ID=x", "GOOGLE_CREDENTIALS={}", "Authorization=Basic eA==",
			`PULL_SECRET={"auths":{}}`, "TOKEN_FILE=hunter2", "TOKEN_TTL=hunter2", "IMAGE_REGISTRY_PASSWORD=a/b:c",
			"HTTPS_PROXY=http://me:pw@proxy:3128", "http_proxy=me:p w/5@x@proxy", "HTTP_PROXY=http://me:12/3@proxy",
			"DB=postgres://me:pw@db/x", "DB=me:pw@tcp(db:3306)/x", "DB=me:pw@db", "DB=host=db password=pw",
			"CACHE=redis://:pw@cache", "REPO=https://t0ken@example.com/x",
			"TOKEN_URL=https://example.com/?access_token=x",
			"RELATED_IMAGE_X=me:pw@registry.example.com/x@sha256:0a", "JAVA_OPTS=-Xmx1g -Ddb.password=x",
			`CONFIG={"db":{"password":"x"}}`, "PEM=-----BEGIN EC PRIVATE KEY-----\nx",
			"HOOK=https://hooks.slack.com/services/T0/B0/x",
		},
		false: {
			"PASSWORD=", "LOG_LEVEL=debug", "SECRET_NAME=db", "TLS_SECRET=serving-cert", "IMAGE_PULL_SECRETS=a,b",
			"TOKEN_FILE=/var/run/Token", "TLS_KEY=/etc/tls/tls.key", "TOKEN_TTL=1h30m", "USE_TOKEN=true",
			"PASSWORD=$(OTHER)", "KEYCLOAK_HOST=sso", "BYPASS=all", "TOPOLOGY_KEY=zone", "PUBLIC_KEY=x",
			"AUTH_MODE=oidc",
			"TOKEN_URL=https://example.com/token", "HTTPS_PROXY=http://proxy:3128", "OWNER=ann@example.com",
			"RELATED_IMAGE_EXTERNAL_SECRETS=registry:5000/x:1@sha256:0a", "IMAGE=x:1@sha256:0a",
			"KUBE_RBAC_PROXY=registry:5000/x:1@sha256:0a", "REPO=ssh://git@example.com/x", "REPO=git@example.com:a/b",
			"PAGE=https://example.com:8443/@ann", "SELECTOR=app=x,key=y",
		},
	} {
		for _, variable := range variables {
			if name, value, _ := strings.Cut(variable, "="); InVariable(name, value) != want {
				t.Errorf("%s: got %t", variable, !want)
			}
		}
	}
}

func parse(t *testing.T, document string) (content any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(document), &content); err != nil {
		t.Fatalf("%s: %v", document, err)
	}
	return content
}

func patch(target, text string) string {
	quoted, _ := json.Marshal(text) //nolint:errchkjson // A string always encodes.
	return "patches: [{" + target + " patch: " + string(quoted) + "}]"
}

func TestObjectsLoseTheirSecretsAndKeepTheRest(t *testing.T) {
	const secret, deployment = "target: {kind: Secret},", "target: {kind: Deployment},"
	for _, test := range []struct{ object, kept string }{
		{"{kind: Secret, data: {a: hunter2}, type: Opaque}", "Opaque"},
		{"{items: [{kind: Secret, stringData: {a: hunter2}}]}", `"a":"***"`},
		{"env: [{name: DB_PASSWORD_PROD, value: hunter2}]", "DB_PASSWORD_PROD"},
		{"image: me:hunter2@registry.example.com/x:1", "me:***@registry.example.com/x:1"},
		{"image: me:hunter2@registry.example.com/x@sha256:0a", "me:***@registry.example.com/x@sha256:0a"},
		{"url: https://me:a/hunter2@x@example.com/@ann", "https://me:***@example.com/@ann"},
		{"url: https://example.com/?token=hunter2&page=2", "page=2"},
		{"args: [--token=hunter2, --v=2]", `"--token=***","--v=2"`},
		{`args: ["--password=a hunter2&'"]`, `"--password=***"`},
		{"args: [--token, hunter2, serve]", `"--token","***","serve"`},
		{"command: [sh, -c, 'run --api-key hunter2 --fast']", "--api-key *** --fast"},
		{`command: [sh, -c, 'curl -H "Authorization: Bearer hunter2" x']`, "curl"},
		{"annotations: {example.com/api-token: hunter2}", "api-token"},
		{"spec: {password: {value: hunter2}, apiKeys: [hunter2]}", "apiKeys"},
		{`data: {app.ini: "[db]\nuser = me\npassword = a hunter2\n"}`, "user = me"},
		{`data: {app.yaml: "db:\n  user: me\n  password: |\n    hunter2\n"}`, "user: me"},
		{"openAPIV3Schema: {properties: {password: {default: hunter2, type: string}}}", `"type":"string"`},
		{`annotations: {last-applied-configuration: '{"kind":"Secret","data":{"a":"hunter2"}}'}`, "Secret"},
		{patch(secret, "data: {a: hunter2}"), "data"},
		{patch("", "{kind: Secret, metadata: {name: s}, data: {a: hunter2}}"), "metadata"},
		{patch("target: {name: s},", "{kind: Any, data: {a: hunter2}}"), "Any"},
		{patch("target: {kind: 'Sec.*'},", "data:\n  a: >\n    hunter2"), "data"},
		{patch(secret, "[{op: add, path: /data/a, value: hunter2}]"), "/data/a"},
		{patch(secret, "- {op: add, path: /stringData, value: {a: hunter2}}"), "/stringData"},
		{patch(secret, "data: {a: hunter2"), `"patch":"***"`},
		{patch(deployment, "spec: {containers: [{env: [{value: hunter2, name: TOKEN}]}]}"), "TOKEN"},
		{patch(deployment, "[{op: add, path: /spec/env/-, value: {name: TOKEN, value: hunter2}}]"), "TOKEN"},
		{patch(deployment, "{a: &p hunter2, b: kept, env: [{name: TOKEN, value: *p}]}"), "kept"},
		{patch(deployment, "env:\n- name: TOKEN\n  value: &p hunter2\nargs: [kept, *p]"), "kept"},
		{patch(deployment, "{a: &m {b: hunter2}, credentials: *m}"), "credentials"},
		{patch(deployment, "{a: {&p hunter2: kept}, password: *p}"), "kept"},
		{patch(deployment, "{a: &v {value: hunter2}, env: [{<<: *v, name: TOKEN}]}"), "TOKEN"},
		{patch(deployment, "env: [&v {name: A, value: kept}, {name: TOKEN, value: hunter2, <<: *v}]"), "kept"},
		{patch(deployment, "env: [&v {name: A, value: hunter2}, {name: TOKEN, <<: *v}]"), "TOKEN"},
		{patch(deployment, "[{op: add, path: /a, value: &p hunter2}, {op: add, path: /token, value: *p}]"), "/token"},
		{patch(secret, "{metadata: {labels: {a: &p hunter2}}, stringData: {b: *p}}"), "labels"},
		{`data: {app.yaml: "a: &p hunter2\npassword: *p\nuser: me"}`, "user: me"},
		{patch(deployment, "[{op: replace, path: /spec/env/0/value, value: hunter2}]"), "/spec/env/0/value"},
		{patch(deployment, "[{op: add, path: /args/-, value: --token}, {op: add, path: /args/-, value: hunter2}]"),
			"--token"},
		{patch(deployment, "[{op: add, path: /metadata/annotations/a.b~1token, value: hunter2}]"), "annotations"},
	} {
		content := parse(t, test.object)
		masked := Masked(content)
		shown, err := json.Marshal(masked)
		if err != nil || strings.Contains(string(shown), "hunter2") || !strings.Contains(string(shown), test.kept) {
			t.Errorf("%s: got %s, %v; want it to keep %s", test.object, shown, err, test.kept)
		}
		if !In(content) || !strings.Contains(strings.Join(Values(content), " "), "hunter2") {
			t.Errorf("%s: found only %q", test.object, Values(content))
		}
		if !reflect.DeepEqual(content, parse(t, test.object)) {
			t.Errorf("%s: it was changed", test.object)
		}
	}
}

func TestWhatOnlyNamesASecretIsNone(t *testing.T) {
	for _, object := range []string{
		"volumes: [{name: token, secret: {secretName: db, items: [{key: password, path: password}]}}]",
		"env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: db, key: token}}}]",
		"{imagePullSecrets: [{name: pull}], automountServiceAccountToken: false}",
		"{topologyKey: kubernetes.io/hostname, matchLabelKeys: [app], tolerations: [{key: a, value: b}]}",
		"sources: [{serviceAccountToken: {path: token, expirationSeconds: 3600}}]",
		"rules: [{resources: [secrets, tokenreviews], verbs: [get]}]",
		"subjects: [{kind: User, name: 'oidc:ann@example.com'}]",
		"args: [--tls-private-key-file=/etc/tls/tls.key, --use-token, --secret-name, db]",
		"annotations: {external-secrets.io/component: webhook, cert-manager.io/inject-ca-from-secret: ops/ca}",
		"{kind: ConfigMap, data: {level: debug}}",
		"{caBundle: LS0tKey==, authToken: Disabled}",
		"{kind: Secret, data: {filledInLater: ''}}",
		"openAPIV3Schema: {properties: {password: {type: string, description: 'password: as in a://b:c@d'}}}",
		patch("target: {kind: ConfigMap},", "data: {level: debug}"),
		patch("target: {kind: Deployment},", "[{op: add, path: /spec/args/-, value: --v=2}]"),
	} {
		if content := parse(t, object); In(content) {
			t.Errorf("%s: got %v", object, Masked(content))
		}
	}
}

func TestRedact(t *testing.T) {
	known := Values(parse(t, `{kind: Secret, data: {a: aHVudGVyMg==}, stringData: {b: "x\"y\nhunter3", c: abc}}`))
	for message, want := range map[string]string{
		`Get "https://me:pw@example.com/v2/": EOF`:       `Get "https://***@example.com/v2/": EOF`,
		"could not parse me:pw@registry.example.com/x":   "could not parse ***@registry.example.com/x",
		`denied: hunter2, aHVudGVyMg==, "x\"y\nhunter3"`: `denied: ***, ***, "***"`,
		`Invalid value: "abc": abcd`:                     `Invalid value: "***": abcd`,
		`Invalid value: ["--token=pw","--v=2"]`:          `Invalid value: ["--token=***","--v=2"]`,
		`{"name":"API_KEY","value":"p\"w"},{"a":"b"}`:    `{"name":"API_KEY","value":"***"},{"a":"b"}`,
		`core.EnvVar{Name:"TOKEN", Value:"pw"}`:          `core.EnvVar{Name:"TOKEN", Value:"***"}`,
		`err="bad {\"password\":\"pw\"}" name="x"`:       `err="bad {\"password\":\"***\"}" name="x"`,
		`err="bad \"--token=pw\"" name="x"`:              `err="bad \"--token=***\"" name="x"`,

		`bad "Server=x;Password=a b": no`:    `bad "Server=x;Password=***": no`,
		`Get "https://h/c?sv=1&sig=b": no`:   `Get "https://h/c?sv=1&sig=***": no`,
		`parse "postgres://u:a\"pw@h/x": no`: `parse "postgres://u:***@h/x": no`,

		"yaml: unknown anchor 'pw' referenced":              "yaml: unknown anchor '***' referenced",
		`Object 'Kind' is missing in '{"data":{"a":"pw"}}'`: "Object 'Kind' is missing in '***'",

		"--from-file=password=./password TOKEN=$(OTHER)":     "",
		"env[HTTPS_PROXY].value: http://me:***@proxy:3128":   "",
		"Secret operators/token: forbidden":                  "",
		`secrets "token" not found; pass --token or --key`:   "",
		`User "oidc:ann@example.com" cannot get secrets`:     "",
		"pulling 127.0.0.1:5000/widgets:1.0.0@sha256:0a: no": "",
		`{"key":"zone","secretName":"db","secret":{"a":1}}`:  "",
	} {
		if want == "" {
			want = message
		}
		if got := Redact(message, known...); got != want || Redact(got, known...) != got {
			t.Errorf("%s: got %s, then %s", message, got, Redact(got, known...))
		}
	}
}

func TestRedactJSON(t *testing.T) {
	got := string(RedactJSON([]byte(`{"z":1,"a":["bad \"--token=pw\"","\u003c: x"]}`)))
	if want := `{"z":1,"a":["bad \"--token=***\"","\u003c: x"]}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzAnyTextCanBeMasked(f *testing.F) {
	for _, seed := range []string{"a://b:c@d/e@f", `token="`, "--token ", "- {op: add, path: '', value: b}", "://@"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		Masked(map[string]any{"patch": text, "proxy": text})
		if got := Redact(text+" hunter2", "hunter2"); strings.Contains(got, "hunter2") {
			t.Errorf("got %q", got)
		}
	})
}
