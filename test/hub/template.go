package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/revision"
	"github.com/revisor-k8s/revisor/test/tools"
)

// A template is what the real Helm renders for one version of a chart, without the hooks.
type template struct {
	args    []string
	objects []*unstructured.Unstructured
	// again is a second render, made only once a field differs. What the two differ in is generated.
	again []*unstructured.Unstructured
}

// templateOf gives Helm the version and the APIs that the cluster has now.
func (s *site) templateOf(ctx context.Context, l *life, folder string, flags ...string) (_ *template, err error) {
	apis, err := discovery.NewDiscoveryClientForConfig(s.cluster.Config())
	if err != nil {
		return nil, err
	}
	capabilities, err := chart.Live{Discovery: apis}.Capabilities(ctx)
	if err != nil {
		return nil, err
	}
	t := &template{args: append([]string{
		"template", l.extension(), folder, "--namespace", l.namespace, "--include-crds", "--no-hooks",
		"--kube-version", capabilities.Version, "--api-versions", strings.Join(capabilities.APIVersions, ","),
	}, flags...)}
	if l.values != nil {
		t.args = append(t.args, "--values", filepath.Join(filepath.Dir(folder), valuesFile))
	}
	t.objects, err = s.helmTemplate(ctx, t.args)
	return t, err
}

func (s *site) helmTemplate(ctx context.Context, args []string) (objects []*unstructured.Unstructured, _ error) {
	helm, err := tools.Find(ctx, "helm")
	if err != nil {
		return nil, err
	}
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, helm, args...)
	cmd.Env, cmd.Stderr = []string{"HOME=" + s.dir}, &complaint
	printed, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("helm template: %w: %s", err, &complaint)
	}
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(printed)); ; {
		var object *unstructured.Unstructured
		switch err := decoder.Decode(&object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, fmt.Errorf("reading what helm template printed: %w", err)
		case object == nil:
		case object.IsList():
			for _, item := range kube.Entries(object.Object, "items") {
				objects = append(objects, &unstructured.Unstructured{Object: item})
			}
		default:
			objects = append(objects, object)
		}
	}
}

// compare shows that the cluster has every field of a template and the proxy, and that the revision has no other object.
func (s *site) compare(ctx context.Context, l *life, t *template) error {
	rev, err := s.newest(ctx, l)
	if err != nil {
		return err
	}
	var faults []string
	others := slices.DeleteFunc(revision.Identities(rev), func(id v1.ObjectIdentity) bool {
		return id.GroupKind() == kube.Namespace && id.Name == l.namespace
	})
	for i, want := range t.objects {
		live := &unstructured.Unstructured{}
		live.SetGroupVersionKind(want.GroupVersionKind())
		key := client.ObjectKey{Namespace: cmp.Or(want.GetNamespace(), l.namespace), Name: want.GetName()}
		if err := s.client.Get(ctx, key, live); err != nil {
			return err
		}
		id := revision.IdentityOf(live)
		others = slices.DeleteFunc(others, func(other v1.ObjectIdentity) bool { return other == id })
		if slices.ContainsFunc(rev.Status.Held, func(held v1.ObjectStatus) bool { return held.ObjectIdentity == id }) {
			l.remarks = append(l.remarks, "left as the newer version has it: "+id.String())
			continue
		}
		if !takeOutProxy(live, want, s.proxy) {
			faults = append(faults, id.String()+" lacks the proxy")
		}
		paths := differences("", asStored(want), live.Object)
		if len(paths) > 0 && t.again == nil {
			if t.again, err = s.helmTemplate(ctx, t.args); err != nil {
				return err
			}
		}
		if len(paths) > 0 && i < len(t.again) {
			generated := differences("", asStored(want), asStored(t.again[i]))
			paths = slices.DeleteFunc(paths, func(path string) bool { return slices.Contains(generated, path) })
		}
		if len(paths) > 0 {
			faults = append(faults, fmt.Sprintf("%s differs in %s", id, strings.Join(paths[:min(len(paths), 3)], ", ")))
		}
	}
	for _, id := range others {
		faults = append(faults, id.String()+" is not Helm's")
	}
	if len(faults) > 0 {
		return fmt.Errorf("%d unlike helm template: %s", len(faults), strings.Join(faults[:min(len(faults), 5)], "; "))
	}
	return nil
}

// takeOutProxy removes the proxy's variables from two objects, and reports whether each live container had the address.
// A Job that has run is not run again for a proxy.
func takeOutProxy(live, want *unstructured.Unstructured, address string) (hasProxy bool) {
	hasProxy = true
	isProxy := func(variable any) bool {
		fields, _ := variable.(map[string]any)
		return slices.Contains([]string{proxy.HTTPProxyVariable, proxy.HTTPSProxyVariable, proxy.NoProxyVariable},
			strings.ToUpper(fmt.Sprint(fields["name"])))
	}
	hasAddress := func(variable map[string]any) bool { return variable["value"] == address }
	for _, container := range revision.Containers(revision.PodTemplate(live)) {
		if address != "" && live.GetKind() != kube.Job.Kind && !slices.ContainsFunc(kube.Entries(container, "env"), hasAddress) {
			hasProxy = false
		}
	}
	for _, object := range []*unstructured.Unstructured{live, want} {
		for _, container := range revision.Containers(revision.PodTemplate(object)) {
			env, _ := container["env"].([]any)
			container["env"] = slices.DeleteFunc(env, isProxy)
		}
	}
	return hasProxy
}

// asStored returns the fields of a manifest that the API server keeps, in the places where it keeps them.
func asStored(manifest *unstructured.Unstructured) map[string]any {
	fields := manifest.DeepCopy().Object
	delete(fields, "status")
	unstructured.RemoveNestedField(fields, "metadata", "namespace")
	if text, _ := fields["stringData"].(map[string]any); manifest.GetKind() == "Secret" {
		delete(fields, "stringData")
		for key, value := range text {
			_ = unstructured.SetNestedField(fields, base64.StdEncoding.EncodeToString(fmt.Append(nil, value)), "data", key)
		}
	}
	return fields
}

// differences returns the paths at which live lacks a value of want. The API server adds defaults, drops or fills in
// what is empty, and writes quantities in its own way.
func differences(path string, want, live any) (paths []string) {
	switch want := want.(type) {
	case nil:
	case map[string]any:
		fields, _ := live.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(want)) {
			paths = append(paths, differences(path+"."+key, want[key], fields[key])...)
		}
	case []any:
		items, _ := live.([]any)
		if len(want) > 0 && len(items) != len(want) {
			return []string{path}
		}
		for i := range want {
			paths = append(paths, differences(fmt.Sprintf("%s[%d]", path, i), want[i], items[i])...)
		}
	default:
		isDropped := want == "" || live == nil && (want == false || want == int64(0))
		a, errA := resource.ParseQuantity(fmt.Sprint(want))
		b, errB := resource.ParseQuantity(fmt.Sprint(live))
		if want != live && !isDropped && (errA != nil || errB != nil || !a.Equal(b)) {
			return []string{path}
		}
	}
	return paths
}
