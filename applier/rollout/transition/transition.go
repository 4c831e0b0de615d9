// Package transition decides how one object goes from what runs to its next manifest. It is pure.
//
// Until an upgrade's pods are ready, the old ones must go on answering the API server. So whatever leads calls to a
// webhook server stays as it is, or gets an interim manifest, and is switched after that server: Services first, then
// their callers. An interim manifest has a digest of its own, so no repair undoes it and any revision replaces it.
package transition

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
	"github.com/revisor-k8s/revisor/revision"
)

// InterimDigest begins the digest of every interim manifest.
const InterimDigest = "interim"

// Stage is how far the new pods behind an object are, from worst to best.
type Stage int

const (
	// Struggling pods run, and do not become ready.
	Struggling Stage = iota - 1
	// Starting pods are not written yet, or not all ready.
	Starting
	// Ready pods have been so for only a moment, or their Service has only just been switched to them.
	Ready
	// Settled pods are known to every API server and kube-proxy.
	Settled
)

// Live is what the cluster has. Each part is for one kind, and Step takes a zero part to stand in the way of nothing.
type Live struct {
	// Object is a CRD with a conversion webhook, or a Service or a Certificate, as it is now.
	Object *unstructured.Unstructured
	// Digest is that of the manifest which the object last got.
	Digest      string
	Endpoints   *Endpoints
	Handover    Handover
	Replacement *Replacement
}

// Endpoints are the pods behind a Service that the API server calls.
type Endpoints struct {
	// Current is the pods that it selects now, and Next is what it is to select.
	Current []corev1.Pod
	Next    corev1.PodTemplateSpec
}

// Action is what to do with an object.
type Action int

const (
	// Write gives it its manifest.
	Write Action = iota
	// Interim gives it another manifest for now.
	Interim
	// Keep leaves it as it is, and lets its phase end.
	Keep
	// Wait leaves it as it is, and holds its phase up.
	Wait
)

// Decision is an Action, and what goes with it.
type Decision struct {
	Action Action
	// Manifest is what an Interim writes.
	Manifest *unstructured.Unstructured
	// Reason says why the phase is held up. A Wait has one, and an Interim may.
	Reason  string
	Warning string
}

// Postpones reports whether the object needs another turn after the workloads.
func (d Decision) Postpones() bool { return d.Action != Write && d.Reason == "" }

// Step decides on an object that does not have the manifest want yet. It changes none of its arguments.
func Step(want *unstructured.Unstructured, live Live, stage Stage) (d Decision, err error) {
	switch {
	case live.Replacement != nil:
		d, err = stepDeployment(want, *live.Replacement)
	case live.Endpoints != nil:
		d, err = stepService(want, live, stage)
	case live.Object != nil && want.GetKind() == kube.CRD.Kind:
		d, err = stepCRD(want, live.Object, stage)
	case webhook.IsConfiguration(want.GroupVersionKind().GroupKind()):
		d = stepCaller(stage)
	}
	if err == nil {
		d, err = stepHandover(want, live, d)
	}
	if err != nil || d.Action != Interim {
		return d, err
	}
	version := d.Manifest.GetResourceVersion()
	d.Manifest.SetResourceVersion("") // It changes with each write.
	content, err := revision.Encode(d.Manifest)
	d.Manifest.SetResourceVersion(version)
	digest := fmt.Sprintf("%s-%x", InterimDigest, sha256.Sum256(content))
	kube.Annotate(d.Manifest, v1.ManifestDigestAnnotation, digest)
	if digest == live.Digest && d.Reason == "" {
		d.Action = Keep
	} else if digest == live.Digest {
		d.Action = Wait
	}
	return d, err
}

func stepCaller(stage Stage) Decision {
	if stage == Ready {
		return Decision{Action: Wait, Reason: "waits a moment for its Service to lead to the new pods"}
	}
	return Decision{}
}

// CallerWaits reports whether a webhook configuration or an APIService of a chart is held back for its servers.
//
// One that exists leads to the old pods, so it follows the new ones as a bundle's does. A new one would fail every call
// until they are ready. But their programs may read it at their start, and must find one whose caBundle they fill in.
func CallerWaits(want *unstructured.Unstructured, exists bool, stage Stage) bool {
	isFilledIn := len(webhook.TrustOf(want)) == 0 && webhook.ForeignInjection(want) == ""
	switch {
	case !exists:
		return stage == Starting && !isFilledIn && webhook.FailsClosed(want)
	case stage == Struggling:
		return !isFilledIn
	}
	return stage < Settled
}

// Relabels reports whether two manifests differ in their labels at most. A chart puts its version into those of every
// object, and the API server calls a webhook alike whatever they are.
func Relabels(before, want *unstructured.Unstructured) bool {
	relabelled := before.DeepCopy()
	relabelled.SetLabels(want.GetLabels())
	return reflect.DeepEqual(relabelled.Object, want.Object)
}

// Server is the state of one workload behind a webhook that the new revision drops.
type Server int

const (
	// ServerDown has no pod that answers.
	ServerDown Server = iota
	// ServerOld may still answer for the webhook.
	ServerOld
	// ServerNew has a pod of the new revision, which does not know the webhook.
	ServerNew
)

// OutlivesServers reports whether a dropped webhook must go now, since its calls would fail.
// If the new pods are to get another webhook, it stays until then, so that nothing passes unchecked in between.
func OutlivesServers(servers []Server, awaitsSuccessor bool) bool {
	if slices.Contains(servers, ServerNew) {
		return !awaitsSuccessor
	}
	return !slices.Contains(servers, ServerOld)
}
