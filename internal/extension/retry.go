package extension

import (
	"fmt"
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Retry returns an extension's failures, with the one that holds it now marked for another attempt.
func Retry(extension *v1.ClusterExtension) (failures []Failure, retried Failure, _ error) {
	name, failures := extension.Name, FailuresOf(extension)
	switch verdict := indexOfVerdict(extension, failures); {
	case extension.DeletionTimestamp != nil:
		return nil, retried, fmt.Errorf(`%s is being uninstalled, and no hook of that has failed; see "revisor status %[1]s"`, name)
	case extension.Status.ObservedGeneration != extension.Generation:
		return nil, retried, fmt.Errorf("the controller has not seen the last edit of %s yet; try again in a moment", name)
	case verdict >= 0:
		failures[verdict].Retried = true
		return failures, failures[verdict], nil
	case extension.Spec.Rollout.PinnedRevision != 0:
		return nil, retried, fmt.Errorf(`%s is pinned; run "revisor unpin %[1]s" first`, name)
	case extension.Status.Hold(v1.GateFailure) == nil:
		return nil, retried, fmt.Errorf(`no failure holds %s, and a rollout that is under way goes on being tried; see "revisor status %[1]s"`, name)
	}
	// Status names the bundle that is held, unless that is the installed one and only its config has failed.
	upgrade := extension.Status.Change(v1.ChangeUpgrade)
	at := slices.IndexFunc(failures, func(known Failure) bool {
		return known.Digest == upgrade.ID || upgrade.ID == "" && known.ConfigHash != ""
	})
	if at < 0 { // It has failed on another extension.
		at, failures = len(failures), append(failures, Failure{Digest: upgrade.ID, Version: "the new version"})
		if len(upgrade.Path) > 0 {
			failures[at].Version = upgrade.Path[0]
		}
	}
	failures[at].Retried = true
	return failures, failures[at], nil
}
