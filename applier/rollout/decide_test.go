package rollout

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/internal/kube"
)

func TestDecide(t *testing.T) {
	type modifier func(*item, *inventory.Object, *policy)
	ownedBy := func(owner string) modifier { return func(_ *item, l *inventory.Object, _ *policy) { l.Owner = owner } }
	protection := func(p v1.CollisionProtection) modifier {
		return func(it *item, _ *inventory.Object, _ *policy) { it.protection = p }
	}
	kind := func(kind schema.GroupKind) modifier {
		return func(it *item, l *inventory.Object, _ *policy) { it.id.Kind, l.Kind = kind, kind }
	}
	var (
		drifted    modifier = func(_ *item, l *inventory.Object, _ *policy) { l.Matched = false }
		older      modifier = func(_ *item, l *inventory.Object, _ *policy) { l.Digest = "old" }
		foreign    modifier = func(_ *item, l *inventory.Object, _ *policy) { l.Owner, l.Digest, l.Fields = "", "", nil }
		unwritten  modifier = func(_ *item, l *inventory.Object, _ *policy) { l.Fields = nil }
		controlled modifier = func(_ *item, l *inventory.Object, _ *policy) {
			l.Controller = &metav1.OwnerReference{Kind: "Widget", Name: "w"}
		}
		deleting modifier = func(_ *item, l *inventory.Object, _ *policy) {
			l.Deleting, l.Finalizers = true, []string{"example.com/f"}
		}
		rival      modifier = func(_ *item, l *inventory.Object, p *policy) { l.Owner, p.ownerExists = "other", true }
		olms       modifier = func(_ *item, l *inventory.Object, _ *policy) { l.OLMOwner = "widgets" }
		inherited  modifier = func(_ *item, _ *inventory.Object, p *policy) { p.inherits = true }
		succeeded  modifier = func(_ *item, _ *inventory.Object, p *policy) { p.succeeded = true }
		held       modifier = func(_ *item, _ *inventory.Object, p *policy) { p.held = true }
		readOnly   modifier = func(_ *item, _ *inventory.Object, p *policy) { p.mode = inspecting }
		repairOnly modifier = func(_ *item, _ *inventory.Object, p *policy) { p.mode = repairing }
		obstacle   modifier = func(_ *item, _ *inventory.Object, p *policy) { p.obstacle = true }
	)
	marked := func(mark string) modifier {
		return func(it *item, l *inventory.Object, p *policy) {
			kind(kube.ClusterRole)(it, l, p)
			rival(it, l, p)
			l.Marks = map[string]string{v1.SharedWithAnnotationPrefix + "widgets": mark}
		}
	}
	for name, test := range map[string]struct {
		absent bool
		with   []modifier
		want   verb
		why    string
	}{
		"as it should be":                   {want: leave},
		"absent":                            {absent: true, want: create},
		"absent, and told to be deleted":    {absent: true, with: []modifier{obstacle}, want: miss, why: "does not exist"},
		"absent, when only looking":         {absent: true, with: []modifier{readOnly}, want: miss, why: "does not exist"},
		"drifted":                           {with: []modifier{drifted}, want: repair},
		"of another revision":               {with: []modifier{older}, want: update},
		"held":                              {with: []modifier{older, held}, want: leave},
		"only looking":                      {with: []modifier{older, readOnly}, want: leave},
		"a repair does not undo an upgrade": {with: []modifier{older, repairOnly}, want: leave},
		"being deleted":                     {with: []modifier{deleting}, want: await, why: "example.com/f"},
		"our labels were removed":           {with: []modifier{ownedBy("")}, want: update},
		"someone else's":                    {with: []modifier{foreign}, want: refuse, why: "IfNoController to adopt it"},
		"a Secret that was there first":     {with: []modifier{kind(kube.Secret), foreign}, want: refuse, why: "IfNoController to adopt it"},
		"our Secret, replaced by a user":    {with: []modifier{kind(kube.Secret), foreign, succeeded}, want: update},
		"our Service, replaced by a user":   {with: []modifier{kind(kube.Service), foreign, succeeded}, want: refuse, why: "IfNoController"},
		"adopted":                           {with: []modifier{foreign, protection(v1.CollisionProtectionIfNoController)}, want: update},
		"a former provider's Secret":        {with: []modifier{foreign, inherited}, want: update},
		"controlled":                        {with: []modifier{foreign, controlled, protection(v1.CollisionProtectionIfNoController)}, want: refuse, why: `controlled by Widget "w"`},
		"taken from a controller":           {with: []modifier{foreign, controlled, protection(v1.CollisionProtectionNone)}, want: update},
		"an operator's, with copied labels": {with: []modifier{unwritten, controlled, older}, want: refuse, why: "controlled by"},
		"OLMv1's, whatever the protection":  {with: []modifier{foreign, olms, controlled, protection(v1.CollisionProtectionNone)}, want: refuse, why: `OLMv1's extension "widgets"`},
		"orphaned by OLMv1, and adopted":    {with: []modifier{foreign, olms, protection(v1.CollisionProtectionIfNoController)}, want: update},
		"another extension's":               {with: []modifier{rival}, want: refuse, why: `belongs to extension "other"`},
		"taken from another extension":      {with: []modifier{rival, protection(v1.CollisionProtectionNone)}, want: update},
		"not taken back":                    {with: []modifier{rival, protection(v1.CollisionProtectionNone), succeeded}, want: refuse, why: "belongs to"},
		"a shared role":                     {with: []modifier{marked("new new")}, want: leave},
		"a shared role that changes":        {with: []modifier{marked("old new")}, want: share},
		"a repair keeps a sharer's consent": {with: []modifier{marked("wants x"), repairOnly}, want: leave},
		"a CRD that an uninstall kept":      {with: []modifier{kind(kube.CRD), ownedBy("gone")}, want: update},
		"someone else's namespace":          {with: []modifier{kind(kube.Namespace), foreign}, want: borrow},
	} {
		want, have := &item{digest: "new", protection: v1.CollisionProtectionPrevent}, &inventory.Object{Owner: "widgets", Digest: "new", Fields: []byte("{}"), Matched: true}
		p := policy{extension: "widgets"}
		for _, modify := range test.with {
			modify(want, have, &p)
		}
		if test.absent {
			have = nil
		}
		if got := decide(want, have, p); got.verb != test.want || !strings.Contains(got.why, test.why) {
			t.Errorf("%s: got %+v, want the verb %d with %q", name, got, test.want, test.why)
		}
	}
}

func TestOnlyWhatWeWroteMayBeDeleted(t *testing.T) {
	written := []byte("{}")
	for name, test := range map[string]struct {
		have     inventory.Object
		recorded *item
		want     bool
	}{
		"written by us":            {inventory.Object{Fields: written}, nil, true},
		"a copy of our metadata":   {inventory.Object{Digest: "a"}, nil, false},
		"restored from a backup":   {inventory.Object{Digest: "a"}, &item{digest: "a"}, true},
		"replaced by someone else": {inventory.Object{Digest: "b"}, &item{digest: "a"}, false},
	} {
		if got := isWritten(&test.have, test.recorded); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
