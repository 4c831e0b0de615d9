package revision

import (
	"encoding/json"
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Intent records what the history alone cannot tell: who wanted a revision's change, and where that began and ends.
// A revision of the first release has the zero value.
type Intent struct {
	// Source is a digest of the spec's source, when that last led to this revision. Another means an edit.
	Source string `json:"source,omitempty"`
	// Origin is the content that ran before the change, as Content.String gives it. It outlasts the hops of a path.
	Origin string `json:"origin,omitempty"`
	// Reviewed is the content of the last earlier hop that somebody approved. Risks count from there, or from Origin.
	Reviewed string `json:"reviewed,omitempty"`
	// Destination is the version at which the hops end.
	Destination string `json:"destination,omitempty"`
	// Asked is true if an edit began the change.
	Asked bool `json:"asked,omitempty"`
	// LaterConfig is the hash of a config that came with that edit, and that waits for the last hop.
	LaterConfig string `json:"laterConfig,omitempty"`
	// NeedsApproval is true for a revision that only a person may set to Active. If it is Active, it has been approved.
	NeedsApproval bool `json:"needsApproval,omitempty"`
	// Held is true for a Pending revision that has its approval, and waits for another gate.
	Held bool `json:"held,omitempty"`
	// Skipped lists the failed versions that this upgrade leaves out.
	Skipped []string `json:"skipped,omitempty"`
	// Place is set if the catalog has led to this version from one with a higher number.
	Place Place `json:"place,omitzero"`
	// ProxyFirst is true if the revision only brings a new proxy to what is installed, while a change is stuck.
	ProxyFirst bool `json:"proxyFirst,omitempty"`
	// Tries lists the unasked changes that this revision is on trial for. If it fails, a policy halts those.
	Tries []v1.ChangeKind `json:"tries,omitempty"`
}

// String is the form that the intent annotation stores.
func (i Intent) String() string {
	encoded, _ := json.Marshal(i) //nolint:errchkjson // Strings always encode.
	return string(encoded)
}

// IsTrying reports whether the revision is on trial for a kind of change.
func (i Intent) IsTrying(kind v1.ChangeKind) bool { return slices.Contains(i.Tries, kind) }
