package olmv0

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/check/rbac"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// Operators look each other up in OLMv0's records, and take one that has none for uninstalled.
// Only their rights show who might.

// rights are the cluster's roles and bindings, with the operators that each ServiceAccount belongs to.
type rights struct {
	policy  rbac.Policy
	holders map[client.ObjectKey][]string
}

func (c *Cluster) readRights(ctx context.Context, reader client.Reader) (rights, error) {
	found := rights{holders: c.accounts()}
	for _, kind := range []string{"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"} {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(rbacv1.SchemeGroupVersion.WithKind(kind + "List"))
		if err := reader.List(ctx, &list); err != nil {
			return found, fmt.Errorf("listing each %s: %w", kind, err)
		}
		if err := each(list.Items, func(item object) error { return found.policy.Add(&item) }); err != nil {
			return found, err
		}
	}
	kind := corev1.SchemeGroupVersion.WithKind(rbacv1.ServiceAccountKind)
	accounts, err := kube.ListMetadata(ctx, reader, kind, client.HasLabels{v1.OwnerNameLabel})
	for _, account := range accounts {
		key := client.ObjectKeyFromObject(account)
		found.holders[key] = append(found.holders[key], "the extension "+account.Labels[v1.OwnerNameLabel])
	}
	return found, err
}

func holderOf(csv *v1alpha1.ClusterServiceVersion) string {
	return "the operator " + csv.Namespace + "/" + csv.Name
}

// accounts returns the CSVs that run as each ServiceAccount, or ask for rights for it.
func (c *Cluster) accounts() map[client.ObjectKey][]string {
	holders := map[client.ObjectKey][]string{}
	for _, csv := range c.CSVs {
		strategy, names := csv.Spec.InstallStrategy.StrategySpec, sets.New[string]()
		for _, permission := range slices.Concat(strategy.Permissions, strategy.ClusterPermissions) {
			names.Insert(permission.ServiceAccountName)
		}
		for _, deployment := range strategy.DeploymentSpecs {
			names.Insert(cmp.Or(deployment.Spec.Template.Spec.ServiceAccountName, rbac.DefaultAccount))
		}
		for name := range names {
			key := client.ObjectKey{Namespace: csv.Namespace, Name: name}
			holders[key] = append(holders[key], holderOf(&csv))
		}
	}
	return holders
}

// readersOf returns the kinds of an operator's records that each operator's rules name. unsure are the operators that
// may read them only by a wildcard for every API group, and the accounts that belong to no known operator.
func (r rights) readersOf(
	s *v1alpha1.Subscription, csv *v1alpha1.ClusterServiceVersion,
) (readers map[string][]string, unsure []string) {
	readers = map[string][]string{}
	for _, binding := range r.policy.Bindings {
		rules, records := r.policy.Roles[binding.Role].Rules, recordsIn(binding.Namespace, s, csv)
		namesGroup := func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.APIGroups, v1alpha1.GroupName) }
		kinds, mayRead := readable(where(rules, namesGroup), records), len(readable(rules, records)) > 0
		for _, subject := range binding.Subjects {
			account := client.ObjectKey{Namespace: subject.Namespace, Name: subject.Name}
			switch holders := r.holders[account]; {
			case len(kinds) > 0 && len(holders) > 0:
				for _, holder := range holders {
					readers[holder] = sets.List(sets.New(readers[holder]...).Insert(kinds...))
				}
			case len(kinds) > 0 && subject.Kind == rbacv1.ServiceAccountKind && !isPlatforms(account.Namespace):
				unsure = append(unsure, "the ServiceAccount "+account.String())
			case mayRead:
				unsure = append(unsure, holders...)
			}
		}
	}
	return readers, sets.List(sets.New(unsure...).Difference(sets.KeySet(readers)).Delete(holderOf(csv)))
}

// isPlatforms is for the namespaces of consoles and monitoring, which read OLMv0's records only to show them.
func isPlatforms(namespace string) bool {
	return strings.HasPrefix(namespace, "openshift-") || strings.HasPrefix(namespace, "kube-")
}

// recordsIn returns, by kind, the names of the records that a binding in a namespace, or in none, can reach.
func recordsIn(namespace string, s *v1alpha1.Subscription, csv *v1alpha1.ClusterServiceVersion) map[string]string {
	records := map[string]string{}
	if targets := watched(csv); len(targets) == 0 || slices.Contains(targets, namespace) {
		records[csvKind] = csv.Name // OLMv0 copies it there.
	}
	if namespace == "" || namespace == csv.Namespace {
		records[csvKind], records[conditionKind] = csv.Name, csv.Name
		records[subscriptionType.Kind], records[planType.Kind] = s.Name, ""
	}
	if namespace == "" {
		records[operatorType.Kind] = operator{namespace: s.Namespace, pkg: s.Spec.Package}.name()
	}
	return records
}

// readable returns the kinds of the records that some rules allow to be read.
func readable(rules []rbacv1.PolicyRule, records map[string]string) []string {
	return where(slices.Sorted(maps.Keys(records)), func(kind string) bool {
		return slices.ContainsFunc([]string{"get", "list", "watch"}, func(verb string) bool {
			return rbac.Rules{"": rules}.Covers("", rbacv1.PolicyRule{
				Verbs: []string{verb}, APIGroups: []string{v1alpha1.GroupName},
				Resources: []string{strings.ToLower(kind) + "s"}, ResourceNames: []string{records[kind]},
			})
		})
	})
}

// findReaders names each operator that may miss the records which a move deletes.
func (d *draft) findReaders() {
	readers, unsure := d.rights.readersOf(d.subscription, d.csv)
	// Its OperatorCondition comes along if it uses that.
	own := sets.New(readers[holderOf(d.csv)]...).Delete(conditionKind)
	if delete(readers, holderOf(d.csv)); d.bundle != nil {
		own.Insert(d.bundle.RecordKinds()...)
	}
	if len(own) > 0 {
		d.plan.Obstacles.add(codeReadsRecords, "leave it with OLMv0 unless its makers say that it runs without",
			"its rules name OLMv0's records (%s), and it may fail without its own", strings.Join(sets.List(own), ", "))
	}
	for _, reader := range slices.Sorted(maps.Keys(readers)) {
		d.plan.Obstacles.add(codeReadByOthers, "leave it with OLMv0 if that operator looks for this one",
			"%s may read its records (%s), and may take it for uninstalled", reader, strings.Join(readers[reader], ", "))
	}
	if len(unsure) > 0 {
		d.plan.Notes.Add("these may read OLMv0's records too, and would not find it there: %s",
			strings.Join(unsure, ", "))
	}
}
