package steps

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cucumber/godog"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
)

// unset, as a value in a table of variables, means that the variable must be absent.
const unset = "<unset>"

func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		// The table has no headings. Each row is a variable and its value.
		sc.Step(`^every container of `+quoted+` has:$`, func(extension string, variables *godog.Table) error {
			return w.containersHave("", extension, variables)
		})
		sc.Step(`^the container `+quoted+` of `+quoted+` has:$`, w.containersHave)

		noted := map[string][]corev1.Pod{}
		sc.Step(`^I note the pods of `+quoted+`$`, func(extension string) error {
			return w.eventually(func() (err error) {
				noted[extension], err = w.settledPods(extension)
				return err
			})
		})
		sc.Step(`^the noted pods of `+quoted+` still run$`, func(extension string) error { return w.podsStillRun(noted[extension]) })

		sc.Step(`^new pods cannot be scheduled$`, func() error {
			w.cleanUp(func() error { return w.cordon(false) })
			return w.cordon(true)
		})
		sc.Step(`^new pods can be scheduled again$`, func() error { return w.cordon(false) })
	})
}

// eachDeployment visits the Deployments of an extension, of which there must be one at least, with their pods.
func (w *world) eachDeployment(extension string, visit func(*appsv1.Deployment, []corev1.Pod) error) error {
	var deployments appsv1.DeploymentList
	if err := w.client.List(w.ctx, &deployments, client.MatchingLabels(revisorv1.OwnerLabels(extension))); err != nil {
		return err
	}
	if len(deployments.Items) == 0 {
		return fmt.Errorf("%s has no Deployment", extension)
	}
	for _, deployment := range deployments.Items {
		selector, err := metav1.LabelSelectorAsSelector(deployment.Spec.Selector)
		if err != nil {
			return err
		}
		var pods corev1.PodList
		if err := w.client.List(w.ctx, &pods, client.InNamespace(deployment.Namespace), client.MatchingLabelsSelector{Selector: selector}); err != nil {
			return err
		}
		// Operators in one namespace often share a selector. A ReplicaSet is named after its Deployment.
		own := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
			owner := metav1.GetControllerOf(&pod)
			return owner == nil || owner.Name != deployment.Name+"-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		})
		if err := visit(&deployment, own); err != nil {
			return err
		}
	}
	return nil
}

// settledPods returns the pods of an extension, or an error while its Deployments are changing.
func (w *world) settledPods(extension string) ([]corev1.Pod, error) {
	var all []corev1.Pod
	err := w.eachDeployment(extension, func(deployment *appsv1.Deployment, pods []corev1.Pod) error {
		replicas := ptr.Deref(deployment.Spec.Replicas, 1)
		if deployment.Status.ObservedGeneration != deployment.Generation || deployment.Status.UpdatedReplicas != replicas ||
			len(pods) != int(replicas) || slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !isReady(pod) }) {
			return fmt.Errorf("the Deployment %s has not settled: it has %d pods for %d replicas", deployment.Name, len(pods), replicas)
		}
		all = append(all, pods...)
		return nil
	})
	if err == nil && len(all) == 0 {
		err = fmt.Errorf("%s has no pod", extension)
	}
	return all, err
}

func (w *world) hasReadyPods(extension string) error {
	return w.eachDeployment(extension, func(deployment *appsv1.Deployment, pods []corev1.Pod) error {
		if ptr.Deref(deployment.Spec.Replicas, 1) > 0 && !slices.ContainsFunc(pods, isReady) {
			return fmt.Errorf("the Deployment %s has no ready pod", deployment.Name)
		}
		return nil
	})
}

func isReady(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// containersHave checks the containers and init containers of that name, or all if it is empty, in every pod.
func (w *world) containersHave(name, extension string, variables *godog.Table) error {
	return w.eventually(func() error {
		pods, err := w.settledPods(extension)
		if err != nil {
			return err
		}
		checked := 0
		for _, pod := range pods {
			for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
				if name != "" && container.Name != name {
					continue
				}
				checked++
				if err := hasVariables(container, variables); err != nil {
					return fmt.Errorf("pod %s, container %s: %w", pod.Name, container.Name, err)
				}
			}
		}
		if checked == 0 {
			return fmt.Errorf("%s has no container %s", extension, name)
		}
		return nil
	})
}

func hasVariables(container corev1.Container, variables *godog.Table) error {
	values := map[string]string{}
	for _, variable := range container.Env {
		if _, twice := values[variable.Name]; twice {
			return fmt.Errorf("%s is set twice", variable.Name)
		}
		values[variable.Name] = variable.Value
	}
	for _, row := range variables.Rows {
		name, want := row.Cells[0].Value, row.Cells[1].Value
		got, set := values[name]
		if !set {
			got = unset
		}
		if got != want {
			return fmt.Errorf("%s is %q, not %q", name, got, want)
		}
	}
	return nil
}

func (w *world) podsStillRun(pods []corev1.Pod) error {
	if len(pods) == 0 {
		return errors.New("no pods were noted")
	}
	if err := w.awaitIdleIfRunning(); err != nil {
		return err
	}
	for _, noted := range pods {
		var pod corev1.Pod
		if err := w.client.Get(w.ctx, client.ObjectKeyFromObject(&noted), &pod); err != nil {
			return err
		}
		if pod.UID != noted.UID || !isReady(pod) {
			return fmt.Errorf("the pod %s no longer runs", pod.Name)
		}
	}
	return nil
}

func (w *world) cordon(unschedulable bool) error {
	var nodes corev1.NodeList
	if err := w.client.List(w.ctx, &nodes); err != nil {
		return err
	}
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, unschedulable))
	for _, node := range nodes.Items {
		if err := w.client.Patch(w.ctx, &node, patch); err != nil {
			return err
		}
	}
	return nil
}
