package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/test/cluster"
	"github.com/revisor-k8s/revisor/test/deployed"
	"github.com/revisor-k8s/revisor/test/process"
	"github.com/revisor-k8s/revisor/test/registry"
)

const systemNamespace = "revisor-system"

// site is a cluster, a registry and a controller.
type site struct {
	options
	dir string

	cluster    *cluster.Cluster
	client     client.Client
	registry   *registry.Registry
	controller *process.Process
	// proxy is the controller's HTTPS_PROXY, or "".
	proxy string
	// empty is the cluster before the first install.
	empty *cluster.Snapshot
}

func (s *site) open(ctx context.Context) (err error) {
	log.SetLogger(logr.Discard())
	if s.registry, err = registry.New(); err != nil {
		return err
	}
	if s.cluster, err = cluster.Start(ctx, s.crds); err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), v1.AddToScheme(scheme)); err != nil {
		return err
	}
	if s.client, err = client.New(s.cluster.Config(), client.Options{Scheme: scheme}); err != nil {
		return err
	}
	if err := s.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: systemNamespace}}); err != nil {
		return err
	}
	if err := s.addNodes(ctx); err != nil {
		return err
	}
	if s.empty, err = cluster.TakeSnapshot(ctx, s.cluster.Config(), systemNamespace, metav1.NamespaceDefault); err != nil {
		return err
	}
	return s.startController()
}

func (s *site) startController(environment ...string) (err error) {
	cmd := exec.Command(s.revisor, "controller", "--kubeconfig="+s.cluster.Kubeconfig(cluster.Controller),
		"--metrics-bind-address=0", "--health-probe-bind-address=0")
	cmd.Env = slices.Concat(process.Environment(), deployed.Environment(), environment)
	s.controller, err = process.Start(cmd, filepath.Join(s.dir, "controller.log"))
	return err
}

// addNodes gives the cluster the shape of a small real one: operators ask for control-plane nodes, and spread their replicas.
func (s *site) addNodes(ctx context.Context) error {
	for _, zone := range []string{"a", "b", "c"} {
		name := "node-" + zone
		if err := s.client.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			corev1.LabelHostname: name, corev1.LabelTopologyZone: zone, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
			"beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": "amd64",
			"node-role.kubernetes.io/control-plane": "", "node-role.kubernetes.io/master": "", "node-role.kubernetes.io/worker": "",
		}}}); err != nil {
			return err
		}
	}
	return nil
}

func (s *site) close() error {
	var errs []error
	if s.controller != nil {
		s.controller.Kill()
	}
	if s.cluster != nil {
		errs = append(errs, s.cluster.Stop())
	}
	if s.registry != nil {
		errs = append(errs, s.registry.Stop())
	}
	return errors.Join(errs...)
}

// alive fails once nothing that is seen can be trusted.
func (s *site) alive(ctx context.Context) error {
	if s.controller.Exited() {
		return fmt.Errorf("the controller ended with exit code %d:\n%s", s.controller.ExitCode(), s.controller.Tail(30))
	}
	return ctx.Err()
}
