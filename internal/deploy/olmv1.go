package deploy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/utils/ptr"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/settings"
)

// OLMv1 is known by these names, in whatever namespace. The lease gives it away under any other name.
const olmv1Lease = "9c4404e7.operatorframework.io"

var olmv1Deployments = []string{"operator-controller-controller-manager", "catalogd-controller-manager"}

const (
	cannotShare = "OLMv1 serves the API group " + v1.OLMGroup + " too: "
	runBeside   = "to run beside it, as you must on OpenShift, deploy Revisor with " + besideFlag
)

func named(name string) fields.Selector { return fields.OneTermEqualSelector("metadata.name", name) }

// checkOLMv1 returns a fault for each part of OLMv1 that runs under our API group.
func checkOLMv1(ctx context.Context, client kubernetes.Interface) (faults []string, err error) {
	if v1.BesideOLMv1() {
		return nil, nil
	}
	for _, name := range olmv1Deployments {
		deployments, err := client.AppsV1().Deployments(metav1.NamespaceAll).List(ctx,
			metav1.ListOptions{FieldSelector: named(name).String()})
		if err != nil {
			return nil, err
		}
		for _, deployment := range deployments.Items {
			if fault := deploymentFault(&deployment); fault != "" {
				faults = append(faults, fault)
			}
		}
	}
	if len(faults) > 0 {
		return faults, nil
	}
	leases, err := client.CoordinationV1().Leases(metav1.NamespaceAll).List(ctx,
		metav1.ListOptions{FieldSelector: named(olmv1Lease).String()})
	if err != nil {
		return nil, err
	}
	for _, lease := range leases.Items {
		if fault := leaseFault(&lease, time.Now()); fault != "" {
			faults = append(faults, fault)
		}
	}
	return faults, nil
}

func deploymentFault(deployment *appsv1.Deployment) string {
	if ptr.Deref(deployment.Spec.Replicas, 1) == 0 && deployment.Status.Replicas == 0 {
		return ""
	}
	return fmt.Sprintf(cannotShare+"its Deployment %[1]s/%[2]s is running; "+runBeside+"; to replace it, stop it with: kubectl -n %[1]s scale deployment %[2]s --replicas=0",
		deployment.Namespace, deployment.Name)
}

func leaseFault(lease *coordinationv1.Lease, now time.Time) string {
	left := settings.TimeLeft(lease.Spec, now)
	if left <= 0 {
		return ""
	}
	return fmt.Sprintf(cannotShare+"its controller %s holds the Lease %s/%s; "+runBeside+"; to replace it, stop it, or if it has stopped, wait %s for the lease to end",
		*lease.Spec.HolderIdentity, lease.Namespace, lease.Name, left.Round(time.Second))
}

// WatchForOLMv1 returns an error as soon as OLMv1 is deployed or scaled up, if it would share our API group, and
// otherwise nil.
func WatchForOLMv1(ctx context.Context, config *rest.Config) error {
	if v1.BesideOLMv1() {
		return nil
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	group, watching := errgroup.WithContext(ctx)
	for _, name := range olmv1Deployments {
		group.Go(func() error {
			source := cache.NewListWatchFromClient(client.AppsV1().RESTClient(), "deployments", metav1.NamespaceAll,
				named(name))
			_, err := watchtools.UntilWithSync(watching, source, &appsv1.Deployment{}, nil, func(event watch.Event) (bool, error) {
				if deployment, ok := event.Object.(*appsv1.Deployment); ok && event.Type != watch.Deleted {
					if fault := deploymentFault(deployment); fault != "" {
						return false, errors.New(fault)
					}
				}
				return false, nil
			})
			return err
		})
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}
