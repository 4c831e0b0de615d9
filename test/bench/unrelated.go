package main

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/test/fixture"
)

const (
	ballastSize = 16 << 10
	// heapNoise is how much the live heap differs between two starts with nothing changed.
	heapNoise = mebibyte
)

// addUnrelated compares the live heap of a restarted controller before and after the cluster fills with others' objects.
// They are of kinds that Revisor watches, and half are in its own namespace. Their bulk is in metadata, which even a metadata watch would see.
func (b *bench) addUnrelated(ctx context.Context) error {
	apps, err := b.fleetOf(ctx, min(b.small, 10), nil)
	if err != nil {
		return err
	}
	objects, err := ballast(b.large / 2)
	if err != nil {
		return err
	}
	return b.onSite(ctx, func(s *site) error {
		return s.withRevisor(ctx, func(r *revisor) error {
			heapAfter := func(change func() error) (float64, error) {
				if err := change(); err != nil {
					return 0, err
				}
				if err := r.restart(ctx); err != nil {
					return 0, err
				}
				return r.liveHeap(ctx)
			}
			before, err := heapAfter(func() error { return r.deploy(ctx, apps...) })
			if err != nil {
				return err
			}
			after, err := heapAfter(func() error {
				return inParallel(ctx, atOnce, objects, func(ctx context.Context, object client.Object) error { return s.client.Create(ctx, object) })
			})
			if err != nil {
				return err
			}
			b.report.judge(fmt.Sprintf("%d unrelated objects, %d MiB in all", len(objects), len(objects)*ballastSize/mebibyte),
				"no effect on memory", after < before+heapNoise, "live heap %.1f MiB without, %.1f MiB with", before/mebibyte, after/mebibyte)
			return nil
		})
	})
}

func ballast(eachKind int) ([]client.Object, error) {
	template, err := fixture.New("unrelated", appVersion)
	if err != nil {
		return nil, err
	}
	workload := template.Deployment()
	workload.Replicas, workload.Paused = new(int32(0)), true
	var objects []client.Object
	for i := range eachKind {
		meta := func() metav1.ObjectMeta {
			return metav1.ObjectMeta{
				Name: fmt.Sprint("unrelated-", i), Namespace: []string{namespace, systemNamespace}[i%2],
				Annotations: map[string]string{"example.com/ballast": strings.Repeat("x", ballastSize)},
			}
		}
		objects = append(objects,
			&corev1.Secret{ObjectMeta: meta()}, &corev1.ConfigMap{ObjectMeta: meta()}, &rbacv1.Role{ObjectMeta: meta()},
			&appsv1.Deployment{ObjectMeta: meta(), Spec: *workload.DeepCopy()})
	}
	return objects, nil
}
