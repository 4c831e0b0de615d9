package verify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

type healthState int

const (
	unreadable healthState = iota
	unhealthy
	healthy
)

// health is what an object says of itself. message is in part its own text.
type health struct {
	state   healthState
	message string
}

// wellWhen is the conditions that tell health, each with the status that it has when all is well.
var wellWhen = map[string]string{
	"Ready": "True", "Available": "True", "Healthy": "True",
	"Stalled": "False", "Reconciling": "False", "Degraded": "False",
}

// IsHealthCondition reports whether a type of condition tells an object's health with no check.
func IsHealthCondition(conditionType string) bool { return wellWhen[conditionType] != "" }

// conventionalHealth is kstatus's verdict, but that calls an object current unless it says otherwise.
// Here a condition must say that it is well, and must speak of its latest spec.
func conventionalHealth(object *unstructured.Unstructured) health {
	result := health{unreadable, "it has no condition that tells its health"}
	for _, c := range conditionsOf(object) {
		observed, _, _ := unstructured.NestedInt64(c, "observedGeneration")
		switch well := wellWhen[text(c, "type")]; {
		case !IsHealthCondition(text(c, "type")):
		case isAmiss(c):
			return health{unhealthy, describe(c)}
		case well == "True" && observed > 0 && observed < object.GetGeneration():
			return health{unhealthy, fmt.Sprintf("%s is about generation %d, and it has %d",
				text(c, "type"), observed, object.GetGeneration())}
		case text(c, "status") == well:
			result = health{state: healthy}
		}
	}
	// kstatus fails on a status with fields of other types than its own. The conditions stand without it.
	if verdict, err := kstatus.Compute(object); err == nil && verdict.Status != kstatus.CurrentStatus {
		return health{unhealthy, verdict.Message}
	}
	return result
}

// isAmiss is true for Ready=Unknown, as in kstatus, and not for Degraded=Unknown.
func isAmiss(c map[string]any) bool {
	well, status := wellWhen[text(c, "type")], text(c, "status")
	return well == "True" && status != "True" || well == "False" && status == "True"
}

// ownWords returns what an object that has failed its check says about that.
func ownWords(object *unstructured.Unstructured) string {
	conditions := conditionsOf(object)
	if at := slices.IndexFunc(conditions, isAmiss); at >= 0 {
		return describe(conditions[at])
	}
	words := joinGiven(cmp.Or(text(object.Object, "status", "phase"), text(object.Object, "status", "state")),
		cmp.Or(text(object.Object, "status", "message"), text(object.Object, "status", "reason")))
	if words == "" && len(conditions) > 0 {
		words = describe(conditions[len(conditions)-1])
	}
	return joinGiven("its check is false", words)
}

func describe(c map[string]any) string {
	return joinGiven(text(c, "type")+" is "+text(c, "status"), cmp.Or(text(c, "message"), text(c, "reason")))
}

func joinGiven(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

func conditionsOf(object *unstructured.Unstructured) []map[string]any {
	return kube.Entries(object.Object, "status", "conditions")
}

func text(fields map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(fields, path...)
	return value
}

func identityOf(object *unstructured.Unstructured) v1.ObjectIdentity {
	return kube.IdentityOf(object.GroupVersionKind(), object)
}
