package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/test/cluster"
)

const (
	catalogPackages = 1000
	catalogVersions = 15
	catalogRSS      = 200 * mebibyte
	commandRuns     = 11
)

// readLargeCatalog has the controller read a catalog, and then times `search` against `list` with thirty extensions.
func (b *bench) readLargeCatalog(ctx context.Context) error {
	files, size := map[string][]byte{}, 0
	for i := range catalogPackages {
		name := fmt.Sprintf("package%04d-operator", i)
		content := catalogPackage(name, rand.New(rand.NewPCG(uint64(i), 0)))
		files["configs/"+name+"/catalog.json"], size = content, size+len(content)
	}
	if _, err := b.registry.Push(ctx, "catalog:large", files, map[string]string{registry.CatalogLabel: "/configs"}); err != nil {
		return err
	}
	apps, err := b.fleetOf(ctx, 30, nil)
	if err != nil {
		return err
	}
	work := fmt.Sprintf("a catalog of %d MB with %d packages", size/1e6, catalogPackages)
	return b.onSite(ctx, func(s *site) error {
		return s.withRevisor(ctx, func(r *revisor) error {
			if err := r.deploy(ctx, apps...); err != nil {
				return err
			}
			read, err := s.measure(ctx, r.cpu, func() error { return s.serveCatalog(ctx, b.registry.Address+"/catalog:large") })
			if err != nil {
				return err
			}
			b.report.measured(work, nameRevisor, read)
			if err := r.judgeRSS(ctx, work, catalogRSS); err != nil {
				return err
			}
			list, err := s.timeCommand(ctx, "list")
			if err != nil {
				return err
			}
			search, err := s.timeCommand(ctx, "search", "package004")
			b.report.judgeRatio(work+": search", search, 2, "list", list)
			return err
		})
	})
}

func (s *site) serveCatalog(ctx context.Context, image string) error {
	large := &v1.ClusterCatalog{ObjectMeta: metav1.ObjectMeta{Name: "large"}}
	if err := json.Unmarshal(fmt.Appendf(nil, `{"source": {"type": "Image", "image": {"ref": %q}}}`, image), &large.Spec); err != nil {
		return err
	}
	if err := s.client.Create(ctx, large); err != nil {
		return err
	}
	return awaitAll(ctx, s, &v1.ClusterCatalogList{}, []string{large.Name}, func(c *v1.ClusterCatalog) bool {
		return meta.IsStatusConditionTrue(c.Status.Conditions, v1.TypeServing)
	})
}

func (s *site) timeCommand(ctx context.Context, arguments ...string) (time.Duration, error) {
	times := make([]time.Duration, commandRuns)
	for i := range times {
		start := time.Now()
		command := exec.CommandContext(ctx, s.binary, append(arguments, "--kubeconfig="+s.cluster.Kubeconfig(cluster.Administrator))...)
		if output, err := command.CombinedOutput(); err != nil {
			return 0, fmt.Errorf("%s: %w: %s", arguments[0], err, output)
		}
		times[i] = time.Since(start)
	}
	return median(times, func(d time.Duration) time.Duration { return d }), nil
}

// catalogPackage has the shape of a real one: two channels, and bundles whose bytes are mostly the CSV's description and examples.
func catalogPackage(name string, random *rand.Rand) []byte {
	type object = map[string]any
	words := rand.NewZipf(random, 1.1, 2, 20_000)
	prose := func(count int) string {
		var text strings.Builder
		for range count {
			fmt.Fprintf(&text, "w%x ", words.Uint64()*0x9e37%0xfffff)
		}
		return text.String()
	}
	image := func(repository, version string) string {
		return fmt.Sprintf("registry.example/%s/%s@sha256:%x", name, repository, sha256.Sum256([]byte(name+repository+version)))
	}
	blobs := []object{{"schema": "olm.package", "name": name, "defaultChannel": "stable", "icon": object{"base64data": prose(1500)}}}
	about := object{
		"displayName": prose(3), "description": prose(500), "keywords": strings.Fields(prose(5)),
		"annotations": object{"description": prose(15), "alm-examples": prose(2200)}, "installModes": []object{{"type": "AllNamespaces", "supported": true}},
	}
	var entries []object
	for minor := range catalogVersions {
		version := fmt.Sprintf("1.%d.0", minor)
		properties := []object{{"type": "olm.package", "value": object{"packageName": name, "version": version}}, {"type": "olm.csv.metadata", "value": about}}
		for kind := range 5 {
			properties = append(properties, object{"type": "olm.gvk", "value": object{"group": name + ".example.com", "version": "v1", "kind": fmt.Sprint("Kind", kind)}})
		}
		blobs = append(blobs, object{
			"schema": "olm.bundle", "package": name, "name": name + ".v" + version, "image": image("bundle", version), "properties": properties,
			"relatedImages": []object{{"image": image("operator", version)}, {"image": image("operand", version)}},
		})
		entries = append(entries, object{"name": name + ".v" + version, "replaces": fmt.Sprintf("%s.v1.%d.0", name, minor-1)})
	}
	blobs = append(blobs,
		object{"schema": "olm.channel", "package": name, "name": "stable", "entries": entries},
		object{"schema": "olm.channel", "package": name, "name": "fast", "entries": entries[catalogVersions/2:]})
	var content bytes.Buffer
	for _, blob := range blobs {
		_ = json.NewEncoder(&content).Encode(blob) //nolint:errchkjson // These always encode.
	}
	return content.Bytes()
}
