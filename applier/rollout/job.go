package rollout

import (
	"context"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// A Job is work, and not state: to write it anew is to do the work again. So only the rollout of another bundle or
// config runs one. Its TTL is withheld until then, so that the Job itself tells how it ended, also after a crash.

const ttlField = "ttlSecondsAfterFinished"

// occasion is what decides whether a revision runs its Jobs.
type occasion struct {
	content revision.Content
	// isOver is true outside a rollout, and ranBefore if the same bundle and config are installed already.
	isOver, ranBefore bool
}

func occasionOf(extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision, installed *objectSet) occasion {
	o := occasion{content: revision.ContentOf(rev)}
	o.ranBefore = installed.content == o.content
	noted := revision.ParseStamp(extension.Annotations[v1.InstalledBundleAnnotation])
	if noted != nil && installed.content.IsZero() {
		o.ranBefore = noted.Content() == o.content // The history is lost, or was another installer's.
	}
	return o
}

// leaves reports whether a Job stays as it is, or absent. isChanged is false if the installed revision has its manifest.
func (o occasion) leaves(want *item, have *inventory.Object, isChanged bool) bool {
	if have == nil || have.Deleting {
		return o.isOver || o.ranBefore
	}
	stamp := revision.ParseStamp(have.Stamp)
	switch {
	case o.isOver, have.Digest == want.digest:
		return true
	case have.Health.Stalled:
		return false // It has failed, and the new manifest may be the cure.
	case stamp != nil && stamp.Content() == o.content && have.Digest != inventory.ReleasedDigest:
		return true // Only the proxy differs.
	}
	return have.Health.Readiness == inventory.Ready && (o.ranBefore || !isChanged)
}

func (p *pass) leavesJob(it *item, existing *inventory.Object) bool {
	if it.id.Kind != kube.Job {
		return false
	}
	o := occasionOf(p.extension, p.revision, p.installed)
	o.isOver = p.mode != rollingOut
	return o.leaves(it, existing, !p.installed.has(it))
}

// tendJob makes the only writes to a Job that is left: those of its adoption, and of its TTL.
func (p *pass) tendJob(ctx context.Context, job *inventory.Object) syncResult {
	if job == nil || job.Deleting {
		return syncResult{}
	}
	result, write := syncResult{object: job}, kube.Write{Extension: p.extension, Object: job.Identity()}
	switch {
	case p.mode > maintaining:
	case job.Owner != p.extension.Name && job.Digest == "":
		result.err = p.writer.Claim(ctx, write, job, map[string]string{v1.ManifestDigestAnnotation: "adopted"})
	case job.Owner != p.extension.Name:
		result.err = p.writer.Mark(ctx, write, job, v1.OwnerLabels(p.extension.Name), v1.ManifestDigestAnnotation, &job.Digest)
	case p.mode == maintaining:
		result.err = p.restoreTTL(ctx, p.extension, job)
	}
	return result
}

// restoreTTL lets a Job expire, once its end has been recorded.
func (e *Engine) restoreTTL(ctx context.Context, extension *v1.ClusterExtension, job *inventory.Object) error {
	ttl, err := strconv.Atoi(job.Marks[v1.WithheldTTLAnnotation])
	if err != nil {
		return nil //nolint:nilerr // None is withheld.
	}
	write := kube.Write{Extension: extension, Object: job.Identity()}
	return e.writer.Patch(ctx, write, job.API, types.MergePatchType, map[string]any{
		"metadata": map[string]any{"uid": job.UID, "annotations": map[string]any{v1.WithheldTTLAnnotation: nil}},
		"spec":     map[string]any{ttlField: ttl},
	})
}

func withholdTTL(job *unstructured.Unstructured) {
	if ttl, found, _ := unstructured.NestedInt64(job.Object, "spec", ttlField); found {
		unstructured.RemoveNestedField(job.Object, "spec", ttlField)
		kube.Annotate(job, v1.WithheldTTLAnnotation, strconv.FormatInt(ttl, 10))
	}
}
