package main

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/test/deployed"
	"github.com/revisor-k8s/revisor/test/fixture"
)

// verifyPeriod leaves room for a look before the last one.
const verifyPeriod = "20s"

// verifyUpgrade has an upgrade judged by many custom resources, and then counts the requests of the idle controller.
func (b *bench) verifyUpgrade(ctx context.Context) error {
	var releases []*release
	for _, version := range []string{"2.0.0", "2.1.0"} {
		next, err := b.pushWidgets(ctx, version, fixture.WithStatus(), withoutStatusSubresource)
		if err != nil {
			return err
		}
		releases = append(releases, next)
	}
	return b.onSite(ctx, func(s *site) error {
		return s.withRevisor(ctx, func(r *revisor) error {
			if err := r.deploy(ctx, releases[0]); err != nil {
				return err
			}
			ready := map[string]any{"conditions": []any{map[string]any{"type": "Ready", "status": "True"}}}
			if err := s.createWidgets(ctx, b.objects, map[string]any{"status": ready}); err != nil {
				return err
			}
			return r.measureVerification(ctx, releases[1])
		})
	})
}

// withoutStatusSubresource lets one request create an object with its status.
func withoutStatusSubresource(b *fixture.Bundle) { b.CRDs[0].Spec.Versions[0].Subresources = nil }

func (r *revisor) measureVerification(ctx context.Context, next *release) error {
	work, extension := fmt.Sprintf("a verification of %d objects", r.objects), &v1.ClusterExtension{}
	extension.Name = next.name
	patch := fmt.Appendf(nil, `{"spec":{"source":{"image":{"ref":%q}},"rollout":{"verify":{"for":%q}}}}`,
		next.source.Image.Ref, verifyPeriod)
	passed := fmt.Sprintf("2.1.0 passed: %d of %[1]d healthy", r.objects)
	m, err := r.measure(ctx, r.cpu, func() error {
		if err := r.client.Patch(ctx, extension, client.RawPatch(types.MergePatchType, patch)); err != nil {
			return err
		}
		return awaitAll(ctx, r.site, &v1.ClusterExtensionList{}, []string{next.name}, func(e *v1.ClusterExtension) bool {
			return condition.Of(e.Status.Conditions, v1.TypeVerified).Message == passed
		})
	})
	if err != nil {
		return err
	}
	r.report.measured(work, nameRevisor, m)
	idle, err := r.measure(ctx, r.cpu, func() error {
		time.Sleep(r.idle)
		return nil
	})
	if err != nil {
		return err
	}
	r.report.judge(work, "no request after the verdict", len(idle.requests) == 0, "%d in %s", len(idle.requests), r.idle)
	return r.judgeRSS(ctx, work, deployed.MemoryLimit())
}
