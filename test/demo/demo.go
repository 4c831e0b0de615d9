package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/test/cluster"
	"github.com/revisor-k8s/revisor/test/forwardproxy"
	"github.com/revisor-k8s/revisor/test/process"
	"github.com/revisor-k8s/revisor/test/registry"
	"github.com/revisor-k8s/revisor/test/tools"
)

const (
	namespace   = "operators"
	stepTimeout = 90 * time.Second
)

// demo is a cluster, a registry and a controller.
type demo struct {
	revisor string
	crds    string
	envFile string

	dir        string // holds revisor, kubectl, the example bundles and the controller's log
	cluster    *cluster.Cluster
	client     client.Client
	registry   *registry.Registry
	proxy      *forwardproxy.Proxy
	controller *process.Process
}

func (d *demo) open(ctx context.Context) (err error) {
	log.SetLogger(logr.Discard())
	fmt.Println("== Start a local cluster, a registry and the controller")
	if d.dir, err = os.MkdirTemp("", "revisor-demo-"); err != nil {
		return err
	}
	kubectl, err := tools.Find(ctx, "kubectl")
	if err != nil {
		return err
	}
	revisor, err := filepath.Abs(d.revisor)
	if err != nil {
		return err
	}
	if err := errors.Join(os.Symlink(kubectl, filepath.Join(d.dir, "kubectl")), os.Symlink(revisor, filepath.Join(d.dir, "revisor"))); err != nil {
		return err
	}
	if d.registry, err = registry.New(); err != nil {
		return err
	}
	if d.cluster, err = cluster.Start(ctx, d.crds); err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), v1.AddToScheme(scheme)); err != nil {
		return err
	}
	if d.client, err = client.New(d.cluster.Config(), client.Options{Scheme: scheme}); err != nil {
		return err
	}
	for _, name := range []string{"revisor-system", namespace} {
		if err := d.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}); err != nil {
			return err
		}
	}
	return d.startController()
}

func (d *demo) close() error {
	var errs []error
	if d.controller != nil {
		d.controller.Kill()
	}
	if d.cluster != nil {
		errs = append(errs, d.cluster.Stop())
	}
	if d.proxy != nil {
		d.proxy.Close()
	}
	if d.registry != nil {
		errs = append(errs, d.registry.Stop())
	}
	return errors.Join(append(errs, os.RemoveAll(d.dir))...)
}

func (d *demo) kubeconfig() string { return d.cluster.Kubeconfig(cluster.Administrator) }

// startController replaces the controller with one that has env.
func (d *demo) startController(env ...string) (err error) {
	if d.controller != nil {
		d.controller.Stop()
	}
	cmd := exec.Command(filepath.Join(d.dir, "revisor"), "controller", "--kubeconfig="+d.cluster.Kubeconfig(cluster.Controller),
		"--metrics-bind-address=0", "--health-probe-bind-address=0")
	cmd.Env = append(process.Environment(), env...)
	d.controller, err = process.Start(cmd, filepath.Join(d.dir, "controller.log"))
	return err
}

// command runs revisor or kubectl against the demo's cluster.
func (d *demo) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(d.dir, program), args...)
	cmd.Env = append(process.Environment(), "KUBECONFIG="+d.kubeconfig(), "KUBECACHEDIR="+filepath.Join(d.dir, "kubectl-cache"))
	return cmd
}

// show prints a command and its output.
func (d *demo) show(ctx context.Context, program string, args ...string) error {
	fmt.Println("$", program, strings.Join(args, " "))
	cmd := d.command(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func (d *demo) install(ctx context.Context, name, image string, config *v1.ExtensionConfig) error {
	return d.client.Create(ctx, &v1.ClusterExtension{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.ClusterExtensionSpec{
		Namespace: namespace,
		Source:    v1.SourceConfig{SourceType: v1.SourceTypeImage, Image: &v1.ImageSource{Ref: image}},
		Config:    config,
	}})
}

func (d *demo) edit(ctx context.Context, name string, change func(*v1.ClusterExtensionSpec)) error {
	var extension v1.ClusterExtension
	if err := d.client.Get(ctx, client.ObjectKey{Name: name}, &extension); err != nil {
		return err
	}
	before := extension.DeepCopy()
	change(&extension.Spec)
	return d.client.Patch(ctx, &extension, client.MergeFrom(before))
}

// await polls an extension until it is as wanted. If it never is, the error says what holds it up.
func (d *demo) await(ctx context.Context, name string, wanted func(*v1.ClusterExtension) bool) error {
	waiting, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	return d.controller.Await(waiting, func() error {
		var extension v1.ClusterExtension
		if err := d.client.Get(ctx, client.ObjectKey{Name: name}, &extension); err != nil || wanted(&extension) {
			return err
		}
		if progressing := meta.FindStatusCondition(extension.Status.Conditions, v1.TypeProgressing); progressing != nil {
			return fmt.Errorf("%s: %s: %s", name, progressing.Reason, progressing.Message)
		}
		return fmt.Errorf("%s has no status", name)
	})
}

// showRevisions waits until the numbered revision runs and the older ones are archived, then lists them.
func (d *demo) showRevisions(ctx context.Context, name string, number int64) error {
	if err := d.await(ctx, name, func(extension *v1.ClusterExtension) bool {
		var revisions v1.ClusterExtensionRevisionList
		return extension.Status.LatestRevision == number && d.client.List(ctx, &revisions) == nil &&
			!slices.ContainsFunc(revisions.Items, func(r v1.ClusterExtensionRevision) bool {
				available := meta.IsStatusConditionTrue(r.Status.Conditions, v1.TypeAvailable)
				if r.Spec.Revision == number {
					return !available
				}
				return available || r.Spec.LifecycleState != v1.LifecycleStateArchived
			})
	}); err != nil {
		return err
	}
	return d.show(ctx, "kubectl", "get", "revisions")
}
