package applier

import (
	"strings"
	"testing"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

func TestChangedKeysAreNamedWithoutTheirValues(t *testing.T) {
	inline := func(text string) Config { return Config{Inline: []byte(text)} }
	env := func(items string) Config { return inline(`{"deploymentConfig":{"env":[` + items + `]}}`) }
	const a, b = `{"name":"A","value":"1"}`, `{"name":"B","value":"1"}`
	for _, test := range []struct {
		from, to Config
		want     string
	}{
		{env(a), env(a), ""},
		{Config{}, Config{CollisionProtection: v1.CollisionProtectionPrevent}, ""},
		{Config{}, Config{CollisionProtection: v1.CollisionProtectionNone, UserRoles: true}, "collisionProtection userRoles"},
		{env(a + "," + b), env(`{"name":"A","value":"secret"},` + b), "deploymentConfig.env[A]"},
		{env(a), env(b), "deploymentConfig.env[A] deploymentConfig.env[B]"},
		{env(a + "," + b), env(b + "," + a), "deploymentConfig.env"},
		{Config{}, inline(`{"deploymentConfig":{"nodeSelector":{},"tolerations":[{"key":"a"}]}}`), "deploymentConfig.nodeSelector deploymentConfig.tolerations"},
		{inline(`{"patches":[{"patch":"a"}]}`), inline(`{"patches":[{"patch":"b"}],"watchNamespace":"apps"}`), "patches watchNamespace"},
		{inline(`{"values":{"app":{"log":{"level":"a"},"size":1}}}`), inline(`{"values":{"app":{"log":{"level":"b"},"size":1}}}`), "values.app.log.level"},
		{inline(`{"values":{"size":1}}`), inline(`{"values":{"size":1,"user":null}}`), "values.user"},
	} {
		if got := strings.Join(changedKeys(test.from, test.to), " "); got != test.want {
			t.Errorf("%s to %s: got %q, want %q", test.from.Inline, test.to.Inline, got, test.want)
		}
	}
}
