package steps

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/cucumber/godog"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/test/node"
)

const cloudNativePGLease = "db9c8771.cnpg.io"

var closedConnection = regexp.MustCompile(`: (EOF|connection reset by peer)$`)

// These steps run another project's operator on the real node.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		c := &widgetClient{w: w}
		sc.Step(`^cloudnative-pg's bundles `+quotedList+`, with its manager at (\w+)$`, w.pushCloudNativePG)
		sc.Step(`^the pod of cloudnative-pg leads, and reconciles in `+quoted+`$`, w.cloudNativePGLeads)
		sc.Step(`^a client keeps calling cloudnative-pg's webhooks in `+quoted+`$`, func(namespace string) error {
			return c.start(func() error { return w.callCloudNativePG(namespace) })
		})
		sc.Step(`^cloudnative-pg has answered every call$`, c.noneFailed)
	})
}

func (w *world) pushCloudNativePG(versions, variable string) (err error) {
	if !node.HasCloudNativePG(w.suite.corpus) {
		return w.skip("CORPUS has no folder " + node.CloudNativePG)
	}
	for _, version := range unquote(versions) {
		folder := filepath.Join(w.suite.corpus, node.CloudNativePG, version)
		image := w.image(node.CloudNativePG + ":" + version)
		if err := w.run(fmt.Sprintf("revisor push %q %s", folder, image), ""); err != nil {
			return err
		}
	}
	w.vars[variable], err = w.site.node.PushCloudNativePG(w.ctx)
	return err
}

// cloudNativePGLeads also waits for a status on a new Backup, which only a leader's controllers write.
func (w *world) cloudNativePGLeads(namespace string) error {
	if err := w.eventually(w.cloudNativePGHoldsLease); err != nil {
		return err
	}
	backup := newPostgresObject("Backup", namespace, map[string]any{})
	if err := w.eventually(func() error { return w.client.Create(w.ctx, backup) }); err != nil {
		return err
	}
	return w.eventually(func() error {
		err := w.client.Get(w.ctx, client.ObjectKeyFromObject(backup), backup)
		if phase, _, _ := unstructured.NestedString(backup.Object, "status", "phase"); err == nil && phase == "" {
			return fmt.Errorf("the Backup %s has no phase", backup.GetName())
		}
		return err
	})
}

func (w *world) cloudNativePGHoldsLease() error {
	pods, err := w.settledPods(node.CloudNativePG)
	if err != nil {
		return err
	}
	var lease coordinationv1.Lease
	key := client.ObjectKey{Namespace: operatorNamespace, Name: cloudNativePGLease}
	if err := w.client.Get(w.ctx, key, &lease); err != nil {
		return err
	}
	if holder := ptr.Deref(lease.Spec.HolderIdentity, ""); !strings.HasPrefix(holder, pods[0].Name+"_") {
		return fmt.Errorf("the lease is held by %q, and not by the pod %s", holder, pods[0].Name)
	}
	return nil
}

// callCloudNativePG also fails if a webhook is passed over, since the CRD alone takes any schedule.
func (w *world) callCloudNativePG(namespace string) error {
	invalid := newPostgresObject("ScheduledBackup", namespace, map[string]any{"schedule": "whenever"})
	err := w.client.Create(w.ctx, invalid, client.DryRunAll)
	// The API server keeps its connection to an old pod, whatever the Service says. The manager closes that as it ends,
	// which can cut one call off. The next must be answered.
	if err != nil && closedConnection.MatchString(err.Error()) {
		godog.Logf(w.ctx, "Calling once more after: %v", err)
		err = w.client.Create(w.ctx, invalid, client.DryRunAll)
	}
	switch {
	case err == nil:
		return errors.New("a ScheduledBackup with an invalid schedule was admitted")
	case !strings.Contains(err.Error(), `spec.schedule: Invalid value: "whenever"`):
		return err
	}
	return nil
}

// newPostgresObject refers to a Cluster that does not exist, so that no database is started.
func newPostgresObject(kind, namespace string, spec map[string]any) *unstructured.Unstructured {
	spec["cluster"] = map[string]any{"name": "absent"}
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "postgresql.cnpg.io/v1", "kind": kind,
		"metadata": map[string]any{"generateName": "written-", "namespace": namespace},
		"spec":     spec,
	}}
}
