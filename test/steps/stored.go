package steps

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cucumber/godog"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^the release ([0-9a-f]{7}) has stored a pending, a pinned and a rolled-back extension, and a Helm release$`,
			w.storeWithRelease)
		var noted []string
		sc.Step(`^I note every pod$`, func() error {
			return w.eventually(func() (err error) {
				noted, err = w.readyPods()
				return err
			})
		})
		sc.Step(`^the pods are the noted ones$`, func() error {
			pods, err := w.readyPods()
			if err == nil && !slices.Equal(pods, noted) {
				err = fmt.Errorf("the pods were %v, and are %v", noted, pods)
			}
			return err
		})
	})
}

// storeWithRelease leaves the extensions "pending", "pinned", "failed" and "charted", each running 1.0.0.
// A release can write Helm releases or revisions for new extensions, so its controller runs twice.
func (w *world) storeWithRelease(commit string) error {
	if err := w.startBaseline(commit); err != nil {
		return err
	}
	steps := []func() error{
		func() error {
			return errors.Join(w.install("pending:1.0.0", "", ""), w.install("pinned:1.0.0", "", ""),
				w.install("failed:1.0.0", "", "rollout: {onFailure: Rollback}"))
		},
		func() error {
			return errors.Join(w.runsVersion("pending", "1.0.0"), w.runsVersion("pinned", "1.0.0"), w.runsVersion("failed", "1.0.0"))
		},
		func() error { return w.patchSpec("pending", "rollout: {approval: Manual}") },
		func() error {
			return errors.Join(w.upgrade("pending", "2.0.0"), w.upgrade("pinned", "2.0.0"), w.upgrade("failed", "2.0.0"))
		},
		func() error { return w.runsVersion("pinned", "2.0.0") },
		func() error { return w.patchSpec("pinned", "rollout: {pinnedRevision: 1}") },
		func() error { return w.awaitReport("failed", "RollingOut", `"ImagePullBackOff"`) },
		func() error { return w.backdate("failed-2", 11) },
		func() error { return w.awaitReport("failed", "RolledBack", "") },
		func() error { return w.awaitReport("pending", "AwaitingApproval", "") },
		func() error { return w.runsVersion("pinned", "1.0.0") },
		func() error {
			return w.run("kubectl wait --for=condition=Succeeded revision/failed-3 revision/pinned-3", "")
		},
		func() error {
			w.controller.Stop()
			return w.startBaseline(commit, "--applier=helm")
		},
		func() error { return w.installAndWait("charted:1.0.0", "", "") },
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) awaitReport(extension, reason, parts string) error {
	status := "False"
	if reason == "RollingOut" {
		status = "True"
	}
	return w.eventually(func() error { return w.reportsNow(extension, "Progressing", status, reason, parts) })
}

// readyPods returns the names and UIDs of the operators' pods. It fails while one starts or ends.
func (w *world) readyPods() (names []string, _ error) {
	var pods corev1.PodList
	if err := w.client.List(w.ctx, &pods, client.InNamespace(operatorNamespace)); err != nil {
		return nil, err
	}
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning {
			return nil, fmt.Errorf("the pod %s is not settled", pod.Name)
		}
		names = append(names, pod.Name+"/"+string(pod.UID))
	}
	if len(names) == 0 {
		return nil, errors.New("there is no pod")
	}
	return names, nil
}
