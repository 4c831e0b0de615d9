package steps

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/types"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/diff"
)

// ordeal is a change to "widgets" in several steps, which waits for the controller between them and checks the rules
// that only show while something is stuck. It begins and ends with a spec that can roll out.
type ordeal struct {
	name string
	run  func(*soak, *subject) error
}

// The first rounds take these in order, as they do the calamities.
var ordeals = []ordeal{
	{"lose a stuck revision whose field is in use", (*soak).loseStuckRevision},
	{"store a field while a quota holds up its removal", (*soak).waitOnQuota},
	{"edit the CRD and the spec during a pause", (*soak).editWhilePaused},
	{"keep configuring a broken image", (*soak).configureBrokenImage},
	{"plan an upgrade, and make it", (*soak).planAndUpgrade},
	{"ask for a version that is not signed", (*soak).askForUnsigned},
	{"move an operator from OLMv0, and back", (*soak).migrateAndUndo},
}

const fragileValue = "dear"

func (s *soak) undergo(o ordeal, widgets *subject) (err error) {
	s.tell("%s:", o.name)
	if !widgets.installed {
		err = s.installSubject(widgets)
	} else if widgets.pinned != nil {
		err = s.unpin(widgets)
	}
	if err != nil {
		return err
	}
	if err := s.settle(s.matchesModel); err != nil {
		return err
	}
	return o.run(s, widgets)
}

func (s *soak) storeFragile(field string) error {
	s.tell("store %s", field)
	s.fragile = field
	return s.eventually(func() error {
		return cmp.Or(s.patchObject("Widget", precious, fmt.Sprintf("spec: {%s: %s}", field, fragileValue)), s.hasField(precious, field, fragileValue))
	})
}

func (s *soak) awaitProgressing(subject *subject, status, reason, parts string) error {
	return s.outlast(func() error { return s.reportsNow(subject.name, revisorv1.TypeProgressing, status, reason, parts) })
}

func (s *soak) getStuck(subject *subject) error {
	return cmp.Or(s.moveTo(subject, brokenVersion), s.awaitProgressing(subject, "True", "", `"ImagePullBackOff"`))
}

func (s *soak) loseStuckRevision(widgets *subject) error {
	good := widgets.spec.version
	return inTurn(
		func() error { return s.getStuck(widgets) },
		func() error { return s.storeFragile("shape") },
		func() error { return s.discardRevision(widgets, true) },
		s.dawdle,
		func() error { return s.moveTo(widgets, good) },
	)
}

func (s *soak) askForUnsigned(widgets *subject) error {
	good := widgets.spec.version
	return inTurn(
		func() error { return s.moveTo(widgets, unsignedVersion) },
		func() error {
			return s.awaitProgressing(widgets, "True", revisorv1.ReasonRetrying, `"the image is not signed"`)
		},
		func() error { return s.deleteOperator(widgets) },
		func() error { return s.outlast(func() error { return s.hasReadyPods(widgets.name) }) },
		func() error { return s.moveTo(widgets, good) },
	)
}

func (s *soak) waitOnQuota(widgets *subject) error {
	good := widgets.spec.version
	return inTurn(
		s.setQuota,
		func() error { return s.moveTo(widgets, narrowVersion) },
		func() error { return s.awaitProgressing(widgets, "True", revisorv1.ReasonRetrying, `"exceeded quota"`) },
		func() error { return s.storeFragile("color") },
		func() error { return s.deleteOperator(widgets) },
		func() error { return s.outlast(func() error { return s.hasReadyPods(widgets.name) }) },
		s.liftQuota,
		func() error {
			return s.awaitProgressing(widgets, "True", revisorv1.ReasonRetrying, `"Widget operators/precious would lose spec.color"`)
		},
		func() error { return s.moveTo(widgets, good) },
	)
}

func (s *soak) editWhilePaused(widgets *subject) error {
	paused := func() error {
		return s.reportsNow(widgets.name, revisorv1.TypeProgressing, "False", revisorv1.ReasonPaused, "")
	}
	if err := cmp.Or(s.patchSpec(widgets.name, "rollout: {paused: true}"), s.settle(paused)); err != nil {
		return err
	}
	since, err := s.site.local.AuditMark()
	if err != nil {
		return err
	}
	if err := inTurn(
		func() error { return s.widenCRD(widgets.name, "note") },
		func() error { return s.storeFragile("note") },
		func() error { return s.deleteOperator(widgets) },
		func() error { return s.changeSetting(widgets) },
		func() error { return s.settle(paused) },
	); err != nil {
		return err
	}
	if writes, err := s.objectWrites(widgets, since); err != nil || len(writes) > 0 {
		return cmp.Or(err, fmt.Errorf("the controller has written during a pause: %v", writes))
	}
	return s.setPaused(widgets.name, false)
}

func (s *soak) configureBrokenImage(widgets *subject) error {
	if err := s.getStuck(widgets); err != nil {
		return err
	}
	for i := range mostRevisions {
		before, err := s.newestRevision(widgets.name)
		if err != nil {
			return err
		}
		if err := cmp.Or(s.configure(widgets, fmt.Sprint("attempt-", len(s.story), "-", i)),
			s.outlast(func() error { return s.hasRevisionAfter(widgets.name, before) })); err != nil {
			return err
		}
	}
	if err := s.settle(func() error { return s.historyIsWithin(widgets.name, mostRevisions, mostSecrets) }); err != nil {
		return err
	}
	return s.changeVersion(widgets, goodVersions)
}

func (s *soak) planAndUpgrade(widgets *subject) error {
	version := widgets.spec.version
	for version == widgets.spec.version {
		version = soakVersions[s.random.IntN(goodVersions)].version
	}
	planned, err := s.plannedChanges(widgets, version)
	if err != nil {
		return err
	}
	before, err := s.statesOf(widgets)
	if err != nil {
		return err
	}
	if err := cmp.Or(s.moveTo(widgets, version), s.settle(s.matchesModel)); err != nil {
		return err
	}
	after, err := s.statesOf(widgets)
	made := map[string]diff.Action{}
	for name := range before {
		made[name] = diff.Removed
	}
	for name, now := range after {
		switch was, existed := before[name]; {
		case !existed:
			made[name] = diff.Added
		case was == now:
			delete(made, name)
		case was.uid != now.uid:
			made[name] = diff.Replaced
		default:
			made[name] = diff.Changed
		}
	}
	if err == nil && !maps.Equal(planned, made) {
		err = fmt.Errorf("the plan was %v, and the controller has done %v", planned, made)
	}
	return err
}

// plannedChanges and statesOf name each object as "Kind name".
func (s *soak) plannedChanges(subject *subject, version string) (map[string]diff.Action, error) {
	patch := fmt.Sprintf(`{"spec":{"source":{"image":{"ref":%q}}}}`, s.image(subject.name+":"+version))
	line := fmt.Sprintf("kubectl patch clusterextension %s --type=merge -p '%s' --dry-run=client -o yaml | revisor plan -f - -o json", subject.name, patch)
	if err := cmp.Or(s.try(line, ""), s.result.exitedWith(1)); err != nil {
		return nil, err
	}
	var plans struct{ Items []diff.Report }
	if err := json.Unmarshal([]byte(s.result.output), &plans); err != nil {
		return nil, fmt.Errorf("%w:\n%s", err, s.result.output)
	}
	planned := map[string]diff.Action{}
	for _, plan := range plans.Items {
		for _, object := range plan.Objects {
			planned[object.Kind+" "+object.Name] = object.Action
			if object.RenamedFrom != "" {
				planned[object.Kind+" "+object.Name], planned[object.Kind+" "+object.RenamedFrom] = diff.Added, diff.Removed
			}
		}
	}
	return planned, nil
}

type objectState struct {
	uid    types.UID
	digest string
}

func (s *soak) statesOf(subject *subject) (map[string]objectState, error) {
	objects, err := s.managedObjects()
	states := map[string]objectState{}
	for _, object := range objects {
		if object.GetLabels()[revisorv1.OwnerNameLabel] == subject.name {
			states[object.GetKind()+" "+object.GetName()] = objectState{object.GetUID(), object.GetAnnotations()[revisorv1.ManifestDigestAnnotation]}
		}
	}
	return states, err
}
