package revision

import (
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Intent is who wanted a revision's change, and where that began. A revision from before it was recorded has the zero value.
type Intent struct {
	// Source is a digest of the spec's source and pin, when they last led to this bundle. Another means an edit.
	Source string `json:"source,omitempty"`
	// Origin is the content that ran before the change, as Content.String gives it. It outlasts the hops of an upgrade graph.
	Origin string `json:"origin,omitempty"`
	// Destination is the version at which those hops end.
	Destination string `json:"destination,omitempty"`
	// Asked is true if an edit began them.
	Asked bool `json:"asked,omitempty"`
	// Tries is the changes that nobody asked for, and that met a healthy extension.
	Tries []v1.ChangeKind `json:"tries,omitempty"`
}

// IntentOf returns the intent of a revision, which may be nil.
func IntentOf(rev *v1.ClusterExtensionRevision) (intent Intent) {
	if rev != nil {
		_ = json.Unmarshal([]byte(rev.Annotations[v1.IntentAnnotation]), &intent) // What cannot be read counts as absent.
	}
	return intent
}

// String is the form that the intent annotation stores.
func (i Intent) String() string {
	encoded, _ := json.Marshal(i) //nolint:errchkjson // Strings always encode.
	return string(encoded)
}

// Tries reports whether a revision, which may be nil, is on trial for a kind of change.
func Tries(rev *v1.ClusterExtensionRevision, kind v1.ChangeKind) bool {
	return slices.Contains(IntentOf(rev).Tries, kind)
}

// IsStalled reports whether a revision has failed: its checks, a write, its pods or its deadline.
func IsStalled(rev *v1.ClusterExtensionRevision) bool {
	return meta.IsStatusConditionTrue(rev.Status.Conditions, v1.TypeStalled)
}
