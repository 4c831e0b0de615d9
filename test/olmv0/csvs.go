package olmv0

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/revisor-k8s/revisor/internal/kube"
)

const finalizer = "operators.coreos.com/csv-cleanup"

func (o *OLM) listCSVs(ctx context.Context) (originals, copies []*csv, _ error) {
	var list v1alpha1.ClusterServiceVersionList
	err := o.olm.List(ctx, &list)
	for i := range list.Items {
		if item := &list.Items[i]; item.Labels[v1alpha1.CopiedLabelKey] != "" {
			copies = append(copies, item)
		} else {
			originals = append(originals, item)
		}
	}
	return originals, copies, err
}

func (o *OLM) syncCSVs(ctx context.Context) error {
	originals, copies, err := o.listCSVs(ctx)
	if err != nil {
		return err
	}
	// The garbage collector then takes the roles in their namespaces.
	for _, copied := range copies {
		if !slices.ContainsFunc(originals, func(c *csv) bool {
			return c.Name == copied.Name && c.Namespace == copied.Labels[v1alpha1.CopiedLabelKey]
		}) {
			err = errors.Join(err, client.IgnoreNotFound(o.olm.Delete(ctx, copied)))
		}
	}
	for _, original := range originals {
		if failure := o.syncCSV(ctx, original, originals, copies); failure != nil {
			err = errors.Join(err, fmt.Errorf("CSV %s: %w", original.Name, failure))
		}
	}
	return err
}

func (o *OLM) syncCSV(ctx context.Context, c *csv, originals, copies []*csv) error {
	if c.DeletionTimestamp != nil {
		return o.finalize(ctx, c)
	}
	group, err := o.groupOf(ctx, c)
	if err != nil {
		return err
	}
	if err := kube.Edit(ctx, o.olm, c, func() {
		controllerutil.AddFinalizer(c, finalizer)
		c.Annotations = labels.Merge(c.Annotations, labels.Set{
			operatorsv1.OperatorGroupAnnotationKey: group.Name, operatorsv1.OperatorGroupNamespaceAnnotationKey: c.Namespace,
			operatorsv1.OperatorGroupTargetsAnnotationKey: strings.Join(group.Status.Namespaces, ","),
		})
	}); err != nil {
		return err
	}
	if copies, err = o.copyCSV(ctx, c, copies); err != nil {
		return err
	}
	if c.Status.Reason == v1alpha1.CSVReasonComponentFailedNoRetry && group.Spec.ServiceAccountName == "" {
		return nil
	}
	in := &installation{OLM: o, csv: c, group: group}
	phase, message, err := in.next(ctx, originals)
	if err != nil {
		return err
	}
	reason := map[bool]v1alpha1.ConditionReason{true: v1alpha1.CSVReasonInstallSuccessful, false: v1alpha1.CSVReasonWaiting}[phase == v1alpha1.CSVPhaseSucceeded]
	if phase != c.Status.Phase || reason != c.Status.Reason || message != c.Status.Message {
		c.Status.Phase, c.Status.Reason, c.Status.Message = phase, reason, message
		if err := o.olm.Status().Update(ctx, c); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	if phase != v1alpha1.CSVPhaseSucceeded {
		return nil
	}
	return errors.Join(o.copyRoles(ctx, c, copies), o.putUserRoles(ctx, c))
}

// next takes a CSV one phase on. Only InstallReady writes, so a freeze that comes first conflicts with the way there.
func (in *installation) next(ctx context.Context, all []*csv) (_ v1alpha1.ClusterServiceVersionPhase, message string, err error) {
	c := in.csv
	if in.recordsOnly {
		return v1alpha1.CSVPhaseSucceeded, "", in.install(ctx)
	}
	successor := slices.IndexFunc(all, func(other *csv) bool { return other.Namespace == c.Namespace && other.Spec.Replaces == c.Name })
	switch c.Status.Phase {
	case v1alpha1.CSVPhasePending:
		if slices.ContainsFunc(all, func(other *csv) bool {
			return other.Namespace == c.Namespace && other.Name == c.Spec.Replaces && other.Status.Phase != v1alpha1.CSVPhaseReplacing
		}) {
			return v1alpha1.CSVPhasePending, "the former CSV is not being replaced yet", nil
		}
		if message, err = in.unmet(ctx); message != "" {
			return v1alpha1.CSVPhasePending, message, err
		}
		return v1alpha1.CSVPhaseInstallReady, "", err
	case v1alpha1.CSVPhaseInstallReady:
		return v1alpha1.CSVPhaseInstalling, "", in.install(ctx)
	case v1alpha1.CSVPhaseInstalling, v1alpha1.CSVPhaseSucceeded:
		succeeded := c.Status.Phase == v1alpha1.CSVPhaseSucceeded
		if succeeded && successor >= 0 {
			return v1alpha1.CSVPhaseReplacing, "", nil
		}
		wrong, unready, err := in.inspect(ctx)
		switch {
		case wrong != "" || unready != "" && succeeded:
			return v1alpha1.CSVPhasePending, wrong + unready, err
		case unready != "":
			return v1alpha1.CSVPhaseInstalling, unready, err
		}
		return v1alpha1.CSVPhaseSucceeded, "install strategy completed with no errors", err
	case v1alpha1.CSVPhaseReplacing:
		if successor >= 0 && all[successor].Status.Phase == v1alpha1.CSVPhaseSucceeded {
			err = in.olm.Delete(ctx, c)
		}
		return v1alpha1.CSVPhaseReplacing, "", err
	}
	return v1alpha1.CSVPhasePending, "", nil
}

// unmet asks for the first right of each set of permissions, whichever role gives it.
func (in *installation) unmet(ctx context.Context) (string, error) {
	c, strategy := in.csv, in.csv.Spec.InstallStrategy.StrategySpec
	if least, _ := semver.ParseTolerant(c.Spec.MinKubeVersion); least.Major > 1 {
		return "the cluster is older than " + c.Spec.MinKubeVersion, nil
	}
	for i, permission := range slices.Concat(strategy.Permissions, strategy.ClusterPermissions) {
		at := slices.IndexFunc(permission.Rules, func(rule rbacv1.PolicyRule) bool { return len(rule.Resources) > 0 && len(rule.ResourceNames) == 0 })
		if at < 0 {
			continue
		}
		rule := permission.Rules[at]
		asked := &authorizationv1.ResourceAttributes{Verb: rule.Verbs[0], Group: rule.APIGroups[0]}
		if asked.Resource, asked.Subresource, _ = strings.Cut(rule.Resources[0], "/"); i < len(strategy.Permissions) {
			asked.Namespace = c.Namespace
		}
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + c.Namespace + ":" + permission.ServiceAccountName, ResourceAttributes: asked,
		}}
		if err := in.olm.Create(ctx, review); err != nil || !review.Status.Allowed {
			// The API server learns of a role a moment after its event, so this is tried again.
			return "", errors.Join(err, fmt.Errorf("%s may not %s %s", permission.ServiceAccountName, asked.Verb, asked.Resource))
		}
	}
	return "", nil
}

// finalize deletes by label, whatever the propagation policy.
func (o *OLM) finalize(ctx context.Context, c *csv) error {
	if !controllerutil.ContainsFinalizer(c, finalizer) {
		return nil
	}
	for _, kind := range []client.Object{&rbacv1.ClusterRoleBinding{}, &rbacv1.ClusterRole{}, &admissionv1.MutatingWebhookConfiguration{}, &admissionv1.ValidatingWebhookConfiguration{}} {
		if err := o.olm.DeleteAllOf(ctx, kind, client.MatchingLabels(ownerLabels(c))); err != nil {
			return err
		}
	}
	return client.IgnoreNotFound(kube.Edit(ctx, o.olm, c, func() { controllerutil.RemoveFinalizer(c, finalizer) }))
}

// answerDeletions turns off the conversion that a deleted CSV had, whoever has the CRD by now.
func (o *OLM) answerDeletions(ctx context.Context) error {
	for uid, value := range o.deleted.Range {
		gone, _ := value.(*csv)
		originals, _, err := o.listCSVs(ctx)
		_, annotated := gone.Annotations[operatorsv1.OperatorGroupTargetsAnnotationKey]
		replaced := slices.ContainsFunc(originals, func(c *csv) bool { return c.Namespace == gone.Namespace && c.Spec.Replaces == gone.Name })
		for _, webhook := range gone.Spec.WebhookDefinitions {
			for _, name := range webhook.ConversionCRDs {
				if crd := (&apiextensionsv1.CustomResourceDefinition{}); annotated && !replaced && o.olm.Get(ctx, client.ObjectKey{Name: name}, crd) == nil {
					crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}
					err = errors.Join(err, o.olm.Update(ctx, crd))
				}
			}
		}
		if err != nil {
			return err
		}
		o.deleted.Delete(uid)
	}
	return nil
}
