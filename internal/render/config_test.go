package render

import (
	"bytes"
	"errors"
	"strings"
	"testing"
)

// canonicalForms are part of every revision key. If this test fails, an upgrade
// of Revisor would give running extensions new revisions: fix the code, not the table.
var canonicalForms = map[string][]string{
	``: {
		``, `{}`, `null`, "# nothing\n---\n", `{"watchNamespace": null, "deploymentConfig": {}}`, `watchNamespace: ""`,
		`deploymentConfig: {env: [], annotations: {a: null}, resources: null, nodeSelector: null, affinity: ~}`,
	},
	`{"olmv0":{"operatorCondition":true,"permissions":true}}`: {`olmv0: {permissions: true, operatorCondition: yes}`},
	`{"olmv0":{"operatorCondition":false}}`:                   {`olmv0: {permissions: false, operatorCondition: false}`},
	`{"watchNamespace":"a,b"}`:                                {`watchNamespace: b, a,b`},
	`{"deploymentConfig":{"affinity":{},"nodeSelector":{},"resources":{}}}`: {
		`deploymentConfig: {resources: {}, nodeSelector: {}, affinity: {}}`,
		`deploymentConfig: {resources: {limits: {}}, nodeSelector: {a: null}, affinity: {podAffinity: null}}`,
	},
	`{"deploymentConfig":{"resources":{"limits":{"cpu":"1","memory":"1Gi"},"requests":{"cpu":"500m","memory":"128M","x":"0"}}},"watchNamespace":"123"}`: {
		`{watchNamespace: 123, deploymentConfig: {resources: {limits: {cpu: 1000m, memory: 1024Mi}, requests: {cpu: 0.5, memory: 125000Ki, x: 0Gi}}}}`,
		`{"deploymentConfig": {"resources": {"requests": {"x": 0, "memory": 128e6, "cpu": "500m"}, "limits": {"memory": 1073741824, "cpu": 1}}}, "watchNamespace": "123"}`,
	},
	`{"deploymentConfig":{"env":[{"name":"B","value":"8080"},{"name":"A"},{"name":"C","valueFrom":{"resourceFieldRef":{"resource":"limits.cpu"}}}]}}`: {
		`deploymentConfig: {env: [{value: 8080, name: B}, {name: A, value: ""}, {name: C, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 0}}}]}`,
	},
	`{"deploymentConfig":{"affinity":{"podAffinity":{},"podAntiAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":[{"labelSelector":{},"topologyKey":"zone"}]}},` +
		`"annotations":{"a":"\u003c\u0026","b":""},"envFrom":[{"secretRef":{"name":"s","optional":false}}],"selector":{"matchLabels":{"a":"b"}},` +
		`"tolerations":[{"key":"k","tolerationSeconds":0}],"volumeMounts":[{"mountPath":"/v","name":"v"}],` +
		`"volumes":[{"emptyDir":{},"name":"v"},{"ephemeral":{"volumeClaimTemplate":{}},"name":"e"},{"name":"s","secret":{"defaultMode":288}}]}}`: {`
deploymentConfig:
  volumes:
    - {name: v, emptyDir: {}}
    - {name: e, ephemeral: {volumeClaimTemplate: {metadata: {}, spec: {resources: {}}}}}
    - {name: s, secret: {defaultMode: 0440}}
  volumeMounts: [{name: v, mountPath: /v, readOnly: false}]
  tolerations: [{key: k, tolerationSeconds: 0}]
  selector: {matchLabels: {a: b}}
  envFrom: [{secretRef: {name: s, optional: false}}]
  annotations: {b: "", a: "<&"}
  affinity:
    podAffinity: {}
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {}}]
`},
}

func TestCanonicalFormNeverChanges(t *testing.T) {
	for want, spellings := range canonicalForms {
		for _, spelling := range append(spellings, want) {
			if got := configOf(t, spelling).Canonical(); string(got) != want || want == "" && got != nil {
				t.Errorf("%s\n got  %s\n want %s", spelling, got, want)
			}
		}
	}
}

var badConfigs = map[string]string{
	"deploymentConfig:\n  nodeSelectors: {}":                            `c.yaml:2: deploymentConfig.nodeSelectors: unknown field; did you mean "nodeSelector"?`,
	"watchnamespace: a":                                                 `c.yaml:1: watchnamespace: unknown field; did you mean "watchNamespace"?`,
	"deploymentConfig: {volumes: [{name: a, emptyDir: {readOnly: 1}}]}": `c.yaml:1: deploymentConfig.volumes[0].emptyDir.readOnly: unknown field; did you mean "medium"?`,
	"env: []":                              `c.yaml:1: env: unknown field; did you mean to put it under "deploymentConfig"?`,
	"watchNamespace: a\nwatchNamespace: b": `c.yaml:2: key "watchNamespace" is given twice, first on line 1`,
	"watchNamespace: a\n---\n{}":           "c.yaml:3: a second document starts here; give only one",
	"watchNamespace: a,B":                  `c.yaml:1: watchNamespace: "B" is not a namespace name; use at most 63 lower-case letters, digits and '-'`,
	"[a]":                                  "c.yaml:1: must be a mapping of keys to values, not a list",
	"kind: ClusterExtension\nspec: {}":     "c.yaml:1: this is a whole manifest; give only the content of spec.config.inline",
	"deploymentConfig:\n  env:\n  - value: x\n  - {name: A}\n  - {name: A}": "c.yaml:3: deploymentConfig.env[0].name: required\n" +
		"c.yaml:5: deploymentConfig.env[2].name: A is given twice; remove one",
	"deploymentConfig: {resources: {limits: {memory: 1GB}}}": "c.yaml:1: deploymentConfig.resources.limits.memory: must be a quantity, such as 500m or 1Gi",
}

func TestConfigErrors(t *testing.T) {
	for text, want := range badConfigs {
		_, err := ParseConfig([]byte(text))
		if invalid, ok := errors.AsType[*ConfigError](err); !ok {
			t.Errorf("%q: got %v", text, err)
		} else if got := invalid.In("c.yaml"); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	_, err := ParseConfig([]byte(`{"deploymentConfig":{"nodeSelectors":{}}}`))
	if want := `spec.config.inline.deploymentConfig.nodeSelectors: unknown field; did you mean "nodeSelector"?`; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	if _, err := ParseConfig(make([]byte, MaxConfigBytes+1)); err == nil || !strings.Contains(err.Error(), "2 MiB") {
		t.Errorf("got %v, want the limit", err)
	}
}

func FuzzParseConfig(f *testing.F) {
	for _, spellings := range canonicalForms {
		for _, spelling := range spellings {
			f.Add([]byte(spelling))
		}
	}
	for text := range badConfigs {
		f.Add([]byte(text))
	}
	f.Add([]byte("deploymentConfig: {resources: {limits: {a: 1e30, b: '9Ei', c: 1e-12, d: -1.5Ki, e: 1000E}}, env: [null]}"))
	f.Add([]byte("deploymentConfig: {resources: {limits: {a: 1e30, b: '9Ei', c: 1e-12, d: -1.5Ki, e: 1000E}}}"))
	b := gearsBundle(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		config, err := ParseConfig(data)
		if err == nil {
			if again := configOf(t, string(config.Canonical())).Canonical(); !bytes.Equal(again, config.Canonical()) {
				t.Fatalf("%s is read back as %s", config.Canonical(), again)
			}
			_, err = Render(b, Options{Namespace: "ops", Config: config})
		}
		if _, ok := errors.AsType[*ConfigError](err); err != nil && !ok {
			t.Fatalf("not a ConfigError: %v", err)
		}
	})
}
