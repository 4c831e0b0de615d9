package main

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/test/deployed"
	"github.com/revisor-k8s/revisor/test/fixture"
)

const (
	// migrationFactor is how many times as many objects the large migration has as the small one.
	migrationFactor = 10
	// migrationSlack is how much more time each object of the large one may take.
	migrationSlack = 1.2
	widgetBytes    = 2048
	// storageSettling is a little more than Revisor waits after a change of storage version, which is not to be timed.
	storageSettling = 6 * time.Second
)

// migrateStorage times an upgrade that removes the version at which every object is stored, for two numbers of objects.
func (b *bench) migrateStorage(ctx context.Context) error {
	var releases []*release
	for i, modifiers := range [][]fixture.Modifier{
		nil, {fixture.WithVersionAdded("v2"), fixture.WithStorageVersion("v2")}, {fixture.WithOnlyVersion("v2")},
	} {
		next, err := b.pushWidgets(ctx, fmt.Sprintf("1.%d.0", i), modifiers...)
		if err != nil {
			return err
		}
		releases = append(releases, next)
	}
	few := b.objects / migrationFactor
	small, err := b.timeMigration(ctx, releases, few)
	if err != nil {
		return err
	}
	large, err := b.timeMigration(ctx, releases, b.objects)
	if err == nil {
		const limit = migrationSlack * migrationFactor
		b.report.judgeRatio(migrationWork(b.objects), large, limit, fmt.Sprint("the time for ", few), small)
	}
	return err
}

func migrationWork(count int) string { return fmt.Sprintf("a storage migration of %d objects", count) }

// timeMigration has a cluster and a controller of its own, so that the peak of memory is this migration's.
func (b *bench) timeMigration(ctx context.Context, releases []*release, count int) (took time.Duration, _ error) {
	err := b.onSite(ctx, func(s *site) error {
		return s.withRevisor(ctx, func(r *revisor) error {
			if err := r.deploy(ctx, releases[0]); err != nil {
				return err
			}
			if err := s.createWidgets(ctx, count, nil); err != nil {
				return err
			}
			if err := r.deploy(ctx, releases[1]); err != nil {
				return err
			}
			time.Sleep(storageSettling)
			m, err := s.measure(ctx, r.cpu, func() error { return r.deploy(ctx, releases[2]) })
			if err != nil {
				return err
			}
			took = m.wall
			b.report.measured(migrationWork(count), nameRevisor, m)
			if err := s.expectMigrated(ctx, count); err != nil {
				return err
			}
			return r.judgeRSS(ctx, migrationWork(count), deployed.MemoryLimit())
		})
	})
	return took, err
}

// createWidgets gives each object the fields in more too.
func (s *site) createWidgets(ctx context.Context, count int, more map[string]any) error {
	create := func(ctx context.Context, i int) error {
		fields := map[string]any{
			"apiVersion": fixture.Group + "/v1", "kind": "Widget",
			"metadata": map[string]any{"namespace": namespace, "name": fmt.Sprint("widget-", i)},
			"spec":     map[string]any{"size": int64(i), "color": strings.Repeat("x", widgetBytes)},
		}
		maps.Copy(fields, more)
		return s.client.Create(ctx, &unstructured.Unstructured{Object: fields})
	}
	// Discovery learns of a CRD a moment after it is established.
	var err error
	if wait.PollUntilContextTimeout(ctx, calmPeriod, calmLimit, true, func(ctx context.Context) (bool, error) {
		err = create(ctx, 0)
		return err == nil, nil
	}) != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := 1; i < count; i++ {
		group.Go(func() error { return create(ctx, i) })
	}
	return group.Wait()
}

// expectMigrated reads every object, which fails for one that is still stored at the removed version.
func (s *site) expectMigrated(ctx context.Context, count int) error {
	whole := 0
	widgets := schema.GroupVersionResource{Group: fixture.Group, Version: "v2", Resource: "widgets"}
	_, err := kube.NewPager(s.cluster.Config()).Each(ctx, widgets, func(widget *unstructured.Unstructured) error {
		if color, _, _ := unstructured.NestedString(widget.Object, "spec", "color"); len(color) == widgetBytes {
			whole++
		}
		return nil
	})
	if err == nil && whole != count {
		return fmt.Errorf("%d of %d objects are whole after the migration", whole, count)
	}
	return err
}

func (b *bench) pushWidgets(ctx context.Context, version string, modifiers ...fixture.Modifier) (*release, error) {
	built, err := fixture.New("widgets", version, modifiers...)
	if err != nil {
		return nil, err
	}
	files, err := built.Files()
	if err != nil {
		return nil, err
	}
	return b.push(ctx, "widgets", version, files)
}
