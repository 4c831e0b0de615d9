package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
	"github.com/revisor-k8s/revisor/test/cluster"
	"github.com/revisor-k8s/revisor/test/process"
	"github.com/revisor-k8s/revisor/test/tools"
)

// A takeover is one chart's way from Helm to Revisor, and back.
type takeover struct {
	life
	// serverSide is false for a release that is written as Helm 3 does.
	serverSide bool
}

// tryTakeovers has the real Helm install each chart, every other one by client-side apply.
func (s *site) tryTakeovers(ctx context.Context, packages []pkg) error {
	score := score{total: len(packages)}
	charts := readCharts(ctx, packages, &score)
	for _, group := range inGroups(charts, max(s.workers, 1)) {
		var running sync.WaitGroup
		start, takeovers := time.Now(), make([]takeover, len(group))
		for i, c := range group {
			t := &takeovers[i]
			t.chartPackage, t.serverSide = c, (slices.Index(charts, c)+int(s.seed%2))%2 == 1
			running.Go(func() { t.failure = errors.Join(s.takeOver(ctx, t), s.uninstallRelease(ctx, t)) })
		}
		running.Wait()
		for _, t := range takeovers {
			score.add(t.pkg, t.failure, time.Since(start))
			for _, remark := range t.remarks {
				fmt.Println("       ", remark)
			}
		}
		if err := s.alive(ctx); err != nil {
			return err
		}
	}
	return score.conclude(s.least)
}

func (s *site) takeOver(ctx context.Context, t *takeover) error {
	source, digest, err := s.push(ctx, t.chartPackage, 0)
	if err != nil {
		return err
	}
	serverSide := fmt.Sprint("--server-side=", t.serverSide)
	if err := s.helmWithChart(ctx, t, 0, "install", "--create-namespace", serverSide); err != nil {
		return err
	}
	var before map[string]string
	if err := s.await(ctx, func() (err error) {
		before, err = s.readRunning(ctx, t)
		return err
	}); err != nil {
		return err
	}
	mark, err := s.cluster.AuditMark()
	if err != nil {
		return err
	}
	migrate := []string{"migrate", "--helm", t.extension(), "-n", t.namespace, "--timeout", s.patience.String()}
	report, err := s.execute(ctx, s.revisor, append(migrate, "--repo", source.Chart.Repository)...)
	if err == nil {
		err = errors.Join(s.runs(ctx, t.pkg, digest), s.isUndisturbed(ctx, t, before, mark))
	}
	if _, changes, found := strings.Cut(report, "note: "); found {
		changes, _, _ = strings.Cut(changes, "Moving "+t.namespace)
		t.remarks = append(t.remarks, "note: "+strings.TrimSpace(changes))
	}
	if _, undoErr := s.execute(ctx, s.revisor, append(migrate, "--undo")...); err != nil || undoErr != nil {
		return errors.Join(err, undoErr)
	}
	if err := s.isUndisturbed(ctx, t, before, mark); err != nil {
		return fmt.Errorf("after the undo: %w", err)
	}
	if err := s.helmWithChart(ctx, t, len(t.versions)-1, "upgrade"); err != nil {
		t.remarks = append(t.remarks, "upgraded only to the same version: "+err.Error())
		return s.helmWithChart(ctx, t, 0, "upgrade")
	}
	return nil
}

// readRunning returns what a takeover must not change in a release's namespace. It fails until all pods are there.
func (s *site) readRunning(ctx context.Context, t *takeover) (map[string]string, error) {
	state := map[string]string{}
	for _, kind := range []string{"Deployment.v1.apps", "StatefulSet.v1.apps", "DaemonSet.v1.apps", "Pod.v1.", "Secret.v1."} {
		list := &unstructured.UnstructuredList{}
		parsed, _ := schema.ParseKindArg(kind)
		list.SetGroupVersionKind(*parsed)
		if err := s.client.List(ctx, list, client.InNamespace(t.namespace)); err != nil {
			return nil, err
		}
		for _, o := range list.Items {
			name := o.GetKind() + " " + o.GetName()
			if isUnsettled(&o) {
				return nil, errors.New(name + " has not settled")
			}
			content, err := json.Marshal([]any{o.GetUID(), o.Object["data"], revision.PodTemplate(&o)["spec"],
				revision.PodTemplate(&o)["metadata"]})
			if o.GetKind() == "Pod" {
				content = []byte(o.GetUID())
			}
			if err != nil {
				return nil, err
			}
			state[name] = fingerprint.Digest(content)
		}
	}
	return state, nil
}

func isUnsettled(o *unstructured.Unstructured) bool {
	number := func(path ...string) int64 {
		value, _, _ := unstructured.NestedInt64(o.Object, path...)
		return value
	}
	switch o.GetKind() {
	case "Deployment", "StatefulSet":
		return number("status", "replicas") != number("spec", "replicas")
	case "DaemonSet":
		return number("status", "observedGeneration") == 0 ||
			number("status", "currentNumberScheduled") != number("status", "desiredNumberScheduled")
	}
	return o.GetDeletionTimestamp() != nil
}

// isUndisturbed shows that no pod has restarted, no Secret has changed and no hook has run.
func (s *site) isUndisturbed(ctx context.Context, t *takeover, before map[string]string, mark cluster.AuditMark) error {
	after, err := s.readRunning(ctx, t)
	if err != nil {
		return err
	}
	maps.DeleteFunc(after, func(name, _ string) bool { return name == "Secret "+t.extension()+"-values" })
	var changed []string
	for _, name := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
		if before[name] != after[name] {
			changed = append(changed, name)
		}
	}
	requests, err := s.cluster.RequestsSince(mark)
	for _, r := range requests {
		isHook := r.Resource == "jobs" || r.Resource == "pods"
		if r.User == cluster.Controller && r.Writes() && r.Namespace == t.namespace && (isHook || r.Verb == "delete") {
			changed = append(changed, r.String())
		}
	}
	if slices.Sort(changed); len(changed) > 0 {
		err = errors.Join(err, errors.New("these have changed: "+strings.Join(slices.Compact(changed), ", ")))
	}
	return err
}

// uninstallRelease expects no pod to stay but a hook's, and deletes the CRDs that Helm leaves.
func (s *site) uninstallRelease(ctx context.Context, t *takeover) error {
	err := s.helm(ctx, t, "uninstall", t.extension(), "--ignore-not-found")
	if err == nil {
		err = s.await(ctx, func() error {
			var pods corev1.PodList
			err := s.client.List(ctx, &pods, client.InNamespace(t.namespace))
			for _, pod := range pods.Items {
				if pod.Status.Phase != corev1.PodSucceeded {
					return errors.New("helm uninstall has left the pod " + pod.Name)
				}
			}
			return err
		})
	}
	for name := range t.claims {
		crd := kube.Metadata(kube.CRD.WithVersion("v1"))
		crd.Name = name
		err = errors.Join(err, client.IgnoreNotFound(s.client.Delete(ctx, crd)))
	}
	return err
}

func (s *site) helmWithChart(ctx context.Context, t *takeover, index int, verb string, flags ...string) error {
	archive := filepath.Join(s.dir, fmt.Sprintf("%s-%d.tgz", t.extension(), index))
	if err := os.WriteFile(archive, t.versions[index].Chart, 0o600); err != nil {
		return err
	}
	if t.values != nil {
		flags = append(flags, "--values", filepath.Join(filepath.Dir(t.folders[0]), valuesFile))
	}
	return s.helm(ctx, t, append([]string{verb, t.extension(), archive}, flags...)...)
}

func (s *site) helm(ctx context.Context, t *takeover, arguments ...string) error {
	helm, err := tools.Find(ctx, "helm")
	if err == nil {
		_, err = s.execute(ctx, helm, append(arguments, "-n", t.namespace, "--timeout", s.patience.String())...)
	}
	return err
}

// execute runs a program as the administrator.
func (s *site) execute(ctx context.Context, program string, arguments ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, arguments...)
	cmd.Env = append(process.Environment(), "KUBECONFIG="+s.cluster.Kubeconfig(cluster.Administrator),
		"HELM_CACHE_HOME="+s.dir, "HELM_CONFIG_HOME="+s.dir, "KUBECACHEDIR="+filepath.Join(s.dir, "cache"))
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", filepath.Base(program), arguments[0], err, output)
	}
	return string(output), err
}
