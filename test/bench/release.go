package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
	"github.com/revisor-k8s/revisor/test/fixture"
)

// release is one state of an app, in the form that each tool takes. It is prepared before any clock starts.
type release struct {
	name, namespace string
	// Revisor gets these.
	source v1.SourceConfig
	config string
	labels map[string]string
	// The others get what Revisor renders from them.
	objects   []*unstructured.Unstructured
	manifest  string // a file for kubectl
	chart     string // a folder or an archive for Helm
	helmFlags []string
}

func (b *bench) newRelease(ctx context.Context, name string, files bundle.Files, config string, settings proxy.Settings) (*release, error) {
	parsed, err := bundle.Parse(files)
	if err != nil {
		return nil, err
	}
	r, err := b.push(ctx, name, parsed.Version, files)
	if err != nil {
		return nil, err
	}
	r.config = config
	options := render.Options{Namespace: namespace, Proxy: settings, CertProvider: render.Builtin}
	if options.Config, err = render.ParseConfig([]byte(config)); err != nil {
		return nil, err
	}
	rendered, err := render.Render(parsed, options)
	if err != nil {
		return nil, err
	}
	r.objects = rendered.Objects
	return r, r.write(b.dir, parsed.Version)
}

// push returns a release that only Revisor can take.
func (b *bench) push(ctx context.Context, name, version string, files bundle.Files) (*release, error) {
	_, err := b.registry.Push(ctx, name+":"+version, files, nil)
	return &release{name: name, namespace: namespace, source: fromImage(b.registry.Address + "/" + name + ":" + version)}, err
}

func fromImage(ref string) v1.SourceConfig {
	return v1.SourceConfig{SourceType: v1.SourceTypeImage, Image: &v1.ImageSource{Ref: ref}}
}

func (r *release) write(parent, version string) error {
	dir, err := os.MkdirTemp(parent, r.name+"-")
	if err != nil {
		return err
	}
	r.manifest, r.chart = filepath.Join(dir, "manifest.json"), filepath.Join(dir, "chart")
	if err := os.MkdirAll(filepath.Join(r.chart, "templates"), 0o750); err != nil {
		return err
	}
	var all []byte
	for i, object := range r.objects {
		revision.Normalize(object, r.name)
		// A running Revisor must not take these objects for its own.
		labels := object.GetLabels()
		for label := range v1.OwnerLabels(r.name) {
			delete(labels, label)
		}
		object.SetLabels(labels)
		encoded, err := json.Marshal(object.Object)
		if err != nil {
			return err
		}
		all = append(append(all, encoded...), '\n')
		template := strings.ReplaceAll(string(encoded), "{{", `{{"{{"}}`)
		if err := os.WriteFile(filepath.Join(r.chart, "templates", fmt.Sprintf("%03d.yaml", i)), []byte(template), 0o600); err != nil {
			return err
		}
	}
	chart := fmt.Appendf(nil, "apiVersion: v2\nname: %s\nversion: %s\n", r.name, version)
	return errors.Join(os.WriteFile(r.manifest, all, 0o600), os.WriteFile(filepath.Join(r.chart, "Chart.yaml"), chart, 0o600))
}

func (r *release) deployments() []string { return r.namesOf("Deployment") }

func (r *release) namesOf(kind string) []string {
	var names []string
	for _, object := range r.objects {
		if object.GetKind() == kind {
			names = append(names, object.GetName())
		}
	}
	return names
}

// appFiles returns a bundle of four objects: a ServiceAccount, a ConfigMap, a Service, and a Deployment at zero replicas.
func appFiles(name string) (bundle.Files, error) {
	app, err := fixture.New(name, appVersion, func(b *fixture.Bundle) {
		b.CRDs, b.CSV.Spec.InstallStrategy.StrategySpec.ClusterPermissions = nil, nil
		b.Deployment().Replicas = new(int32(0))
		b.Objects = append(b.Objects, &corev1.ServiceAccount{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"},
			ObjectMeta: metav1.ObjectMeta{Name: b.Deployment().Template.Spec.ServiceAccountName},
		}, &corev1.Service{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: corev1.ServiceSpec{
				Selector: b.Deployment().Selector.MatchLabels, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8080)}},
			},
		})
	})
	if err != nil {
		return nil, err
	}
	return app.Files()
}
