package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/revision"
	"github.com/revisor-k8s/revisor/test/cluster"
	"github.com/revisor-k8s/revisor/test/process"
	"github.com/revisor-k8s/revisor/test/tools"
)

// atOnce is how many apps a tool is given at a time.
const atOnce = 8

// A tool takes apps to the given releases, and returns when their Deployments are ready.
type tool interface {
	deploy(ctx context.Context, releases ...*release) error
	// cpu is the time that it has used so far.
	cpu() time.Duration
}

func (s *site) measureTool(ctx context.Context, t tool, releases ...*release) (measurement, error) {
	return s.measure(ctx, t.cpu, func() error { return t.deploy(ctx, releases...) })
}

func inParallel[T any](ctx context.Context, limit int, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for _, item := range items {
		group.Go(func() error { return do(ctx, item) })
	}
	return group.Wait()
}

// program is Helm or kubectl.
type program struct {
	*site
	path     string
	commands func(*release) [][]string
	used     atomic.Int64
}

func (s *site) helm(ctx context.Context) (tool, error) {
	return s.program(ctx, "helm", func(r *release) [][]string {
		return [][]string{append([]string{"upgrade", "--install", "--wait", r.name, r.chart}, r.helmFlags...)}
	}, "list")
}

func (s *site) kubectl(ctx context.Context) (tool, error) {
	return s.program(ctx, "kubectl", func(r *release) [][]string {
		commands := [][]string{{"apply", "--server-side", "--filename", r.manifest}}
		for _, name := range r.deployments() {
			commands = append(commands, []string{"rollout", "status", "deployment/" + name})
		}
		return commands
	}, "api-resources")
}

// program runs the tool once, so that no timing includes reading it from the disk.
func (s *site) program(ctx context.Context, name string, commands func(*release) [][]string, warmUp ...string) (tool, error) {
	path, err := tools.Find(ctx, name)
	if err != nil {
		return nil, err
	}
	p := &program{site: s, path: path, commands: commands}
	return p, p.run(ctx, warmUp)
}

func (p *program) run(ctx context.Context, args []string) error {
	cmd := exec.CommandContext(ctx, p.path, append(args, "--namespace", namespace)...)
	cmd.Env = append(process.Environment(), "KUBECONFIG="+p.cluster.Kubeconfig(cluster.Administrator), "HOME="+filepath.Join(p.dir, "home"))
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	p.used.Add(int64(cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()))
	return nil
}

func (p *program) deploy(ctx context.Context, releases ...*release) error {
	return inParallel(ctx, atOnce, releases, func(ctx context.Context, r *release) error {
		for _, args := range p.commands(r) {
			if err := p.run(ctx, args); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p *program) cpu() time.Duration { return time.Duration(p.used.Load()) }

// floor sends only the objects that differ, all at once. It pulls nothing, keeps no order and records nothing.
type floor struct {
	*site
	// dryRun tries each write first, which is the least that a check before the first write can cost.
	dryRun  bool
	writer  metadata.Interface
	applied sync.Map // from an object's identity to its content
}

func (s *site) floor(dryRun bool) (tool, error) {
	config, err := clientcmd.BuildConfigFromFlags("", s.cluster.Kubeconfig(cluster.Administrator))
	if err != nil {
		return nil, err
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	writer, err := metadata.NewForConfig(config)
	return &floor{site: s, dryRun: dryRun, writer: writer}, err
}

func (f *floor) deploy(ctx context.Context, releases ...*release) error {
	var changed []*unstructured.Unstructured
	var deployments []string
	for _, r := range releases {
		deployments = append(deployments, r.deployments()...)
		for _, object := range r.objects {
			if old, _ := f.applied.Swap(revision.IdentityOf(object), object.Object); !reflect.DeepEqual(old, object.Object) {
				changed = append(changed, object)
			}
		}
	}
	if f.dryRun {
		if err := f.apply(ctx, changed, metav1.DryRunAll); err != nil {
			return err
		}
	}
	if err := f.apply(ctx, changed); err != nil {
		return err
	}
	if err := f.awaitEstablished(ctx, changed); err != nil {
		return err
	}
	return awaitAll(ctx, f.site, &appsv1.DeploymentList{}, deployments, func(d *appsv1.Deployment) bool {
		want, status := *d.Spec.Replicas, d.Status
		return status.ObservedGeneration == d.Generation && status.Replicas == want && status.UpdatedReplicas == want && status.AvailableReplicas == want
	})
}

func (f *floor) awaitEstablished(ctx context.Context, written []*unstructured.Unstructured) error {
	crds := (&release{objects: written}).namesOf(bundle.KindCRD)
	if len(crds) == 0 {
		return nil
	}
	return awaitAll(ctx, f.site, &apiextensionsv1.CustomResourceDefinitionList{}, crds, func(crd *apiextensionsv1.CustomResourceDefinition) bool {
		return apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established)
	})
}

func (f *floor) apply(ctx context.Context, objects []*unstructured.Unstructured, dryRun ...string) error {
	return inParallel(ctx, 4*atOnce, objects, func(ctx context.Context, object *unstructured.Unstructured) error {
		mapping, err := f.client.RESTMapper().RESTMapping(object.GroupVersionKind().GroupKind(), object.GroupVersionKind().Version)
		if err != nil {
			return err
		}
		body, err := json.Marshal(object.Object)
		if err != nil {
			return err
		}
		_, err = f.writer.Resource(mapping.Resource).Namespace(object.GetNamespace()).
			Patch(ctx, object.GetName(), types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: "floor", DryRun: dryRun})
		return err
	})
}

func (f *floor) cpu() time.Duration { return cpuOf(os.Getpid()) }
