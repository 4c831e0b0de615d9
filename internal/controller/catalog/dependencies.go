package catalog

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/resolve"
)

// discoveryLag is ample for the API server to list a CRD's kind once it has established it.
const discoveryLag = 2 * time.Second

// Dependencies holds back a catalog's bundle whose requirements are not met, and warns of a running one's.
type Dependencies struct {
	catalogs  *Catalogs
	discovery discovery.ServerResourcesInterface
	wake      func(extension string)

	mutex sync.Mutex
	// needy are the extensions that have requirements, and so must hear of what comes and goes.
	needy map[string]bool
	// next is the bundle that each extension is about to run.
	next map[string]nextBundle
}

type nextBundle struct {
	image string
	// own is what the bundle says of itself, and member that with its catalog's word added.
	own, member catalog.Member
}

func newDependencies(ctx context.Context, mgr manager.Manager, metadataClient metadata.Interface, catalogs *Catalogs, wake func(string)) (*Dependencies, error) {
	discoverer, err := discovery.NewDiscoveryClientForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	d := &Dependencies{catalogs: catalogs, discovery: discoverer, wake: wake, needy: map[string]bool{}, next: map[string]nextBundle{}}

	crds, err := watchNames(mgr, metadataClient, apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"), "", "")
	if err != nil {
		return nil, err
	}
	again := time.AfterFunc(discoveryLag, d.wakeNeedy)
	again.Stop()
	if _, err := crds.AddEventHandler(onChange(func() {
		d.wakeNeedy()
		again.Reset(discoveryLag)
	})); err != nil {
		return nil, err
	}

	extensions, err := mgr.GetCache().GetInformer(ctx, &v1.ClusterExtension{})
	if err != nil {
		return nil, err
	}
	events := onChange(d.wakeNeedy)
	events.UpdateFunc = func(before, after any) {
		if offerOf(before) != offerOf(after) {
			d.wakeNeedy()
		}
	}
	_, err = extensions.AddEventHandler(events)
	return d, err
}

// offerOf changes when what an extension gives to others does.
func offerOf(object any) string {
	if extension, ok := object.(*v1.ClusterExtension); ok && extension.DeletionTimestamp == nil {
		return extension.Annotations[v1.InstalledBundleAnnotation]
	}
	return ""
}

func (d *Dependencies) wakeNeedy() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	for extension := range d.needy {
		d.wake(extension)
	}
	clear(d.needy) // Each signs up again as it is checked.
}

// Forget drops what is kept about an extension that is being removed.
func (d *Dependencies) Forget(extension string) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	delete(d.needy, extension)
	delete(d.next, extension)
}

// Warnings names what the running bundle needs and the cluster lacks.
func (d *Dependencies) Warnings(ctx context.Context, extension string, running *v1.ClusterExtensionRevision) []string {
	if running == nil {
		return nil
	}
	own, warnings := catalog.MemberOf(recorded(running))
	missing, _, err := d.check(ctx, extension, own.Listed(d.catalogs.entry(ctx, *resolve.BundleOf(running))))
	if err != nil {
		return append(warnings, err.Error())
	}
	for _, requirement := range missing {
		warnings = append(warnings, fmt.Sprintf("missing dependency: %s needs %s", own.Bundle.Name, requirement))
	}
	return warnings
}

// recorded is as much of a bundle as its revision shows.
func recorded(rev *v1.ClusterExtensionRevision) *bundle.Bundle {
	identity := resolve.BundleOf(rev)
	content := &bundle.Bundle{Package: identity.Package, Name: identity.Name, Version: identity.Version}
	_ = json.Unmarshal([]byte(rev.Annotations[v1.PropertiesAnnotation]), &content.Properties) // Most bundles have none.
	return content
}

// Admit returns an error while the request's bundle must wait for its dependencies, and then notes that in resolved.
// Only a bundle from a catalog waits, and only before it gets a revision.
func (d *Dependencies) Admit(ctx context.Context, request applier.Request, resolved *resolve.Result) error {
	name, digest := request.Extension.Name, applier.DigestOf(request.Bundle.Image)
	if request.Bundle.Catalog == "" || resolved.Rollback || digest == request.InstalledDigest() {
		d.mutex.Lock()
		defer d.mutex.Unlock()
		delete(d.next, name)
		return nil
	}
	holds := func(rev *v1.ClusterExtensionRevision) bool { return rev.Spec.Key.BundleDigest == digest }
	if request.History.Live().Last(holds) != nil {
		return nil
	}
	member, err := d.noteNext(ctx, request, resolved.Bundle, request.History.Last(holds))
	if err != nil {
		return err
	}
	missing, cluster, err := d.check(ctx, name, member)
	if err != nil || len(missing) == 0 || cluster.Deadlocked(member, d.othersNext(name)) {
		return err
	}

	needs := fmt.Sprintf("%s %s needs %s", member.Package, member.Bundle.Version, strings.Join(missing, ", "))
	if request.InstalledDigest() != "" {
		meta.SetStatusCondition(&resolved.Conditions, condition(v1.TypeUpgradeAvailable, metav1.ConditionTrue, v1.ReasonMissingDependencies, needs))
	}
	return fmt.Errorf(`waiting for dependencies: %s; install or upgrade them; "revisor install %s --name %s --with-dependencies" adds those that are absent`, needs, member.Package, name)
}

// noteNext reads the bundle once for each image: from an archived revision if there is one, else from the registry.
func (d *Dependencies) noteNext(ctx context.Context, request applier.Request, chosen resolve.Bundle, archived *v1.ClusterExtensionRevision) (catalog.Member, error) {
	d.mutex.Lock()
	next := d.next[request.Extension.Name]
	d.mutex.Unlock()
	var stored []byte
	if archived == nil {
		// Asking at every pass also keeps the pulled content at hand for when the wait ends.
		var err error
		if stored, err = request.Renderer.Pull(ctx, request.Bundle.Image); err != nil {
			return catalog.Member{}, err
		}
	}
	switch {
	case next.image == request.Bundle.Image:
	case archived != nil:
		next.own, _ = catalog.MemberOf(recorded(archived))
	default:
		content, err := bundle.Decode(stored)
		if err != nil {
			return catalog.Member{}, err
		}
		next.own, _ = catalog.MemberOf(content) // Its warnings show once it runs.
	}
	next.image, next.member = request.Bundle.Image, next.own.Listed(d.catalogs.entry(ctx, chosen))
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.next[request.Extension.Name] = next
	return next.member, nil
}

func (d *Dependencies) othersNext(extension string) []catalog.Member {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	var members []catalog.Member
	for name, next := range d.next {
		if name != extension {
			members = append(members, next.member)
		}
	}
	return members
}

// check returns what the member lacks, and the cluster that it was checked against.
func (d *Dependencies) check(ctx context.Context, extension string, member catalog.Member) ([]string, catalog.Cluster, error) {
	if len(member.Bundle.Requires) == 0 {
		return nil, catalog.Cluster{}, nil
	}
	// Signing up before looking leaves no gap for a change to fall into.
	d.mutex.Lock()
	d.needy[extension] = true
	d.mutex.Unlock()

	var list v1.ClusterExtensionList
	if err := d.catalogs.cache.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, catalog.Cluster{}, fmt.Errorf("checking dependencies: %w", err)
	}
	var failure error
	served := map[schema.GroupVersion][]metav1.APIResource{}
	cluster := catalog.Cluster{Installed: catalog.InstalledBy(list.Items), Serves: func(api catalog.API) bool {
		version := schema.GroupVersion{Group: api.Group, Version: api.Version}
		if _, asked := served[version]; !asked {
			served[version] = nil
			if resources, err := d.discovery.ServerResourcesForGroupVersion(version.String()); err == nil {
				served[version] = resources.APIResources
			} else if !apierrors.IsNotFound(err) {
				failure = fmt.Errorf("checking the dependency on %s: %w", api, err)
			}
		}
		return slices.ContainsFunc(served[version], func(r metav1.APIResource) bool { return r.Kind == api.Kind })
	}}
	missing := cluster.Missing(member)
	return missing, cluster, failure
}
