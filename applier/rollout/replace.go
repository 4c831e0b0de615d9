package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// An object whose immutable field changes is deleted, and a later pass finds it absent and creates it. What must serve
// meanwhile first gets the extension's labels. No revision lists that, so it is pruned when the rollout is complete.
// All state is in the cluster, and each step can be taken twice.

var replicaSets = &kind{gvk: appsv1.SchemeGroupVersion.WithKind("ReplicaSet"), resource: appsv1.SchemeGroupVersion.WithResource("replicasets"), namespaced: true}

func needsReplacement(cause metav1.StatusCause) bool {
	return isImmutableCause(cause) || strings.HasPrefix(cause.Field, "status.storedVersions")
}

func mustReplace(err error) bool {
	return apierrors.IsInvalid(err) && slices.ContainsFunc(causesOf(err), needsReplacement)
}

// staysHeadless returns the refusal that the API server does not give: it takes a Service's absent clusterIP for the old one.
func staysHeadless(existing *live, manifest *unstructured.Unstructured) error {
	if existing == nil || !existing.headless || text(manifest.Object, "spec", "clusterIP") != "" || text(manifest.Object, "spec", "type") == string(corev1.ServiceTypeExternalName) {
		return nil
	}
	return apierrors.NewInvalid(serviceKind, existing.id.name, field.ErrorList{field.Invalid(field.NewPath("spec", "clusterIP"), "", "field is immutable")})
}

// obstacleError is a refusal for an immutable field, and why the object was not replaced.
type obstacleError struct {
	refusal error
	why     string
}

func (o obstacleError) Error() string { return o.refusal.Error() + "; " + o.why }
func (o obstacleError) Unwrap() error { return o.refusal }

// replace deletes an object that has refused its manifest, if that is safe, and the manifest could then be created.
func (e *Engine) replace(
	ctx context.Context, extension *v1.ClusterExtension, manifest *unstructured.Unstructured, existing *live, refusal error, dryRun bool,
) (*live, error) {
	if !revision.MayReplace(existing.id.kind) {
		return nil, refusal
	}
	if err := e.trySuccessor(ctx, extension, manifest, existing); err != nil {
		return nil, err
	}
	if err := e.judgeReplacement(ctx, existing, manifest); errors.As(err, new(dataError)) {
		why := err.Error()
		if guard.HoldsValues(existing.id.kind) {
			why += "; to keep it, pause the extension, create the object anew as the revision has it but with those values, and resume"
		}
		return nil, obstacleError{refusal, why}
	} else if err != nil {
		return nil, err
	}
	if existing.id.kind == deploymentKind {
		if err := e.retainPods(ctx, extension, existing, dryRun); err != nil {
			return nil, err
		}
	}
	if dryRun {
		return existing, nil
	}
	// An account that is limited to the bundle's names does without.
	if err := e.retainGrant(ctx, extension, existing); err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	return e.removeToReplace(ctx, extension, existing, manifest)
}

// dataError is the guard's reason not to replace an object.
type dataError string

func (d dataError) Error() string { return "it is not replaced, since " + string(d) + "; back that up" }

func dataErrorOf(verdict guard.Verdict, err error) error {
	if err == nil && verdict.Keeps() {
		return dataError(verdict.Why)
	}
	return err
}

// judgeReplacement returns a dataError for an object that holds data which its successor, if it has one, lacks.
func (e *Engine) judgeReplacement(ctx context.Context, object *live, successor *unstructured.Unstructured) error {
	return dataErrorOf(e.guard.Begin(guard.Scope{Cause: guard.Replacement}).Judge(ctx, object.forGuard(successor)))
}

// removeToReplace returns the object as one that is being deleted.
func (e *Engine) removeToReplace(
	ctx context.Context, extension *v1.ClusterExtension, object *live, successor *unstructured.Unstructured,
) (*live, error) {
	removal := e.guard.Begin(guard.Scope{Cause: guard.Replacement})
	target := object.forGuard(successor)
	// While a certificate's Secret is absent or its Certificate lingers, the former provider may issue one that no caller trusts.
	target.AtOnce = successor == nil && (object.id.kind == secretKind || object.id.kind == certificateKind)
	if err := dataErrorOf(removal.Remove(ctx, extension, target)); err != nil {
		return nil, err
	}
	return e.noteDeleting(object), nil
}

// retainPods makes a Deployment's ReplicaSets the extension's own.
func (e *Engine) retainPods(ctx context.Context, extension *v1.ClusterExtension, deployment *live, dryRun bool) error {
	list, err := e.clients.metadata.Resource(replicaSets.resource).Namespace(deployment.id.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, set := range list.Items {
		if owner := metav1.GetControllerOf(&set); owner == nil || owner.UID != deployment.uid {
			continue
		}
		if e.inventory.get(objectID{replicaSetKind, set.Namespace, set.Name}) != nil && set.Annotations[v1.ReplacedDeploymentAnnotation] == deployment.id.name {
			continue // An earlier attempt has come this far.
		}
		marked := kube.Metadata(replicaSets.gvk)
		marked.ObjectMeta = metav1.ObjectMeta{
			Namespace: set.Namespace, Name: set.Name, UID: set.UID, Labels: v1.OwnerLabels(extension.Name),
			Annotations: map[string]string{v1.ReplacedDeploymentAnnotation: deployment.id.name},
		}
		body, err := json.Marshal(marked)
		if err != nil {
			return err
		}
		err = guard.PreferAccount(extension, func(as *v1.ClusterExtension) error {
			write := kube.Write{Extension: as, Object: observe(replicaSets, marked).identity(), DryRun: dryRun}
			object, err := e.patch(ctx, write, replicaSets, types.ApplyPatchType, body)
			if err == nil && !dryRun {
				e.inventory.learn(object)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// retainGrant copies a binding, so that its subjects are never without their rights.
func (e *Engine) retainGrant(ctx context.Context, extension *v1.ClusterExtension, binding *live) error {
	if binding.id.kind.Group != clusterRoleKind.Group {
		return nil
	}
	current, err := e.clients.body(ctx, binding)
	if err != nil {
		return err
	}
	delete(current.Object, "metadata")
	current.SetNamespace(binding.id.namespace)
	current.SetName(fmt.Sprintf("%.200s-replaced-%.8s", binding.id.name, binding.uid))
	current.SetLabels(v1.OwnerLabels(extension.Name))
	object, err := e.apply(ctx, extension, binding.kind, current, nil, false)
	if err == nil {
		e.inventory.learn(object)
	} else if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err) // A role that is gone grants nothing.
}

// standIns returns the ReplicaSets that are left of a Deployment which was replaced.
func (e *Engine) standIns(extension string, deployment objectID) []*live {
	if deployment.kind != deploymentKind {
		return nil
	}
	return slices.DeleteFunc(e.inventory.ownedBy(extension), func(object *live) bool {
		return object.id.kind != replicaSetKind || object.id.namespace != deployment.namespace || object.marks[v1.ReplacedDeploymentAnnotation] != deployment.name
	})
}

// stillServes reports whether a Deployment's former pods do its work.
func (e *Engine) stillServes(extension string, deployment objectID) bool {
	return slices.ContainsFunc(e.standIns(extension, deployment), func(set *live) bool { return set.available && !set.deleting })
}

// stopStandIns ends the former pods of a Deployment that must not run beside them. It reports whether any are left.
func (e *Engine) stopStandIns(ctx context.Context, extension *v1.ClusterExtension, manifest *unstructured.Unstructured) (left bool, err error) {
	if text(manifest.Object, "spec", "strategy", "type") != string(appsv1.RecreateDeploymentStrategyType) {
		return false, nil
	}
	for _, set := range e.standIns(extension.Name, idOf(revision.IdentityOf(manifest))) {
		if !set.deleting {
			_, failure := e.removeToReplace(ctx, extension, set, nil)
			if errors.As(failure, new(dataError)) {
				continue // The guard keeps it for what it may own, and has ended its pods.
			}
			err = errors.Join(err, failure)
		}
		left = true
	}
	return left, err
}
