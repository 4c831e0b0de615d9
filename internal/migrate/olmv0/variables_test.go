package olmv0

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"github.com/revisor-k8s/revisor/internal/migrate/move"
)

func TestNoSecretEntersTheExtension(t *testing.T) {
	const blocks = "blocks"
	// edit is of the CSV's container, and want is the Secret's data.
	for name, test := range map[string]struct{ config, edit, want string }{
		"no secret":         {`{env: [{name: LEVEL, value: debug}]}`, "{}", "map[]"},
		"a token":           {`{env: [{name: TOKEN, value: hunter2}]}`, "{}", "map[TOKEN:hunter2]"},
		"a proxy's login":   {`{env: [{name: http_proxy, value: "me:hunter2@p"}]}`, "{}", "map[http_proxy:me:hunter2@p]"},
		"an escaped dollar": {`{env: [{name: TOKEN, value: hunter2$$(a)}]}`, "{}", "map[TOKEN:hunter2$(a)]"},
		"only a reference":  {`{env: [{name: TOKEN, value: $(OTHER)}]}`, "{}", "map[]"},
		"also a reference":  {`{env: [{name: DB, value: "db://me:hunter2@$(HOST)"}]}`, "{}", blocks},
		"an odd name":       {`{env: [{name: "my token", value: hunter2}]}`, "{}", "map[my_token:hunter2]"},
		"an annotation":     {`{annotations: {example.com/token: hunter2}}`, "{}", blocks},
		"one in the CSV":    {"{}", `{env: [{name: TOKEN, value: hunter2}]}`, "map[TOKEN:hunter2]"},
		"an argument there": {"{}", `{args: [--token=hunter2]}`, blocks},
	} {
		f := widgetFacts(t)
		f.subscription.Spec.Config = parse[*v1alpha1.SubscriptionConfig](t, test.config)
		edit := parse[corev1.Container](t, test.edit)
		container := &f.csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Spec.Template.Spec.Containers[0]
		container.Env, container.Args = append(container.Env, edit.Env...), append(container.Args, edit.Args...)

		extension, _, err := extensionFor(f, &move.Notes{})
		got := fmt.Sprintf("%s", f.variables.data())
		if found, _ := errors.AsType[move.Obstacle](err); found.Code == codeSecret {
			got = blocks
		} else if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		manifest, _ := json.Marshal(extension)
		shown := fmt.Sprint(string(manifest), err)
		refers := strings.Contains(shown, "widgets-env")
		if got != test.want || strings.Contains(shown, "hunter2") || refers != strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %s and %s, want %s", name, got, shown, test.want)
		}
	}
}
