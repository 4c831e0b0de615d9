package helm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	releasecommon "helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/migrate/edits"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
)

const (
	deployed  = string(releasecommon.StatusDeployed)
	valuesKey = "values.yaml"
)

// draft is a plan in the making.
type draft struct {
	// env reads the Secrets that the move has yet to create.
	env      preview.Env
	request  Request
	plan     *Plan
	versions []version
	release  *releasev1.Release

	// source is the chart in the repository, and bundle its content.
	source revision.Bundle
	bundle *bundle.Bundle
	values values
	// exposure says which of the values may be shown, and secrets has the texts of the others.
	exposure exposure
	secrets  []string
	// output is the release's manifest and hooks, with the chart's crds/, whose objects are those of fromCRDs.
	output   chart.Output
	fromCRDs sets.Set[v1.ObjectIdentity]
	// objects are the output's, and live has those of them that exist.
	objects []*object
	live    map[v1.ObjectIdentity]*object

	config render.Config
	// settledPatches counts those that have been rendered. A later one must come after them.
	settledPatches int
	// pairs have the manifests of a controller with no proxy and no mirrors, and rendered those of this one.
	pairs    []edits.Pair
	rendered extension.Rendered
}

func newDraft(env preview.Env, request Request, plan *Plan, versions []version) *draft {
	env.Cluster.WithWatch, env.Images = &pending{WithWatch: env.Cluster.WithWatch}, &pulledOnce{Images: env.Images}
	return &draft{env: env, request: request, plan: plan, versions: versions}
}

func (d *draft) newest() version { return d.versions[len(d.versions)-1] }

// unsettled returns the obstacle of a release whose newest version does not say what runs.
func unsettled(versions []version, key client.ObjectKey) error {
	newest := versions[len(versions)-1]
	if slices.ContainsFunc(versions, func(v version) bool { return v.GetKind() != newest.GetKind() }) {
		return obstacle(codeNotSettled, `delete those that "helm history" does not show under your HELM_DRIVER`,
			"Helm has one release of that name in Secrets, and another in ConfigMaps")
	}
	cure := `mend it with "helm upgrade"`
	for _, v := range versions {
		if v.status() == deployed {
			cure = fmt.Sprintf(`mend it with "helm upgrade", or run "helm rollback %s %d -n %s"`,
				key.Name, v.number(), key.Namespace)
		}
	}
	switch status := releasecommon.Status(newest.status()); {
	case status == releasecommon.StatusDeployed:
		return nil
	case status == releasecommon.StatusUninstalled || status == releasecommon.StatusUninstalling:
		cure = `let that end, and use "revisor install"`
	case status.IsPending():
		cure = fmt.Sprintf(`wait for Helm; if that was cut off, run "helm rollback %s %d -n %s"`,
			key.Name, max(1, newest.number()-1), key.Namespace)
	}
	return obstacle(codeNotSettled, cure, "its revision %d is %s, so what runs is not known",
		newest.number(), newest.status())
}

func (d *draft) readRelease(context.Context) (err error) {
	newest, key := d.newest(), d.request.Release
	if d.release, err = newest.decode(); err != nil {
		return err
	}
	metadata := d.release.Chart.Metadata
	d.plan.Chart, d.plan.Version = metadata.Name, metadata.Version
	d.plan.Record.Release = Release{key.Namespace, key.Name, newest.number(), newest.GetUID()}
	d.plan.Record.Extension = &v1.ClusterExtension{
		TypeMeta: metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: v1.ClusterExtensionKind},
		ObjectMeta: metav1.ObjectMeta{
			Name: d.request.Name, Annotations: map[string]string{
				movedFromAnnotation: key.String(), v1.HelmRevisionAnnotation: strconv.Itoa(newest.number()),
			},
		},
		Spec: v1.ClusterExtensionSpec{
			Namespace: cmp.Or(d.release.Namespace, key.Namespace),
			Source: v1.SourceConfig{SourceType: v1.SourceTypeChart, Chart: &v1.ChartSource{
				Repository: d.request.Repository, Name: metadata.Name, Version: metadata.Version, ReleaseName: key.Name,
			}},
		},
	}
	d.plan.Record.Extension.Spec.Install.CollisionProtection = v1.CollisionProtectionIfNoController
	return unsettled(d.versions, key)
}

func (d *draft) nameExtension(ctx context.Context) error {
	r := d.plan.Record
	existing, err := move.Get(ctx, d.env.Cluster, move.IdentityOf(r.Extension))
	switch {
	case err != nil:
		return err
	case existing != nil && (r.Stage != move.Begun || !r.isOf(existing)):
		return obstacle(codeName, "give another with --name", "there is an extension %s already", r.Extension.Name)
	case d.env.Controller.Helm:
		return obstacle(codeInvalid, "run the controller without --applier=helm", "that applier takes no chart")
	}
	return d.admit(ctx)
}

// admit has the API server validate the extension, which it does before it finds that the name is taken.
func (d *draft) admit(ctx context.Context) error {
	err := d.env.Cluster.Create(ctx, d.plan.Record.Extension.DeepCopy(), client.DryRunAll)
	if client.IgnoreAlreadyExists(err) != nil {
		return obstacle(codeInvalid, "correct --repo or --name, if one of them is meant",
			"the API server refuses its extension: %v", err)
	}
	return nil
}

func (d *draft) pull(ctx context.Context) (err error) {
	var fetched registry.Fetched
	if d.source, _, err = d.env.Inputs(ctx, d.plan.Record.Extension.DeepCopy()); err == nil {
		fetched, err = d.env.Images.Fetch(ctx, d.source.Image)
	}
	if err == nil {
		d.bundle, err = bundle.Decode(fetched.Content)
	}
	if err != nil {
		return obstacle(codePull, "give the repository that it was installed from, without the chart's name; "+
			"this command needs a login and mirrors as the controller does",
			"%s %s cannot be pulled: %v", d.plan.Chart, d.plan.Version, err)
	}
	d.source.Package, d.source.Name = cmp.Or(d.source.Package, d.bundle.Package), cmp.Or(d.source.Name, d.bundle.Name)
	return nil
}

// compareCharts makes sure that the repository has the release's chart, and finds the values that it runs with.
func (d *draft) compareCharts(context.Context) error {
	shipped, err := loader.LoadArchive(bytes.NewReader(d.bundle.Chart))
	if err == nil {
		d.exposure.addChart(shipped)
		err = chartutil.ProcessDependencies(shipped, d.release.Config) // The release's defaults have been through it.
	}
	if err != nil {
		return obstacle(codeChartDiffers, "give the repository that it was installed from",
			"the repository's chart cannot be read: %v", err)
	}
	if differing := differingFiles(d.release.Chart, shipped); len(differing) > 0 {
		return obstacle(codeChartDiffers, `give the repository that it was installed from, or first "helm upgrade" `+
			"to this one's chart", "the repository's %s %s is not the release's: they differ in %s",
			d.plan.Chart, d.plan.Version, move.FirstOf(differing, 3, ", "))
	}
	d.values = loader.MergeMaps(changedDefaults(d.release.Chart.Values, shipped.Values), d.release.Config)
	if inherited := d.exposure.namesOf(changedDefaults(d.values, d.release.Config)); len(inherited) > 0 {
		d.plan.Notes.Add("it runs with other defaults than its chart has, as after --reuse-values; "+
			"these are now among its values: %s", move.FirstOf(inherited, shownFields, ", "))
	}
	return nil
}

// differingFiles compares the templates and crds/. A release does not keep its subcharts, so those show in the render.
func differingFiles(released, shipped *helmchart.Chart) []string {
	filesOf := func(c *helmchart.Chart) map[string]string {
		files := map[string]string{"its appVersion": c.Metadata.AppVersion}
		isOther := func(file *common.File) bool { return !strings.HasPrefix(file.Name, "crds/") }
		for _, file := range slices.Concat(c.Templates, slices.DeleteFunc(slices.Clone(c.Files), isOther)) {
			files[file.Name] = strings.ReplaceAll(string(file.Data), "\r\n", "\n")
		}
		return files
	}
	ours, theirs := filesOf(released), filesOf(shipped)
	names := sets.List(sets.KeySet(ours).Union(sets.KeySet(theirs)))
	return slices.DeleteFunc(names, func(name string) bool { return ours[name] == theirs[name] })
}

func (d *draft) chartOptions() (options chart.Options, err error) {
	wanted := d.plan.Record.Extension
	options = chart.Options{ReleaseName: d.release.Name, Namespace: wanted.Spec.Namespace}
	if options.Cluster, err = d.env.ChartCluster(wanted); err == nil {
		options.Values, err = json.Marshal(d.values)
	}
	return options, err
}

// readOutput makes the chart's output of what Helm has stored.
func (d *draft) readOutput(ctx context.Context) error {
	options, err := d.chartOptions()
	if err != nil {
		return err
	}
	crds, crdErr := chart.OutputOf(ctx, d.bundle.Chart, options, "", nil)
	d.output, err = chart.OutputOf(ctx, d.bundle.Chart, options, d.release.Manifest, d.release.Hooks)
	if err = cmp.Or(crdErr, err); err == nil {
		err = errors.Join(crds.Place(options.Namespace, d.env.Discovery()), d.output.Place(options.Namespace, d.env.Discovery()))
	}
	if err != nil {
		return obstacle(codeInvalid, `mend that with "helm upgrade" first`, "its manifest cannot be used: %v", err)
	}
	d.objects, d.fromCRDs = decodeAll(d.output.Objects), sets.New[v1.ObjectIdentity]()
	for _, crd := range decodeAll(crds.Objects) {
		d.fromCRDs.Insert(move.IdentityOf(crd))
	}
	return nil
}

// placeValues puts the values in the config, but for those that may be secret.
func (d *draft) placeValues(ctx context.Context) (err error) {
	d.exposure.addObjects(d.objects, hookObjects(d.output))
	open, secrets := d.exposure.splitValues(d.values)
	d.secrets = slices.DeleteFunc(textsOf(secrets), d.exposure.isPublic)
	if len(open) > 0 {
		if d.config.Values, err = json.Marshal(open); err != nil {
			return err
		}
	}
	if len(secrets) == 0 {
		return nil
	}
	r := d.plan.Record
	if err := d.nameValuesSecret(ctx); err != nil {
		return err
	}
	content, err := yaml.Marshal(secrets)
	if err != nil {
		return err
	}
	d.plan.secretValues = &corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: r.Extension.Spec.Namespace, Name: r.ValuesSecret,
			Annotations: map[string]string{movedFromAnnotation: r.Key().String()},
		},
		Data: map[string][]byte{valuesKey: content},
	}
	d.config.ValuesFrom = []render.ValuesSource{{SecretRef: &render.KeyRef{Name: r.ValuesSecret, Key: valuesKey}}}
	d.plan.Notes.Add("these values may be secret, and stay out of the extension: %s",
		move.FirstOf(d.exposure.namesOf(secrets), shownFields, ", "))
	d.plan.Notes = append(d.plan.Notes, r.notesOnSecrets()...)
	return d.env.Cluster.Create(ctx, d.plan.secretValues)
}

// nameValuesSecret finds a name that no Secret has, so that none is overwritten but that of a run which was cut off.
func (d *draft) nameValuesSecret(ctx context.Context) error {
	r := d.plan.Record
	for n := 1; r.ValuesSecret == ""; n++ {
		r.ValuesSecret = strings.TrimSuffix(fmt.Sprintf("%s-values-%d", r.Extension.Name, n), "-1")
		existing, err := move.Get(ctx, d.env.Cluster, r.valuesSecret())
		if err != nil {
			return err
		}
		isShipped := func(manifest *object) bool { return move.IdentityOf(manifest) == r.valuesSecret() }
		if existing != nil || slices.ContainsFunc(d.objects, isShipped) {
			r.ValuesSecret = ""
		}
	}
	return nil
}

// stamp gives the extension the config so far, and says on it that the release's output runs with that.
func (d *draft) stamp(ctx context.Context) error {
	wanted := d.plan.Record.Extension
	if inline := d.config.Canonical(); inline != nil {
		wanted.Spec.Config = &v1.ExtensionConfig{ConfigType: v1.ConfigTypeInline, Inline: &apiextensionsv1.JSON{Raw: inline}}
	}
	delete(wanted.Annotations, v1.InstalledBundleAnnotation)
	_, config, err := d.env.Inputs(ctx, wanted.DeepCopy())
	if err != nil {
		return obstacle(codeInvalid, "", "%v", err)
	}
	if err := d.checkValues(config); err != nil {
		return err
	}
	hash, hashErr := config.Hash()
	output, err := d.output.Encode()
	if err := cmp.Or(hashErr, err); err != nil {
		return err
	}
	d.plan.contents = nil
	store := func(content []byte) (ref v1.ContentRef) {
		if len(content) > 0 {
			d.plan.contents, ref = append(d.plan.contents, content), applier.RefTo(wanted.Name, content)
		}
		return ref
	}
	wanted.Annotations[v1.InstalledBundleAnnotation] = revision.Stamp{
		Bundle: d.source, ConfigHash: hash, Config: store(config.Inline), Values: store(config.Values), Output: store(output),
	}.String()
	return d.env.Store().PutAll(ctx, wanted, d.plan.contents)
}

// checkValues makes sure that the next run of the templates gets the release's values. Nothing else would show a loss
// before that, since the first revision runs none.
func (d *draft) checkValues(config applier.Config) error {
	_, encoded, err := extension.ReleaseOf(d.request.Name, config)
	merged := values{}
	if err == nil && len(encoded) > 0 {
		err = json.Unmarshal(encoded, &merged)
	}
	if err != nil || reflect.DeepEqual(merged, d.values) {
		return err
	}
	differing := d.exposure.namesOf(loader.MergeMaps(changedDefaults(d.values, merged), changedDefaults(merged, d.values)))
	return obstacle(codeInvalid, `set them otherwise with "helm upgrade"`,
		"its extension would not have the same values: %s", move.FirstOf(differing, shownFields, ", "))
}

// render takes the controller's steps. It leaves out the hooks' objects, which the move does not touch.
func (d *draft) render(ctx context.Context, env preview.Env) (extension.Rendered, error) {
	rendered, err := env.Render(ctx, d.plan.Record.Extension.DeepCopy())
	if err != nil {
		return rendered, obstacle(codeInvalid, "", "%v", err)
	}
	rendered.Objects = rendered.Objects[:len(revision.Entries(rendered.Revision))]
	return rendered, nil
}
