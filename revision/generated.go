package revision

import (
	"encoding/json"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// GeneratedAnnotation has a revision's Generated, as JSON.
const GeneratedAnnotation = v1.OLMGroup + "/generated"

// Generated has the fields that a chart generates anew at each render, by their object, such as "Secret ops/db".
type Generated map[string][]string

// GeneratedOf returns what a revision has recorded.
func GeneratedOf(rev *v1.ClusterExtensionRevision) (generated Generated) {
	_ = json.Unmarshal([]byte(rev.Annotations[GeneratedAnnotation]), &generated) // Most revisions have none.
	return generated
}
