package olmv0

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	specHashLabel     = "olm.deployment-spec-hash"
	conditionVariable = "OPERATOR_CONDITION_NAME"
)

// installation is one CSV in one pass.
type installation struct {
	*OLM
	csv   *csv
	group *operatorsv1.OperatorGroup
}

// install replaces each Deployment whole, its metadata too.
func (in *installation) install(ctx context.Context) error {
	for _, entry := range in.csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs {
		authority, err := in.installWebhooks(ctx, entry)
		if err != nil {
			return err
		}
		wanted, err := in.deployment(ctx, entry, authority)
		if err != nil {
			return err
		}
		live := &appsv1.Deployment{ObjectMeta: named(wanted.Namespace, wanted.Name)}
		if err := put(ctx, in.olm, live, func() {
			live.Labels, live.Annotations, live.OwnerReferences, live.Spec = wanted.Labels, wanted.Annotations, wanted.OwnerReferences, wanted.Spec
		}); err != nil {
			return err
		}
	}
	return nil
}

// inspect says what calls for a reinstall, and what is only not ready.
func (in *installation) inspect(ctx context.Context) (wrong, unready string, _ error) {
	for _, entry := range in.csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs {
		authority, wrong, err := in.inspectWebhooks(ctx, entry)
		if wrong != "" || err != nil {
			return wrong, "", err
		}
		var live appsv1.Deployment
		wanted, err := in.deployment(ctx, entry, authority)
		if err == nil {
			err = in.olm.Get(ctx, client.ObjectKeyFromObject(wanted), &live)
		}
		if apierrors.IsNotFound(err) || err == nil && !has(&live, wanted.Labels) {
			return fmt.Sprintf("the Deployment %s is missing or is not as it was installed", entry.Name), "", nil
		} else if err != nil {
			return "", "", err
		}
		for key, value := range in.csv.Annotations {
			if held, found := live.Spec.Template.Annotations[key]; !found || held != value {
				return fmt.Sprintf("the Deployment %s lacks the annotation %s", entry.Name, key), "", nil
			}
		}
		if s, replicas := live.Status, *live.Spec.Replicas; s.ObservedGeneration < live.Generation || s.UpdatedReplicas != replicas || s.Replicas != replicas || s.AvailableReplicas != replicas {
			unready = fmt.Sprintf("the Deployment %s is rolling out", entry.Name)
		}
	}
	return "", unready, nil
}

// deployment finds the config through the Subscription's status, so without a Subscription there is none.
func (in *installation) deployment(ctx context.Context, entry v1alpha1.StrategyDeploymentSpec, authority []byte) (*appsv1.Deployment, error) {
	var subscriptions v1alpha1.SubscriptionList
	err := in.olm.List(ctx, &subscriptions, client.InNamespace(in.csv.Namespace))
	config := &v1alpha1.SubscriptionConfig{}
	for _, s := range subscriptions.Items {
		if s.Status.InstalledCSV == in.csv.Name {
			config = cmp.Or(s.Spec.Config, config)
		}
	}
	deployment := &appsv1.Deployment{ObjectMeta: named(in.csv.Namespace, entry.Name), Spec: *entry.Spec.DeepCopy()}
	deployment.Spec.RevisionHistoryLimit = new(int32(1))
	template := &deployment.Spec.Template
	template.Annotations = labels.Merge(config.Annotations, labels.Merge(template.Annotations, in.csv.Annotations))
	pod := &template.Spec
	if authority != nil {
		template.Annotations[caHashAnnotation] = caHash(authority)
		mountCertificate(pod, secretName(entry))
	}
	for i := range pod.Containers {
		container := &pod.Containers[i]
		for _, variable := range append(slices.Clone(config.Env), corev1.EnvVar{Name: conditionVariable, Value: in.csv.Name}) {
			container.Env = replace(container.Env, variable, func(other corev1.EnvVar) bool { return other.Name == variable.Name })
		}
		if container.VolumeMounts = append(container.VolumeMounts, config.VolumeMounts...); config.Resources != nil {
			container.Resources = *config.Resources
		}
	}
	if pod.Volumes, pod.Tolerations = append(pod.Volumes, config.Volumes...), append(pod.Tolerations, config.Tolerations...); config.NodeSelector != nil {
		pod.NodeSelector = config.NodeSelector
	}
	label(deployment, entry.Label, ownerLabels(in.csv), labels.Set{specHashLabel: hashOf(deployment.Spec)})
	own(deployment, in.csv)
	return deployment, err
}

// replace puts an item in the place of the first that matches, or else at the end.
func replace[T any](items []T, item T, matches func(T) bool) []T {
	if at := slices.IndexFunc(items, matches); at >= 0 {
		items[at] = item
		return items
	}
	return append(items, item)
}
