package steps

import (
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cucumber/godog"
	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/test/fixture"
	"github.com/revisor-k8s/revisor/test/operator/webhook"
)

// These steps are about four releases of "widgets". 1.0.0 has only v1, 1.1.0 adds v2, 1.2.0 stores v2, and 1.3.0
// removes v1. Only v1 has the field "legacy". Their conversion webhook drops that field,
// and fails on the colour "cursed" until it is mended.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		r := &retirement{world: w}
		sc.Step(`^releases of widgets that retire v1(, with a conversion webhook|, and stop serving it first)?$`, r.push)
		sc.Step(`^`+quoted+` applies the Widget `+quoted+` at (v\d) with `+quoted+`$`, r.applyAs)
		sc.Step(`^an admission policy refuses to rewrite the Widget `+quoted+`$`, func(name string) error {
			return w.refuseWrites("widgets", "request.dryRun || request.name != '"+name+"'")
		})
		sc.Step(`^the conversion webhook is mended$`, func() { r.mended.Store(true) })
		sc.Step(`^clients keep writing the Widget `+quoted+` at v1 and v2$`, r.keepWriting)
		sc.Step(`^the Widget has kept the last write of each$`, func() error { return r.stopWriting() })
	})
}

// writePause leaves the API server some time for other clients.
const writePause = 10 * time.Millisecond

type retirement struct {
	*world
	stopWriting func() error
	mended      atomic.Bool
}

func (r *retirement) push(variant string) error {
	legacy := func(b *fixture.Bundle) {
		fields := b.CRDs[0].Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties
		fields["legacy"] = apiextensionsv1.JSONSchemaProps{Type: "string"}
	}
	both := []fixture.Modifier{fixture.WithVersionAdded("v2"), legacy}
	storing := []fixture.Modifier{fixture.WithStorageVersion("v2")}
	switch variant {
	case ", with a conversion webhook":
		conversion := r.serveConversion()
		both = append(both, func(b *fixture.Bundle) { b.CRDs[0].Spec.Conversion = conversion })
	case ", and stop serving it first":
		storing = append(storing, func(b *fixture.Bundle) { b.CRDs[0].Spec.Versions[0].Served = false })
	}
	return errors.Join(
		r.pushFixture("widgets:1.0.0", legacy), r.pushFixture("widgets:1.1.0", both...),
		r.pushFixture("widgets:1.2.0", slices.Concat(both, storing)...),
		r.pushFixture("widgets:1.3.0", fixture.WithOnlyVersion("v2")))
}

func (r *retirement) serveConversion() *apiextensionsv1.CustomResourceConversion {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil || !r.mended.Load() && bytes.Contains(body, []byte(`"color":"cursed"`)) {
			http.Error(w, "this colour has no name in v2", http.StatusBadRequest)
			return
		}
		request.Body = io.NopCloser(bytes.NewReader(body))
		webhook.Handler().ServeHTTP(w, request)
	}))
	r.cleanUp(func() error { server.Close(); return nil })
	return &apiextensionsv1.CustomResourceConversion{
		Strategy: apiextensionsv1.WebhookConverter,
		Webhook: &apiextensionsv1.WebhookConversion{
			ConversionReviewVersions: []string{"v1"},
			ClientConfig: &apiextensionsv1.WebhookClientConfig{
				URL:      new(server.URL + "/convert"),
				CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
		},
	}
}

func widgetAt(version, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": fixture.Group + "/" + version, "kind": "Widget",
		"metadata": map[string]any{"namespace": operatorNamespace, "name": name},
	}}
}

// applyAs makes a server-side apply that forces nothing.
func (r *retirement) applyAs(manager, name, version, spec string) error {
	manifest := fmt.Appendf(nil, "{apiVersion: %s/%s, kind: Widget, metadata: {name: %s}, spec: {%s}}",
		fixture.Group, version, name, spec)
	return r.eventually(func() error {
		patch := client.RawPatch(types.ApplyPatchType, manifest)
		return r.client.Patch(r.ctx, widgetAt(version, name), patch, client.FieldOwner(manager))
	})
}

// keepWriting has one client for each version count up in an annotation of its own. The one at v1 does so while it can.
func (r *retirement) keepWriting(name string) {
	ctx, cancel := context.WithCancel(r.ctx)
	versions := []string{"v1", "v2"}
	written := make([]int, len(versions))
	var group errgroup.Group
	for i, version := range versions {
		group.Go(func() error {
			for ctx.Err() == nil {
				// The test fails if anybody has undone the client's last write.
				patch := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/annotations/%[1]s","value":"%[2]d"},`+
					`{"op":"replace","path":"/metadata/annotations/%[1]s","value":"%[3]d"}]`, version, written[i], written[i]+1)
				kind := types.JSONPatchType
				if written[i] == 0 {
					kind, patch = types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"1"}}}`, version)
				}
				err := r.client.Patch(r.ctx, widgetAt(version, name), client.RawPatch(kind, patch), client.FieldOwner("at-"+version))
				if apierrors.IsInvalid(err) {
					return fmt.Errorf("write %d at %s was undone: %w", written[i], version, err)
				} else if err == nil {
					written[i]++
				}
				time.Sleep(writePause)
			}
			return nil
		})
	}
	r.cleanUp(func() error { cancel(); _ = group.Wait(); return nil }) // The next step reports its error.
	r.stopWriting = func() error {
		cancel()
		widget := widgetAt("v2", name)
		if err := errors.Join(group.Wait(), r.client.Get(r.ctx, client.ObjectKeyFromObject(widget), widget)); err != nil {
			return err
		}
		for i, version := range versions {
			if got := widget.GetAnnotations()[version]; got != fmt.Sprint(written[i]) {
				return fmt.Errorf("the Widget has write %q of the %d at %s", got, written[i], version)
			}
		}
		return nil
	}
}
