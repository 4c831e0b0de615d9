package model

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/revision"
)

// A release is one version of the package, each of which replaces the one before. Release N has the version 1.N.0.
type release string

const (
	good    release = "good"
	risky   release = "risky"
	blocked release = "blocked by its checks"
	stuck   release = "refused before its pods"
	broken  release = "broken"
)

const maxReleases = 5

var digests = func() (all [maxReleases]string) {
	for number := range all {
		all[number] = fmt.Sprintf("sha256:%064d", number)
	}
	return all
}()

func versionOf(number int) string { return fmt.Sprintf("1.%d.0", number) }
func digestOf(number int) string  { return digests[number] }

func numberOf(digest string) int { return max(0, slices.Index(digests[:], digest)) }

// configs differ without an inline part, so that no store is needed. The pods never start under the last.
var configs = []applier.Config{{}, {UserRoles: true}, {CreateNamespace: true}, {UserRoles: true, CreateNamespace: true}}

const badConfig = 3

var configHashes = func() (hashes []string) {
	for _, config := range configs {
		hash, _ := config.Hash()
		hashes = append(hashes, hash)
	}
	return hashes
}()

// pair is a release and a config, by their numbers.
type pair struct{ release, config int }

func pairOf(content revision.Content) pair {
	return pair{numberOf(content.BundleDigest), slices.Index(configHashes, content.ConfigHash)}
}

func (p pair) String() string {
	return fmt.Sprintf("%s with config %d", versionOf(p.release), p.config)
}

// world is a cluster with two extensions of one package, in two waves of one policy.
type world struct {
	now      time.Time
	releases []release
	proxy    string
	policy   policy.Policy
	members  [2]*member
	board

	fault *fault
	// seen is the milestones of the last event.
	seen    []string
	verbose bool
	log     []string
}

type member struct {
	ext     *v1.ClusterExtension
	history revision.History
	// written is what the objects were last written for, and pods what the ready pods run.
	written, pods pair
	stamp         string
	podsProxy     string
	// lagging is true while its mirror has no bundle that it has not had before.
	lagging bool
	pulled  int
	// created counts its revisions, those that are lost included.
	created int
	// stale is true if something that its reconcilers watch has changed.
	stale bool
	// shown is the preview of the last event. A command decides as the first pass after that event does.
	shown *preview
	controller
	ledger
	controlLedger
}

// The window is open in the first half of each day.
var start = time.Date(2027, 1, 4, 1, 0, 0, 0, time.UTC)

func (w *world) isWindowOpen() bool { return w.now.Hour() < 12 }

func newWorld(verbose bool, source v1.SourceConfig) *world {
	w := &world{verbose: verbose, now: start, releases: []release{good}}
	w.policy = policy.Read([]v1.ClusterRolloutPolicy{{
		ObjectMeta: metav1.ObjectMeta{Name: "pace"},
		Spec:       v1.ClusterRolloutPolicySpec{Windows: []v1.RolloutWindow{{Schedule: "0 0 * * *", Duration: "12h"}}},
	}})[0]
	for wave := range w.members {
		ext := &v1.ClusterExtension{ObjectMeta: metav1.ObjectMeta{
			Name: "wave" + strconv.Itoa(wave), Generation: 1,
			Labels: map[string]string{v1.WaveLabel: strconv.Itoa(wave)}, Annotations: map[string]string{},
		}}
		ext.Spec.Source = *source.DeepCopy()
		w.members[wave] = &member{ext: ext, stale: true, ledger: newLedger()}
	}
	w.settle()
	return w
}

func (w *world) clone() *world {
	copied := *w
	copied.releases, copied.seen = slices.Clone(w.releases), nil
	copied.policy.ClusterRolloutPolicy = w.policy.DeepCopy()
	for i, m := range w.members {
		own := *m
		own.ext, own.history, own.failed = m.ext.DeepCopy(), slices.Clone(m.history), maps.Clone(m.failed)
		own.approved = maps.Clone(m.approved)
		for j, rev := range m.history {
			if !revision.IsArchived(rev) { // An archived one never changes again.
				own.history[j] = rev.DeepCopy()
			}
		}
		copied.members[i] = &own
	}
	return &copied
}

// settle runs the reconcilers until none has anything left to do.
func (w *world) settle() {
	for round := 0; w.members[0].stale || w.members[1].stale; round++ {
		if round == 40 {
			w.breaks(settles, "the reconcilers still make changes")
		}
		if w.fault != nil {
			return
		}
		for _, m := range w.members {
			if m.stale {
				recorded := w.record(m)
				m.stale = w.rollOut(m) || recorded
			}
		}
		w.pace()
	}
}

// pace acts as the reconciler of policies does.
func (w *world) pace() {
	before := w.policy.Status
	w.policy.Status = policy.Admit([]policy.Policy{w.policy}, []v1.ClusterExtension{*w.members[0].ext, *w.members[1].ext}, w.now)[0]
	for _, m := range w.members {
		m.stale = m.stale || hasNews(before, w.policy.Status, m.ext)
	}
}

func (w *world) note(format string, args ...any) {
	if w.verbose {
		w.log = append(w.log, fmt.Sprintf(format, args...))
	}
}
