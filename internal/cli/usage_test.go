package cli

import (
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/revisor-k8s/revisor/internal/deploy"
)

// parse runs a command line up to the point where the command would begin its work.
func parse(line string) error {
	root := newRootCommand("revisor")
	for _, cmd := range root.Commands() {
		if cmd.Name() != "manifests" {
			cmd.RunE = func(*cobra.Command, []string) error { return nil }
		}
	}
	root.SetOut(io.Discard)
	root.SetArgs(strings.Split(line, " "))
	return root.Execute()
}

func TestAnEmptyFlagIsRefused(t *testing.T) {
	for line, flag := range map[string]string{
		"render a --signature-policy ":                    "signature-policy",
		"install a --signature-policy=":                   "signature-policy",
		"render a --registries-conf=a --registries-conf=": "registries-conf",
		"render a --trusted-ca=":                          "trusted-ca",
		"install a --service-account=":                    "service-account",
		"upgrade a --config=":                             "config",
		"uninstall a --context=":                          "context",
		"uninstall a --kubeconfig=":                       "kubeconfig",
		"approve a --as=":                                 "as",
		"migrate --all -n ":                               "namespace",
		"plan -f ":                                        "filename",
		"images a --exclude=a --exclude=":                 "exclude",
		"controller --signature-policy=":                  "signature-policy",
		"controller --global-pull-secret=":                "global-pull-secret",
		"manifests --image a/b:1 -- --registries-conf=":   "registries-conf",
	} {
		if err := parse(line); err == nil || !strings.Contains(err.Error(), "--"+flag+" is empty") {
			t.Errorf("%q: got %v", line, err)
		}
	}
}

func TestAFlagWhoseEmptyValueHasAMeaningIsAccepted(t *testing.T) {
	for _, line := range []string{
		"upgrade a --version= --channel= --catalog= --watch-namespace=",
		"list --selector= -o wide",
		"manifests --image a/b:1 --http-proxy= --https-proxy= --no-proxy=",
	} {
		if err := parse(line); err != nil {
			t.Errorf("%q: %v", line, err)
		}
	}
}

func TestTheControllerAcceptsItsShippedArguments(t *testing.T) {
	objects, err := deploy.Manifests(deploy.Options{Image: "a/b:1", Namespace: "a", Delegation: true})
	if err != nil {
		t.Fatal(err)
	}
	var args []string
	for _, object := range objects {
		if object.GetKind() == "Deployment" {
			var deployment appsv1.Deployment
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment); err != nil {
				t.Fatal(err)
			}
			args = deployment.Spec.Template.Spec.Containers[0].Args
		}
	}
	if err := parse(strings.Join(args, " ")); err != nil || len(args) < 2 {
		t.Errorf("%q: %v", args, err)
	}
}
