package steps

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// marked is an object's labels, annotations and owners, which tell whose it is.
type marked struct {
	marks, resourceVersion string
	revisors               bool
}

var olmV0Marks = regexp.MustCompile(`olm\.(managed|owner|copiedFrom|permissions|deployment-spec|webhook)|operators\.coreos\.com/|installed-alongside|owner:ClusterServiceVersion|owner:customresourcedefinition`)

// marks returns every object that an operator can have, by its kind and name.
func (o *underOLMv0) marks() (map[string]marked, error) {
	kinds := revision.KnownKinds()
	for _, kind := range []string{"ClusterServiceVersion", "Subscription", "Operator"} {
		kinds = append(kinds, schema.GroupKind{Group: "operators.coreos.com", Kind: kind})
	}
	all := map[string]marked{}
	for _, kind := range kinds {
		mapping, err := o.mapper.RESTMapping(kind)
		if meta.IsNoMatchError(err) || kind.Kind == "ReplicaSet" {
			continue
		} else if err != nil {
			return nil, err
		}
		objects, err := kube.ListMetadata(o.ctx, o.client, mapping.GroupVersionKind)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			if kind.Kind == "ConfigMap" && object.Namespace == systemNamespace { // A catalog's index stays.
				continue
			}
			delete(object.Annotations, "deployment.kubernetes.io/revision")
			if kind.Kind == "Subscription" {
				delete(object.Annotations, revisorv1.BundleReferenceAnnotation)
				delete(object.Annotations, "olm.generated-by") // Its InstallPlan does not come back.
			}
			marks := fmt.Sprint(object.Labels, slices.Sorted(maps.Keys(object.Annotations)))
			for _, owner := range object.OwnerReferences {
				marks += " owner:" + owner.Kind + "/" + owner.Name
			}
			all[kind.Kind+" "+object.Namespace+"/"+object.Name] = marked{marks, object.ResourceVersion, object.Labels[revisorv1.OwnerNameLabel] != ""}
		}
	}
	return all, nil
}

func (o *underOLMv0) watchOver() (err error) {
	if err := o.awaitRest(); err != nil {
		return err
	}
	if o.before, err = o.marks(); err != nil {
		return err
	}
	o.witness, err = o.startWitness()
	return err
}

// nothingLeft lets OLMv0 have its say first. What it had made must be gone, or be an extension's and have none of its marks.
func (o *underOLMv0) nothingLeft(bystander string) error {
	return o.eventually(func() error {
		restErr := o.olm.AtRest(o.ctx)
		now, err := o.marks()
		if err := cmp.Or(restErr, err); err != nil {
			return err
		}
		var spared int
		for name, was := range o.before {
			is, exists := now[name]
			switch {
			case bystander != "" && strings.Contains(name+was.marks, bystander):
				if spared++; is != was {
					return finalError{fmt.Errorf("%s has been touched: it had %v, and has %v", name, was, is)}
				}
				delete(now, name)
			case exists && olmV0Marks.MatchString(was.marks) && !is.revisors && !strings.HasPrefix(is.marks, "map[olm.managed:true] [] owner:OperatorCondition"):
				err = errors.Join(err, fmt.Errorf("%s is left", name))
			}
		}
		for name, is := range now {
			// OLMv0 keeps a Role and a binding for an OperatorCondition that an extension has.
			ofCondition := strings.Contains(is.marks, "owner:OperatorCondition")
			if kind, _, _ := strings.Cut(name, " "); olmV0Marks.MatchString(is.marks) && !ofCondition || slices.Contains([]string{"ClusterServiceVersion", "Subscription", "Operator"}, kind) {
				err = errors.Join(err, fmt.Errorf("%s is there, with %s", name, is.marks))
			}
		}
		if bystander != "" && spared == 0 {
			return finalError{fmt.Errorf("nothing was of %q", bystander)}
		}
		return err
	})
}

func (o *underOLMv0) asBefore() error {
	return o.matchesBefore(func(marks string) string { return marks })
}

var deploymentHash = regexp.MustCompile(`olm\.deployment-spec-hash:\w+`)

// asBeforeWithAnotherCA allows for the hash that OLMv0 keeps of a Deployment, into which its CA goes.
func (o *underOLMv0) asBeforeWithAnotherCA() error {
	return o.matchesBefore(func(marks string) string { return deploymentHash.ReplaceAllString(marks, "a hash") })
}

func (o *underOLMv0) matchesBefore(gist func(marks string) string) error {
	if err := o.awaitRest(); err != nil {
		return err
	}
	return o.eventually(func() error {
		now, err := o.marks()
		both := maps.Clone(o.before)
		maps.Copy(both, now)
		for _, name := range slices.Sorted(maps.Keys(both)) {
			if was, is := o.before[name].marks, now[name].marks; gist(was) != gist(is) {
				err = errors.Join(err, fmt.Errorf("%s had %s, and has %s", name, cmp.Or(was, "no existence"), cmp.Or(is, "gone")))
			}
		}
		return err
	})
}
