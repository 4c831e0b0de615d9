package deploy

import (
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/config"
	"github.com/revisor-k8s/revisor/internal/proxy"
)

func TestBaseListsEveryFileAndProtectsTheCRDs(t *testing.T) {
	files, err := fs.Glob(config.Files, "*/*.yaml")
	if err != nil {
		t.Fatal(err)
	}
	files = slices.DeleteFunc(files, func(file string) bool { return file == "delegation/kustomization.yaml" })
	objects, err := Manifests(Options{Image: "revisor", Namespace: "revisor-system", Delegation: true})
	if err != nil {
		t.Fatal(err)
	}
	if len(objects) != len(files)+1 { // The viewer is two roles.
		t.Errorf("the kustomizations give %d objects, but there are these files: %v", len(objects), files)
	}
	for _, object := range objects {
		if object.GetLabels()[partOfLabel] != "revisor" {
			t.Errorf("%s lacks the label %s", object.GetName(), partOfLabel)
		}
		annotations := object.GetAnnotations()
		protected := annotations["argocd.argoproj.io/sync-options"] == "Prune=false,Delete=false" &&
			annotations["kustomize.toolkit.fluxcd.io/prune"] == "disabled"
		if holdsState := object.GetKind() == "CustomResourceDefinition" || object.GetKind() == "Namespace"; protected != holdsState {
			t.Errorf("%s %s: protected from pruning is %t", object.GetKind(), object.GetName(), protected)
		}
	}
}

func TestManifestsFollowTheOptions(t *testing.T) {
	objects, err := Manifests(Options{
		Image: "example.com/revisor:1", Namespace: "elsewhere", ExtraArgs: []string{"--cert-provider=cert-manager"},
		Proxy: proxy.Settings{HTTPSProxy: "http://user:pa$$@proxy:3128", NoProxy: ".corp"},
	})
	if err != nil {
		t.Fatal(err)
	}
	var controller corev1.Container
	for _, object := range objects {
		manifest, err := yaml.Marshal(object)
		if err != nil {
			t.Fatal(err)
		}
		if object.GetKind() != "CustomResourceDefinition" && strings.Contains(string(manifest), "revisor-system") {
			t.Errorf("the default namespace is left in:\n%s", manifest)
		}
		if object.GetKind() == "Deployment" {
			var deployment appsv1.Deployment
			if err := yaml.UnmarshalStrict(manifest, &deployment); err != nil {
				t.Fatal(err)
			}
			controller = deployment.Spec.Template.Spec.Containers[0]
		}
	}
	if controller.Image != "example.com/revisor:1" || controller.Args[0] != "controller" || !slices.Contains(controller.Args, "--cert-provider=cert-manager") {
		t.Errorf("the container runs %s %v", controller.Image, controller.Args)
	}
	want := []corev1.EnvVar{{Name: "GOMEMLIMIT", Value: "320MiB"}, {Name: "GOGC", Value: "50"}, {Name: "HTTPS_PROXY", Value: "http://user:pa$$$$@proxy:3128"}, {Name: "NO_PROXY", Value: ".corp"}}
	if !slices.Equal(controller.Env, want) {
		t.Errorf("env = %v, want %v", controller.Env, want)
	}
}

func TestManifestsBesideOLMv1NameItsGroupOnlyInKeys(t *testing.T) {
	v1.UseGroup(v1.RevisorGroup)
	t.Cleanup(func() { v1.UseGroup(v1.OLMGroup) })
	objects, err := Manifests(Options{Image: "revisor", Namespace: "revisor-system", Delegation: true})
	if err != nil {
		t.Fatal(err)
	}
	all, err := yaml.Marshal(objects)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"name: clusterextensions.revisor-k8s.github.io", "group: revisor-k8s.github.io", "--api-group=revisor-k8s.github.io"} {
		if !strings.Contains(string(all), want) {
			t.Errorf("the manifests lack %q", want)
		}
	}
	if text := string(all); strings.Count(text, v1.OLMGroup) != strings.Count(text, v1.OLMGroup+"/") || strings.Contains(text, v1.RevisorGroup+"/owner") {
		t.Errorf("the groups are mixed up in:\n%s", text)
	}
}

func TestManifestsRefuseBadOptions(t *testing.T) {
	for want, options := range map[string]Options{
		"is not an image":    {Image: "two words", Namespace: "ok"},
		"is not a namespace": {Image: "revisor", Namespace: "Not_OK"},
	} {
		if _, err := Manifests(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Manifests(%+v) = %v, want %q", options, err, want)
		}
	}
}

func TestFaultOf(t *testing.T) {
	type crd = apiextensionsv1.CustomResourceDefinition
	var ours crd
	if err := readFile("crd/olm.operatorframework.io_clusterextensionrevisions.yaml", &ours); err != nil {
		t.Fatal(err)
	}
	spec := func(c *crd) map[string]apiextensionsv1.JSONSchemaProps {
		return c.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties
	}
	for name, test := range map[string]struct {
		change func(*crd)
		want   string
	}{
		"the same":      {func(*crd) {}, ""},
		"newer":         {func(c *crd) { spec(c)["future"] = apiextensionsv1.JSONSchemaProps{Type: "string"} }, ""},
		"another's":     {func(c *crd) { c.Labels[partOfLabel] = "olm" }, "is not Revisor's"},
		"being deleted": {func(c *crd) { c.DeletionTimestamp = new(metav1.Now()) }, "is being deleted"},
		"not served":    {func(c *crd) { c.Spec.Versions[0].Served = false }, "does not serve v1"},
		"older":         {func(c *crd) { delete(spec(c), "key") }, "lacks the field spec.key,"},
		"older in a list": {
			func(c *crd) {
				delete(spec(c)["phases"].Items.Schema.Properties["objects"].Items.Schema.Properties, "ref")
			},
			"lacks the field spec.phases.objects.ref,",
		},
	} {
		live := ours.DeepCopy()
		test.change(live)
		if got := faultOf(live, &ours); !strings.HasPrefix(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestLeaseFault(t *testing.T) {
	now := time.Now()
	for name, test := range map[string]struct {
		holder string
		age    time.Duration
		want   string
	}{
		"held":     {"olm-1", 37 * time.Second, "wait 1m40s"},
		"expired":  {"olm-1", 138 * time.Second, ""},
		"released": {"", time.Second, ""},
	} {
		got := leaseFault(&coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &test.holder, LeaseDurationSeconds: new(int32(137)), RenewTime: &metav1.MicroTime{Time: now.Add(-test.age)},
		}}, now)
		if !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
