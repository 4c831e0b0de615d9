package steps

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
	"github.com/revisor-k8s/revisor/test/fixture"
)

// canaryExtension is one extension from its install to its removal. Its package and its namespace have its name. It
// shares no random numbers with another, so it can be run again alone.
type canaryExtension struct {
	// world is a copy, so that extensions can run commands side by side.
	*world
	soak   *canarySoak
	number int
	name   string
	random *rand.Rand
	vendor *vendor

	// bundles is all that were pushed, the oldest first.
	bundles []bundleShape
	// running is nil while nothing is installed, and last is then the bundle that ran before.
	running *bundleShape
	last    bundleShape
	exists  bool
	config  json.RawMessage
	adopts  bool
	// migrated is true for as long as the extension is the one that `migrate` made.
	migrated bool
	// misconfigured is true while a config is asked for that must not roll out.
	misconfigured bool

	canaries                  []canary
	actions, configs, secrets int
	// story is guarded by the soak's mutex.
	story []string
}

// The kinds of action.
const (
	actInstall      = "install"
	actAdopt        = "adoption"
	actMigrate      = "migration"
	actUndo         = "undo of a migration"
	actUpgrade      = "upgrade"
	actRollback     = "rollback"
	actConfigure    = "change of config"
	actMisconfigure = "refusal of a bad config"
	actUninstall    = "uninstall"
	actReinstall    = "reinstall"
)

// beginnings go to the extensions in turn.
var beginnings = []string{actAdopt, actMigrate, actInstall, actAdopt, actInstall}

func beginningOf(number int) string { return beginnings[(number-1)%len(beginnings)] }

// A deck is what each extension goes through after its beginning, in an order of its own.
type deck []func(*canaryExtension) error

func newDeck(upgrades, rollbacks, uninstalls int) deck {
	return slices.Concat(
		slices.Repeat(deck{(*canaryExtension).upgradeOnce}, upgrades),
		slices.Repeat(deck{(*canaryExtension).rollBack}, rollbacks),
		slices.Repeat(deck{(*canaryExtension).uninstall}, uninstalls),
		deck{(*canaryExtension).reconfigure, (*canaryExtension).misconfigure},
	)
}

var fullDeck, shortDeck = newDeck(9, 3, 2), newDeck(3, 1, 1)

// actions is about how many an extension takes: its beginning, the deck, the reinstalls and the last uninstall.
func (d deck) actions() int { return len(d) + 4 }

func canaryName(number int) string { return fmt.Sprint("app", number) }

func (s *canarySoak) newExtension(number int) *canaryExtension {
	own := *s.world
	own.vars = maps.Clone(own.vars)
	x := &canaryExtension{world: &own, soak: s, number: number, name: canaryName(number)}
	x.random = rand.New(rand.NewPCG(s.seed, uint64(number)))
	x.vendor = &vendor{pkg: x.name, random: x.random, newSecret: x.newSecret, usersKeys: x.usersKeys}
	return x
}

func (x *canaryExtension) tell(format string, args ...any) {
	x.soak.mu.Lock()
	defer x.soak.mu.Unlock()
	x.story = append(x.story, fmt.Sprintf(format, args...))
}

func (x *canaryExtension) tellBlocked(why string) {
	x.tell("    blocked: %s", condition.Clip(strings.Join(strings.Fields(why), " "), 400))
}

func (x *canaryExtension) live() error {
	x.last = x.vendor.first()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: x.name}}
	if err := cmp.Or(x.client.Create(x.ctx, namespace), x.push(x.last)); err != nil {
		return err
	}
	if x.isChart() {
		if err := x.createValues(); err != nil {
			return err
		}
	}
	begin := map[string]func() error{actInstall: x.installFirst, actAdopt: x.adopt, actMigrate: x.migrateIn}
	err := inTurn(begin[beginningOf(x.number)], x.playDeck)
	if err != nil && !errors.Is(err, errStaysWithOLMv0) {
		return err
	}
	return x.remove()
}

func (x *canaryExtension) playDeck() error {
	for _, i := range x.random.Perm(len(x.soak.deck)) {
		for attempt := 0; x.running == nil && attempt < 2; attempt++ {
			if err := x.reinstall(); err != nil {
				return err
			}
		}
		if x.running == nil {
			break // Even the bundle that ran last is refused. The last uninstall must still spare the canaries.
		}
		if err := x.soak.deck[i](x); err != nil {
			return err
		}
	}
	if err := x.soak.searchMetrics(); err != nil || !x.exists {
		return err
	}
	return x.uninstall()
}

// act plants canaries, makes a change, and checks every canary so far. change reports whether it went through.
func (x *canaryExtension) act(kind, description string, change func() (bool, error)) error {
	if err := x.plant(); err != nil {
		return err
	}
	x.actions++
	x.tell("%2d. %s", x.actions, description)
	done, err := change()
	if err != nil {
		return errors.Join(err, x.checkCanaries("an unfinished "+kind))
	}
	x.soak.count(actionsTaken, kind, done)
	return x.checkCanaries("the " + kind)
}

func (x *canaryExtension) push(bundle bundleShape) error {
	built, err := fixture.New(x.name, bundle.version, bundle.fill)
	if err != nil {
		return err
	}
	if x.bundles = append(x.bundles, bundle); x.isChart() {
		return x.pushAsChart(built, bundle)
	}
	files, err := built.Files()
	if err != nil {
		return err
	}
	_, err = x.registry.Push(x.ctx, x.name+":"+bundle.version, files, built.Labels())
	return err
}

// nextConfig goes through the good configs in turn, so that a few extensions use them all.
func (x *canaryExtension) nextConfig() string {
	config := goodConfigs[(2*(x.number-1)+x.configs)%len(goodConfigs)]
	x.configs++
	x.config = x.fillIn(config)
	return "a secret in " + config.place
}

func (x *canaryExtension) installFirst() error {
	return x.act(actInstall, "install "+firstVersion+", with "+x.nextConfig(), x.asking(x.last, x.config, true))
}

func (x *canaryExtension) adopt() error {
	x.adopts = true
	if err := x.plantEarlier(x.last); err != nil {
		return err
	}
	if x.number%4 == 0 {
		if err := x.editDefault(x.last); err != nil {
			return err
		}
	}
	description := "install " + firstVersion + " over the user's objects, with " + x.nextConfig()
	return x.act(actAdopt, description, x.asking(x.last, x.config, true))
}

// reinstall asks for the bundle that ran last, an earlier one or a new one. After a refusal it asks for the
// first of these.
func (x *canaryExtension) reinstall() error {
	bundle, edits := x.last, []string(nil)
	switch choice := x.random.IntN(4); {
	case x.exists:
	case choice == 0:
		bundle = pick(x.random, x.bundles)
	case choice == 1:
		bundle, edits = x.vendor.next(x.last)
		if err := x.push(bundle); err != nil {
			return err
		}
	}
	return x.act(actReinstall, "install "+describeBundle(bundle, edits), x.asking(bundle, x.config, false))
}

func describeBundle(bundle bundleShape, edits []string) string {
	if len(edits) == 0 {
		return bundle.version
	}
	return fmt.Sprintf("%s (%s)", bundle.version, strings.Join(edits, "; "))
}

func (x *canaryExtension) upgradeOnce() error {
	bundle, edits := x.vendor.next(x.last)
	if err := x.push(bundle); err != nil {
		return err
	}
	if x.adopts {
		if err := x.plantEarlier(bundle); err != nil {
			return err
		}
	}
	description, configured := "upgrade to "+describeBundle(bundle, edits), x.random.IntN(8) == 0
	if configured {
		description += ", with " + x.nextConfig()
	}
	return x.act(actUpgrade, description, x.asking(bundle, x.config, configured))
}

func (x *canaryExtension) reconfigure() error {
	return x.act(actConfigure, "configure "+x.nextConfig(), x.asking(x.last, x.config, true))
}

func (x *canaryExtension) misconfigure() error {
	config := badConfigs[x.number%len(badConfigs)]
	return x.act(actMisconfigure, "configure a secret in "+config.place, func() (bool, error) {
		x.misconfigured = true
		done, err := x.asking(x.last, x.fillIn(config), true)()
		x.misconfigured = false
		return !done, err
	})
}

// rollBack pins an earlier revision, or asks for its bundle again as a revert in Git does, or goes back to OLMv0.
func (x *canaryExtension) rollBack() error {
	if x.migrated && x.last.version == firstVersion && x.random.IntN(2) == 0 {
		return x.withOLMv0(x.undoAndRedo)
	}
	extension, history, err := x.history()
	if err != nil {
		return err
	}
	expired := revision.Expired(extension.Spec.Rollout, history)
	earlier := slices.DeleteFunc(history, func(rev *revisorv1.ClusterExtensionRevision) bool {
		return !revision.HasSucceeded(rev) || revision.Version(rev) == x.last.version || slices.Contains(expired, rev)
	})
	if len(earlier) == 0 {
		return x.upgradeOnce()
	}
	target := pick(x.random, earlier)
	bundle := x.bundle(revision.Version(target))
	if x.random.IntN(3) == 0 {
		return x.act(actRollback, "ask for "+bundle.version+" again", x.asking(bundle, x.config, false))
	}
	description := fmt.Sprintf("roll back to revision %d (%s)", target.Spec.Revision, bundle.version)
	return x.act(actRollback, description, func() (bool, error) {
		if err := x.patchSpec(x.name, fmt.Sprintf("rollout: {pinnedRevision: %d}", target.Spec.Revision)); err != nil {
			return false, err
		}
		return x.awaitOutcome(bundle.version)
	})
}

func (x *canaryExtension) bundle(version string) bundleShape {
	return x.bundles[slices.IndexFunc(x.bundles, func(b bundleShape) bool { return b.version == version })]
}

func (x *canaryExtension) uninstall() error {
	option := pick(x.random, []string{"", "", "", " --crds Keep", " --orphan"})
	line := "uninstall EXT --timeout " + x.suite.patience.String() + option
	return x.act(actUninstall, "uninstall", func() (bool, error) {
		if passed, err := x.command(line, 0); !passed {
			return false, cmp.Or(err, x.result.exitedWith(0))
		}
		x.exists, x.running, x.migrated = false, nil, false
		return true, nil
	})
}

const canaryManifest = `{"apiVersion": %q, "kind": "ClusterExtension", "metadata": {"name": %q}, "spec": %s}`

// asking returns the change that makes a bundle and a config the whole spec. With preview, `plan` sees it first.
func (x *canaryExtension) asking(bundle bundleShape, config json.RawMessage, preview bool) func() (bool, error) {
	if x.isChart() {
		config = withValuesFrom(config)
	}
	return func() (bool, error) {
		protection := "Prevent"
		if x.adopts {
			protection = "IfNoController"
		}
		spec := fmt.Sprintf(`{"namespace": %q, "source": {"sourceType": "Image", "image": {"ref": %q}}, `+
			`"config": {"configType": "Inline", "inline": %s}, "install": {"collisionProtection": %q}, `+
			`"rollout": {"historyLimit": 2}}`,
			x.name, x.image(x.name+":"+bundle.version), config, protection)
		manifest := fmt.Sprintf(canaryManifest, revisorv1.GroupVersion, x.name, spec)
		if preview {
			err := os.WriteFile(filepath.Join(x.dir, x.name+".json"), []byte(manifest), 0o600)
			if err := cmp.Or(err, x.read(planReport)); err != nil {
				return false, err
			}
		}
		var err error
		if x.exists {
			patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/spec", "value": %s}]`, spec)
			err = x.client.Patch(x.ctx, namedExtension(x.name), client.RawPatch(types.JSONPatchType, patch))
		} else {
			err = x.apply(manifest)
		}
		if err != nil {
			return false, err
		}
		x.exists = true
		return x.awaitOutcome(bundle.version)
	}
}

// awaitOutcome waits until the spec has rolled out or is refused, and reports which. Then it may run a report.
func (x *canaryExtension) awaitOutcome(version string) (done bool, err error) {
	var progress metav1.Condition
	var installed string
	if err := x.eventually(func() (err error) {
		progress, installed, err = x.settled()
		return err
	}); err != nil {
		return false, err
	}
	if x.running = nil; installed != "" {
		x.last = x.bundle(installed)
		x.running = new(x.last)
	}
	if done = progress.Reason == revisorv1.ReasonSucceeded; !done {
		x.tellBlocked(progress.Message)
	} else if installed != version {
		return false, fmt.Errorf("status reports success, but %s runs and not %s", installed, version)
	}
	if x.random.IntN(3) > 0 {
		return done, nil
	}
	return done, x.read(pick(x.random, reports))
}

// history takes the revisions from the watch, since the API server would decode those of every extension for a list.
func (x *canaryExtension) history() (*revisorv1.ClusterExtension, revision.History, error) {
	extension, err := x.extension(x.name)
	if err != nil {
		return nil, nil, err
	}
	var revisions revisorv1.ClusterExtensionRevisionList
	err = x.soak.watched.List(x.ctx, &revisions, client.MatchingLabels{revisorv1.OwnerNameLabel: x.name})
	var history revision.History
	for i := range revisions.Items {
		if rev := &revisions.Items[i]; metav1.IsControlledBy(rev, extension) {
			history = append(history, rev)
		}
	}
	slices.SortFunc(history, func(a, b *revisorv1.ClusterExtensionRevision) int {
		return cmp.Compare(a.Spec.Revision, b.Spec.Revision)
	})
	return extension, history, err
}

// settled fails while the controller has work on the extension. It returns the version that is installed, if any.
func (x *canaryExtension) settled() (progress metav1.Condition, installed string, err error) {
	extension, history, err := x.history()
	if err != nil {
		return progress, "", err
	}
	progress = condition.Of(extension.Status.Conditions, revisorv1.TypeProgressing)
	unsettled := fmt.Errorf("the change is neither done nor refused: %s: %s", progress.Reason, progress.Message)
	if progress.ObservedGeneration != extension.Generation || progress.Reason == revisorv1.ReasonRollingOut {
		return progress, "", unsettled
	}
	for _, active := range extension.Status.ActiveRevisions {
		isActive := func(rev *revisorv1.ClusterExtensionRevision) bool { return rev.Name == active.Name }
		if !slices.ContainsFunc(history, isActive) {
			return progress, "", fmt.Errorf("%w; %s has not been seen", unsettled, active.Name)
		}
	}
	refused := progress.Reason == revisorv1.ReasonBlocked || progress.Reason == revisorv1.ReasonInvalidConfiguration
	for _, rev := range history {
		verdict := condition.Of(rev.Status.Conditions, revisorv1.TypeValidated).Status
		switch {
		case revision.IsArchived(rev):
		case verdict == metav1.ConditionFalse:
			refused = true
		case x.misconfigured && verdict == metav1.ConditionUnknown:
			refused = true // The API server answers some bad objects with a 500, which is no verdict.
		case revision.HasSucceeded(rev) && installed == "":
			installed = revision.Version(rev)
		default: // It is rolling out, or the one before it is still being pruned.
			return progress, "", fmt.Errorf("%w; %s is not finished", unsettled, rev.Name)
		}
	}
	if !refused && progress.Reason != revisorv1.ReasonSucceeded {
		return progress, "", unsettled
	}
	return progress, installed, nil
}

// remove deletes all that the extension has left, so that a long run does not slow down.
func (x *canaryExtension) remove() error {
	left := map[string]client.Object{x.name: &corev1.Namespace{}}
	for _, bundle := range x.bundles {
		for _, crd := range bundle.crds {
			left[crd.plural+"."+fixture.Group] = &apiextensionsv1.CustomResourceDefinition{}
		}
	}
	for name, object := range left {
		object.SetName(name)
		if err := x.client.Delete(x.ctx, object); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
