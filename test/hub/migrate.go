package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/kube"
	puller "github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/test/cluster"
	"github.com/revisor-k8s/revisor/test/olmv0"
	"github.com/revisor-k8s/revisor/test/process"
	"github.com/revisor-k8s/revisor/test/registry"
)

// batchSize weighs the start of a cluster against lists that grow with each package.
const batchSize = 24

// A batch is the newest releases of packages with no CRD in common, by the name of their Subscription and namespace.
type batch map[string]release

// A move is what the dry run says of one Subscription.
type move struct {
	Name, State string
	Obstacles   []v1.Finding
}

// reportMigration runs "revisor migrate --all --dry-run" over the records that the stand-in for OLMv0 makes, and sums up.
func reportMigration(ctx context.Context, o options, packages []pkg) error {
	log.SetLogger(logr.Discard())
	batches, err := inBatches(packages)
	if err != nil {
		return err
	}
	var tried, ready int
	with := map[v1.FindingCode]int{}
	for _, b := range batches {
		moves, err := b.dryRun(ctx, o)
		if err != nil {
			return err
		}
		for _, m := range moves {
			codes := sets.New[v1.FindingCode]()
			for _, obstacle := range m.Obstacles {
				fmt.Printf("%s: %s: %s\n", m.Name, obstacle.Code, strings.Join(strings.Fields(obstacle.Cause), " "))
				codes.Insert(obstacle.Code)
			}
			for code := range codes {
				with[code]++
			}
			if tried++; m.State == "Ready" {
				ready++
			}
		}
	}
	fmt.Printf("\n%d of %d are Ready, and %d more were skipped.\n", ready, tried, len(packages)-tried)
	for _, code := range slices.Sorted(maps.Keys(with)) {
		fmt.Printf("%-20s %3d\n", code, with[code])
	}
	return nil
}

func inBatches(packages []pkg) (batches []batch, _ error) {
	for _, p := range packages {
		r, err := readRelease(p.folders[len(p.folders)-1])
		if err != nil {
			return nil, err
		}
		if r.parsed == nil {
			fmt.Printf("%s: skipped: its bundle is invalid (CRDs of v1beta1: %t)\n", p.name, r.hasRetiredCRDs())
			continue
		}
		crds := sets.New(r.crds()...)
		at := slices.IndexFunc(batches, func(b batch) bool {
			clashes := func(other release) bool { return crds.HasAny(other.crds()...) }
			return len(b) < batchSize && !slices.ContainsFunc(slices.Collect(maps.Values(b)), clashes)
		})
		if at < 0 {
			at, batches = len(batches), append(batches, batch{})
		}
		batches[at][p.extension()] = r
	}
	return batches, nil
}

// dryRun takes a new cluster, which costs less than emptying one. No controller runs there, and no pod.
func (b batch) dryRun(ctx context.Context, o options) (_ []move, err error) {
	images, err := registry.New()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, images.Stop()) }()
	local, err := cluster.Start(ctx, o.crds, "GOMAXPROCS=1")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, local.Stop()) }()
	local.StopControllers()
	if err := errors.Join(olmv0.InstallCRDs(ctx, local.Config()), b.subscribe(ctx, local, images)); err != nil {
		return nil, err
	}
	if err := olmv0.MakeRecords(ctx, local.Config(), puller.NewClient(puller.Options{})); err != nil {
		fmt.Println("The stand-in for OLMv0 says:", err) // The dry run names each operator that this leaves unfinished.
	}
	// Who else may read an operator's records depends on the batch, and says nothing of the package.
	cmd := exec.CommandContext(ctx, o.revisor, "migrate", "--all", "--dry-run", "-o=json",
		"--accept=RecordsReadByOthers", "--kubeconfig="+local.Kubeconfig(cluster.Administrator))
	var said strings.Builder
	cmd.Env, cmd.Stderr = append(process.Environment(), "GOGC=400"), &said
	output, runErr := cmd.Output() // It fails if any is blocked.
	var report struct{ Subscriptions []move }
	if json.Unmarshal(output, &report) != nil || len(report.Subscriptions) != len(b) {
		return nil, fmt.Errorf("the dry run gave no whole report: %w\n%s", cmp.Or(runErr, errors.New("it exited 0")), &said)
	}
	return report.Subscriptions, nil
}

// subscribe publishes the batch as a catalog, and subscribes to each package in a namespace of its own.
func (b batch) subscribe(ctx context.Context, local *cluster.Cluster, images *registry.Registry) error {
	named := func(namespace, name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: name}
	}
	source := &v1alpha1.CatalogSource{ObjectMeta: named(metav1.NamespaceDefault, "hub")}
	source.Spec.SourceType, source.Spec.Image = v1alpha1.SourceTypeGrpc, images.Address+"/hub:latest"
	objects := []client.Object{&corev1.Namespace{ObjectMeta: named("", systemNamespace)}, source}
	var index []byte
	for name, r := range b {
		digest, err := images.Push(ctx, name+":latest", withoutSchemas(r.files), r.files.Annotations())
		if err != nil {
			return err
		}
		index = fmt.Appendf(index, catalogEntry, r.parsed.Package, r.parsed.Name, r.parsed.Version, images.Address+"/"+name+"@"+digest)
		group := &operatorsv1.OperatorGroup{ObjectMeta: named(name, "group")}
		group.Spec.TargetNamespaces = r.targets(name)
		objects = append(objects, &corev1.Namespace{ObjectMeta: named("", name)}, group, &v1alpha1.Subscription{
			ObjectMeta: named(name, name),
			Spec: &v1alpha1.SubscriptionSpec{
				Package: r.parsed.Package, CatalogSource: source.Name, CatalogSourceNamespace: source.Namespace,
			},
		})
	}
	_, pushErr := images.Push(ctx, "hub:latest", map[string][]byte{"configs/catalog.json": index},
		map[string]string{"operators.operatorframework.io.index.configs.v1": "/configs"})
	scheme := kube.Scheme()
	c, err := client.New(local.Config(), client.Options{Scheme: scheme})
	if err := errors.Join(pushErr, err, v1alpha1.AddToScheme(scheme), operatorsv1.AddToScheme(scheme)); err != nil {
		return err
	}
	for _, object := range objects {
		if err := c.Create(ctx, object); err != nil {
			return err
		}
	}
	return nil
}

// withoutSchemas lets a bundle's CRDs hold anything. Their schemas would take most of the time, and a move judges only
// whether the live one is the bundle's. A file with several documents stays as it is.
func withoutSchemas(files bundle.Files) bundle.Files {
	slim := maps.Clone(files)
	for name, content := range files {
		var crd apiextensionsv1.CustomResourceDefinition
		if bytes.Count(append([]byte("\n"), content...), []byte("\nkind:")) > 1 || yaml.Unmarshal(content, &crd) != nil || crd.Kind != bundle.KindCRD {
			continue
		}
		anything := &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}
		for i := range crd.Spec.Versions {
			version := &crd.Spec.Versions[i]
			version.Schema, version.SelectableFields = &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: anything}, nil
		}
		slim[name], _ = yaml.Marshal(crd) // It was read from YAML.
	}
	return slim
}

const catalogEntry = `{"schema": "olm.package", "name": %[1]q, "defaultChannel": "stable"}
{"schema": "olm.channel", "package": %[1]q, "name": "stable", "entries": [{"name": %[2]q}]}
{"schema": "olm.bundle", "package": %[1]q, "name": %[2]q, "image": %[4]q,
 "properties": [{"type": "olm.package", "value": {"packageName": %[1]q, "version": %[3]q}}]}
`

// targets returns what an OperatorGroup for the release watches: all namespaces, else its own, else another.
func (r release) targets(own string) []string {
	switch {
	case r.parsed.CSV.Supports(v1alpha1.InstallModeTypeAllNamespaces):
		return nil
	case r.parsed.CSV.Supports(v1alpha1.InstallModeTypeOwnNamespace):
		return []string{own}
	}
	return []string{metav1.NamespaceDefault}
}
