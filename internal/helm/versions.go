package helm

import (
	"slices"
	"strconv"

	"helm.sh/helm/v4/pkg/release/common"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// The labels of a version's Secret. Helm copies them to a version that it makes from that one.
const (
	// succeededLabel is "true" once all objects have been ready. Helm's "deployed" only says that the version runs.
	succeededLabel = v1.SucceededAnnotation
	// writtenAsLabel is the number under which Revisor stored the version. Earlier Revisors did not set it.
	writtenAsLabel = "olm.operatorframework.io/written-as"
)

// version is the metadata of the Secret that holds one version of a release.
type version struct{ *metav1.PartialObjectMetadata }

func (v version) number() int {
	number, _ := strconv.Atoi(v.Labels["version"]) // Reading version 0 then fails.
	return number
}

func (v version) status() common.Status { return common.Status(v.Labels["status"]) }
func (v version) succeeded() bool       { return v.Labels[succeededLabel] == "true" }

// isForeign is true for a version of some other release that has the extension's name.
func (v version) isForeign() bool { return v.Labels[succeededLabel] == "" }

// isManual is true for the version that `helm rollback` stores before it fails on the barrier. It is never enforced.
func (v version) isManual() bool {
	return v.Labels[writtenAsLabel] != "" && v.Labels[writtenAsLabel] != v.Labels["version"]
}

// versions are those of one release, oldest first.
type versions []version

func (all versions) newest() version { return all[len(all)-1] }

// live returns the version that last succeeded, and then the one that runs if that is another.
// An uninstalled release has none.
func (all versions) live() (live versions) {
	if len(all) == 0 {
		return nil
	}
	if status := all.newest().status(); status == common.StatusUninstalling || status == common.StatusUninstalled {
		return nil
	}
	for _, v := range slices.Backward(all) {
		switch {
		case v.isManual():
		case v.succeeded():
			return slices.Insert(live, 0, v)
		case len(live) == 0:
			live = versions{v}
		}
	}
	return live
}

// expired returns the oldest versions, as far as more than limit come before the newest. It spares the live ones.
func (all versions) expired(limit int) versions {
	live, oldest := all.live(), slices.Clone(all[:max(0, len(all)-1-limit)])
	return slices.DeleteFunc(oldest, func(v version) bool { return slices.Contains(live, v) })
}

// wantedStatus is the status under which Helm tells the truth about a version.
func (all versions) wantedStatus(v version) common.Status {
	switch {
	case v == all.newest():
		return common.StatusDeployed
	case v.status() == common.StatusDeployed, v.status().IsPending():
		return common.StatusSuperseded
	default:
		return v.status()
	}
}
