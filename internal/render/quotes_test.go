package render

import (
	"strings"
	"testing"
)

func TestTextMustBeQuotedIfKubectlWouldRetypeIt(t *testing.T) {
	env := func(value string) string { return "deploymentConfig: {env: [{name: A, value: " + value + "}]}" }
	const value = "deploymentConfig.env[0].value: must be text"
	for config, want := range map[string]string{
		env("1.20"): value, env("0027"): value, env("off"): value,
		env("true"): value, env("1e3"): value, env("0x1F"): value,
		`{"deploymentConfig": {"env": [{"name": "A", "value": 1.2}]}}`:   value,
		`{"deploymentConfig": {"env": [{"name": "A", "value": false}]}}`: value,
		"deploymentConfig: {env: [{name: ON}]}":                          "env[0].name: must be text",
		"deploymentConfig: {nodeSelector: {gpu: yes}}":                   "nodeSelector.gpu: must be text",
		"deploymentConfig: {annotations: {version: 1.10}}":               "annotations.version: must be text",
		"deploymentConfig: {tolerations: [{key: a, value: no}]}":         "tolerations[0].value: must be text",
		"watchNamespace: 0123":                                           "watchNamespace: must be text",

		env(`"1.20"`): "", env("'off'"): "", env("!!str 0027"): "", env("1.2.3"): "", env("debug"): "", env("null"): "",
		`{"deploymentConfig": {"env": [{"name": "A", "value": "off"}]}}`:      "",
		"deploymentConfig: {resources: {limits: {cpu: 1}}}":                   "",
		"deploymentConfig: {tolerations: [{key: a, tolerationSeconds: 300}]}": "",
		"": "",
	} {
		err := CheckQuotes([]byte(config))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", config, err, want)
		}
	}
}
