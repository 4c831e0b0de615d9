package helm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	releasecommon "helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"sigs.k8s.io/yaml"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
	"github.com/revisor-k8s/revisor/revision"
)

// A release that has changed under Revisor goes back with one more version, which has what runs. Its manifest has the
// proxy and the patches, as it would a post-renderer's changes, so that Helm can remove all that is there.

// ofRevisionAnnotation names the revision that such a version is made of.
const ofRevisionAnnotation = v1.OLMGroup + "/given-back-from"

// next is a version that Helm has yet to get, and the objects of its manifest.
type next struct {
	version
	objects []v1.ObjectIdentity
}

// movedVersion returns the version that ran at the move. It goes by number, which outlasts a restore.
func movedVersion(r *Record, versions []version) (version, *releasev1.Release, error) {
	at := slices.IndexFunc(versions, func(v version) bool { return v.number() == r.Release.Revision })
	if at < 0 {
		return version{}, nil, obstacle(codeExtensionChanged, "restore it from a backup",
			"revision %d of the release has been deleted", r.Release.Revision)
	}
	release, err := versions[at].decode()
	return versions[at], release, err
}

// addVersion stores the next version, hidden, and supersedes the one before.
func (m *Mover) addVersion(ctx context.Context, r *Record, versions []version, rev *v1.ClusterExtensionRevision) error {
	added, err := m.nextVersion(ctx, r, versions, rev)
	if err != nil {
		return err
	}
	if err := m.Ensure(ctx, added.DeepCopy()); err != nil {
		return err
	}
	// A run that was cut off may have stored an earlier revision.
	if err := m.Edit(ctx, move.IdentityOf(added), func(live *object) {
		if live.GetAnnotations()[ofRevisionAnnotation] != rev.Name {
			live.Object["data"] = added.Object["data"]
			live.SetAnnotations(added.GetAnnotations())
		}
	}); err != nil {
		return err
	}
	r.Objects = added.objects
	moved, release, err := movedVersion(r, versions)
	if err != nil {
		return err
	}
	release.Info.Status = releasecommon.StatusSuperseded
	editErr := m.Edit(ctx, move.IdentityOf(moved), func(live *object) { err = version{live}.encode(release) })
	return errors.Join(err, editErr)
}

func (m *Mover) nextVersion(
	ctx context.Context, r *Record, versions []version, rev *v1.ClusterExtensionRevision,
) (added next, _ error) {
	moved, release, err := movedVersion(r, versions)
	if err != nil {
		return added, err
	}
	release.Version++
	release.Info = &releasev1.Info{
		FirstDeployed: release.Info.FirstDeployed, LastDeployed: time.Now(), Status: releasecommon.StatusDeployed,
		Description: "Given back by Revisor",
	}
	crds, err := m.readChart(ctx, r, rev, release)
	if err != nil {
		return added, err
	}
	if added.objects, err = m.readManifest(ctx, rev, crds, release); err != nil {
		return added, err
	}
	if err := m.readHooks(ctx, rev, release); err != nil {
		return added, err
	}
	added.object = &object{}
	added.SetGroupVersionKind(moved.GroupVersionKind())
	added.SetNamespace(moved.GetNamespace())
	added.SetLabels(moved.GetLabels())
	added.SetAnnotations(map[string]string{ofRevisionAnnotation: rev.Name})
	err = added.encode(release)
	if errors.Is(err, errTooLarge) {
		err = obstacle(codeRecordTooLarge, fmt.Sprintf(`go back to %s with "revisor rollback %s"`,
			r.Extension.Spec.Source.Chart.Version, r.Extension.Name), "what runs is too large for a Helm release")
	}
	return added, err
}

// readChart gives a release the chart and the values of a revision, and returns the objects of its crds/.
func (m *Mover) readChart(
	ctx context.Context, r *Record, rev *v1.ClusterExtensionRevision, release *releasev1.Release,
) ([]*object, error) {
	content, err := m.store().Get(ctx, rev.Spec.Source.Bundle)
	if err != nil {
		return nil, err
	}
	stored, err := bundle.Decode(content)
	if err != nil {
		return nil, err
	}
	config, err := applier.ConfigOf(ctx, m.store(), rev)
	if err != nil {
		return nil, err
	}
	options := chart.Options{Namespace: release.Namespace, Cluster: m.Charts}
	if options.ReleaseName, options.Values, err = extension.ReleaseOf(r.Extension.Name, config); err != nil {
		return nil, err
	} else if options.ReleaseName != release.Name {
		return nil, obstacle(codeExtensionChanged, "give it its chart source again, with releaseName: "+release.Name,
			"its objects are now those of a release %s", options.ReleaseName)
	}
	release.Config = nil
	if len(options.Values) > 0 {
		if err := json.Unmarshal(options.Values, &release.Config); err != nil {
			return nil, err
		}
	}
	if release.Chart, err = loader.LoadArchive(bytes.NewReader(stored.Chart)); err != nil {
		return nil, err
	}
	crds, err := chart.OutputOf(ctx, stored.Chart, options, "", nil)
	return decodeAll(crds.Objects), errors.Join(err, chartutil.ProcessDependencies(release.Chart, release.Config))
}

// readManifest leaves out crds/, as Helm does, or its uninstall would delete them with their objects.
func (m *Mover) readManifest(
	ctx context.Context, rev *v1.ClusterExtensionRevision, crds []*object, release *releasev1.Release,
) (objects []v1.ObjectIdentity, _ error) {
	var manifest strings.Builder
	for _, entry := range revision.Entries(rev) {
		id, text, err := m.readEntry(ctx, entry)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(crds, func(crd *object) bool { return crd.GetKind() == id.Kind && crd.GetName() == id.Name }) {
			objects = append(objects, id)
			fmt.Fprintf(&manifest, "---\n%s", text)
		}
	}
	release.Manifest = manifest.String()
	return objects, nil
}

// readHooks keeps the tests of the release, which no revision has.
func (m *Mover) readHooks(ctx context.Context, rev *v1.ClusterExtensionRevision, release *releasev1.Release) error {
	release.Hooks = slices.DeleteFunc(release.Hooks, func(hook *releasev1.Hook) bool {
		return !slices.Equal(hook.Events, []releasev1.HookEvent{releasev1.HookTest})
	})
	for _, ours := range rev.Spec.Hooks {
		id, text, err := m.readEntry(ctx, ours.Manifest)
		if err != nil {
			return err
		}
		hook := &releasev1.Hook{Name: id.Name, Kind: id.Kind, Path: id.Name, Manifest: text, Weight: int(ours.Weight)}
		for _, event := range ours.Events {
			hook.Events = append(hook.Events, releasev1.HookEvent(event))
		}
		for _, policy := range ours.DeletePolicies {
			hook.DeletePolicies = append(hook.DeletePolicies, releasev1.HookDeletePolicy(policy))
		}
		release.Hooks = append(release.Hooks, hook)
	}
	return nil
}

func (m *Mover) readEntry(ctx context.Context, entry v1.PhaseObject) (v1.ObjectIdentity, string, error) {
	manifest, err := applier.Manifest(ctx, m.store(), entry)
	if err != nil {
		return v1.ObjectIdentity{}, "", err
	}
	dropRevisorsMarks(manifest)
	encoded, err := revision.Encode(manifest)
	if err == nil {
		encoded, err = yaml.JSONToYAML(encoded)
	}
	return move.IdentityOf(manifest), string(encoded), err
}
