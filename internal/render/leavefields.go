package render

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

var (
	jsonPointer = regexp.MustCompile(`^(/([^/~\n]|~[01])+)+$`)
	// ownedPointer leads to what names an object, or to Revisor's own marks. oneMark is the exception.
	ownedPointer = regexp.MustCompile(`^/(apiVersion|kind|metadata|\*)(/|$)`)
	oneMark      = regexp.MustCompile(`^/metadata/(labels|annotations)/[^/*]+$`)
)

// pathFault says what is wrong with a path of leaveFields, or is "".
func pathFault(path string) string {
	switch {
	case !jsonPointer.MatchString(path):
		return "must be a JSON pointer, such as /webhooks/*/failurePolicy"
	case ownedPointer.MatchString(path) && (!oneMark.MatchString(path) || strings.Contains(path, v1.OLMGroup)):
		return "covers what Revisor knows the object by; under /metadata, name one label or annotation"
	}
	return ""
}

// markLeftFields tells the rollout of the config's leaveFields, on each object that they match.
func (in *installation) markLeftFields() error {
	for i, left := range in.Config.LeaveFields {
		target, _ := compileTarget(left.Target) // ParseConfig has checked it.
		matched := false
		for _, o := range in.Objects {
			if o == nil || !target.matches(o) {
				continue
			}
			paths := slices.Clone(left.Paths)
			if earlier := o.GetAnnotations()[v1.LeaveFieldsAnnotation]; earlier != "" {
				paths = slices.Insert(paths, 0, earlier)
			}
			o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{v1.LeaveFieldsAnnotation: strings.Join(paths, "\n")}))
			matched = true
		}
		if !matched {
			return InvalidConfig(fmt.Sprintf("leaveFields[%d]", i), in.noMatch(left.Target).Error())
		}
	}
	return nil
}
