package helm

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/migrate"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
)

// A tool that drives Helm would install the release again once that is hidden, or uninstall it.

var (
	fluxRelease = schema.GroupKind{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"}
	k3sChart    = schema.GroupKind{Group: "helm.cattle.io", Kind: "HelmChart"}
)

// driving is what the cluster has of the objects that drive releases.
type driving struct {
	servesFlux bool
	// flux and k3s name the HelmReleases and the HelmCharts.
	flux, k3s []client.ObjectKey
}

func readDriving(ctx context.Context, c client.Client) (found driving, _ error) {
	_, err := c.RESTMapper().RESTMapping(fluxRelease)
	found.servesFlux = err == nil
	if err != nil && !meta.IsNoMatchError(err) {
		return found, err
	}
	objects, err := migrate.ListKinds(ctx, c, []schema.GroupKind{fluxRelease, k3sChart})
	for _, o := range objects {
		if o.Kind == fluxRelease.Kind {
			found.flux = append(found.flux, client.ObjectKeyFromObject(o))
		} else {
			found.k3s = append(found.k3s, client.ObjectKeyFromObject(o))
		}
	}
	return found, err
}

// obstacleTo returns the first sign that a tool manages a release, or nil.
func (d driving) obstacleTo(newest version, objects []*object, managers []string) error {
	const stop = "have that let go of the release without uninstalling it"
	if owners := newest.GetOwnerReferences(); len(owners) > 0 {
		return obstacle(codeManaged, stop+", and take that owner off the release's "+newest.GetKind()+"s",
			"%s %s owns the release", owners[0].Kind, owners[0].Name)
	}
	var fluxHasLeft bool
	for _, live := range append(slices.Clone(objects), newest.object) {
		set := live.GetLabels()
		key := client.ObjectKey{Namespace: set[fluxPrefix+"namespace"], Name: set[fluxPrefix+"name"]}
		cure := fmt.Sprintf(`run "flux suspend helmrelease %s -n %s", and then delete that HelmRelease, also from Git; `+
			"Flux uninstalls none that is suspended", key.Name, key.Namespace)
		switch {
		case live.GetAnnotations()["argocd.argoproj.io/tracking-id"] != "":
			return obstacle(codeMayBeManaged, "delete its Application without cascading",
				"Argo CD tracks %s, and would fight over it", move.IdentityOf(live))
		case key.Name == "":
		case slices.Contains(d.flux, key):
			return obstacle(codeManaged, cure, "Flux manages it as the HelmRelease %s, and would install it again", key)
		case !d.servesFlux:
			return obstacle(codeMayBeManaged, cure,
				"Flux has installed it as the HelmRelease %s, and may do so again from another cluster", key)
		default:
			fluxHasLeft = true
		}
	}
	for _, key := range d.k3s {
		if key.Name == newest.GetLabels()["name"] {
			return obstacle(codeMayBeManaged, stop, "the HelmChart %s has its name, and would install it again", key)
		}
	}
	for _, manager := range managers {
		if !isHelmsCommand(manager) && (manager != "helm-controller" || !fluxHasLeft) {
			return obstacle(codeMayBeManaged, stop, "%s has written its objects, and may install it again", manager)
		}
	}
	return nil
}

// isHelmsCommand allows for names such as helm3, helm-v4.1 and helm.exe.
func isHelmsCommand(manager string) bool {
	rest, found := strings.CutPrefix(strings.TrimSuffix(manager, ".exe"), fieldManager)
	return found && strings.Trim(rest, "-_.v0123456789") == ""
}
