package extension

import (
	"fmt"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// hiddenByPin says which edits a pin keeps from running, or returns "". What was rolled back is no such edit: some
// revision since the pinned one was made for that.
func (f Facts) hiddenByPin() string {
	pin := f.Extension.Spec.Rollout.PinnedRevision
	if !f.isPinned() || f.History.Number(pin) == nil {
		return ""
	}
	var knowsSource, hadSource, hadConfig bool
	for _, rev := range f.History {
		if intent := f.annotations(rev); rev.Spec.Revision >= pin {
			knowsSource = knowsSource || intent.Source != ""
			hadSource = hadSource || intent.Source == f.Source
			hadConfig = hadConfig || isMadeFor(rev, intent.LaterConfig, f.ConfigHash)
		}
	}
	var edited []string
	if knowsSource && !hadSource {
		edited = append(edited, "source")
	}
	if !hadConfig {
		edited = append(edited, "config")
	}
	if len(edited) == 0 {
		return ""
	}
	return fmt.Sprintf(`the edit of the %s has no effect while revision %d is pinned; "revisor unpin %s" lets it run`,
		strings.Join(edited, " and the "), pin, f.Extension.Name)
}

func isMadeFor(rev *v1.ClusterExtensionRevision, laterConfig, configHash string) bool {
	return configHash != "" && (configHash == rev.Spec.Key.ConfigHash || configHash == laterConfig)
}
