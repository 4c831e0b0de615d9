package guard

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

var (
	deploymentKind = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	claimKind      = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	widgetKind     = schema.GroupKind{Group: "example.com", Kind: "Widget"}
	filled         = contents{description: "it has data"}
	unread         = contents{description: "it cannot be read", unreadable: true}
)

func TestDecide(t *testing.T) {
	const keep, remove = v1.CRDPolicyKeep, v1.CRDPolicyDelete
	for name, test := range map[string]struct {
		facts
		want Action
	}{
		"a pruned Deployment takes nothing along": {facts{kind: deploymentKind}, DeleteAlone},
		"nor does a replaced one":                 {facts{kind: deploymentKind, cause: Replacement}, DeleteAlone},
		"a ReplicaSet takes its pods":             {facts{kind: kube.ReplicaSet}, DeleteWithDependents},
		"an uninstall cleans up by cascade":       {facts{kind: deploymentKind, cause: Uninstall}, DeleteWithDependents},
		"but not where that reaches data":         {facts{kind: deploymentKind, cause: Uninstall, ownsData: true}, DeleteAlone},
		"a Secret without data is pruned":         {facts{kind: kube.Secret}, DeleteAlone},
		"a filled Secret is not":                  {facts{kind: kube.Secret, contents: filled}, Keep},
		"crds: Keep is not about Secrets":         {facts{kind: kube.Secret, policy: keep}, DeleteAlone},
		"crds: Delete gives a filled Secret up":   {facts{kind: kube.Secret, cause: Uninstall, policy: remove, contents: filled}, DeleteWithDependents},
		"a Secret that cannot be read stays":      {facts{kind: kube.Secret, cause: Uninstall, contents: unread}, KeepUnread},
		"crds: Keep keeps an empty CRD":           {facts{kind: kube.CRD, policy: keep}, Keep},
		"but lets it be replaced":                 {facts{kind: kube.CRD, cause: Replacement, policy: keep}, DeleteAlone},
		"an uninstall keeps a CRD for another":    {facts{kind: kube.CRD, cause: Uninstall, siblingInUse: "other"}, Keep},
		"a prune does not":                        {facts{kind: kube.CRD, siblingInUse: "other"}, DeleteAlone},
		"nor does crds: Delete":                   {facts{kind: kube.CRD, cause: Uninstall, policy: remove, siblingInUse: "other"}, DeleteWithDependents},
		"a resource policy holds in a prune":      {facts{kind: deploymentKind, markedKeep: true}, Keep},
		"and under crds: Delete":                  {facts{kind: kube.Secret, cause: Uninstall, policy: remove, markedKeep: true}, Keep},
		"but not for a CRD then":                  {facts{kind: kube.CRD, cause: Uninstall, policy: remove, markedKeep: true}, DeleteWithDependents},
		"nor for a replacement":                   {facts{kind: deploymentKind, cause: Replacement, markedKeep: true}, DeleteAlone},
		"a custom resource takes its pods along":  {facts{kind: widgetKind}, DeleteWithDependents},
		"but not its data":                        {facts{kind: widgetKind, ownsData: true}, DeleteAlone},
		"a claim stays even then":                 {facts{kind: claimKind, cause: Uninstall, policy: remove}, Keep},
	} {
		if got := decide(test.facts); got.Action != test.want || got.Keeps() && got.Why == "" {
			t.Errorf("%s: got %+v, want the action %d", name, got, test.want)
		}
	}
}

func TestOnlyAnUninstallThatAsksForItDeletesData(t *testing.T) {
	for _, kind := range []schema.GroupKind{kube.Secret, kube.ConfigMap, kube.CRD} {
		for _, cause := range []Cause{Prune, Replacement, Uninstall, Migration} {
			for _, policy := range []v1.CRDPolicy{"", v1.CRDPolicyKeepIfUsed, v1.CRDPolicyKeep, v1.CRDPolicyDelete} {
				for _, found := range []contents{filled, unread} {
					f := facts{kind: kind, cause: cause, policy: policy, contents: found}
					if asked := cause == Uninstall && policy == v1.CRDPolicyDelete; decide(f).Keeps() == asked {
						t.Errorf("%+v: got %+v", f, decide(f))
					}
				}
				if f := (facts{kind: kind, cause: cause, policy: policy}); cause != Uninstall && decide(f).Action == DeleteWithDependents {
					t.Errorf("%+v deletes by cascade", f)
				}
			}
		}
	}
}
