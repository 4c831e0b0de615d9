package steps

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/test/cosign"
	"github.com/revisor-k8s/revisor/test/fixture"
	"github.com/revisor-k8s/revisor/test/forwardproxy"
)

const (
	// goodVersions is how many of soakVersions, from the first, a round may end on.
	goodVersions = 3
	// brokenVersion never becomes ready, and adds the field "shape".
	brokenVersion = "4.0.0"
	// narrowVersion drops the field "color", and adds more ConfigMaps than a quota has room for.
	narrowVersion = "5.0.0"
	// unsignedVersion is the only one that the vendor has not signed.
	unsignedVersion = "6.0.0"

	// precious is the custom resource of "widgets". Every version has its field "owner".
	precious = "precious"
)

// soakVersions differ in the objects that they have. To and from 3.0.0, the Deployment and a binding are replaced.
var soakVersions = []struct {
	version   string
	modifiers func(name string) []fixture.Modifier
}{
	{"1.0.0", func(name string) []fixture.Modifier {
		return []fixture.Modifier{fixture.WithConfigMap(name + "-legacy"), fixture.WithLargeSchema()}
	}},
	{"2.0.0", func(name string) []fixture.Modifier {
		return []fixture.Modifier{fixture.WithCRD("extra" + name), fixture.WithLargeSchema(), fixture.WithClusterRole(name + "-viewer"), withBinding(name, "view")}
	}},
	{"3.0.0", func(name string) []fixture.Modifier {
		return []fixture.Modifier{
			fixture.WithAnotherSelector(), withBinding(name, "edit"),
			fixture.WithManifests("apiVersion: v1\nkind: Secret\nmetadata: {name: " + name + "-token}\nstringData: {a: b}"),
		}
	}},
	{brokenVersion, func(name string) []fixture.Modifier {
		return []fixture.Modifier{fixture.WithUnpullableImage(), fixture.WithConfigMap(name + "-doomed"), withStringField("shape")}
	}},
	{narrowVersion, func(string) []fixture.Modifier {
		return []fixture.Modifier{fixture.WithConfigMaps(2), withoutField("color")}
	}},
	{unsignedVersion, func(string) []fixture.Modifier { return nil }},
}

func withBinding(name, role string) fixture.Modifier {
	return fixture.WithManifests(fmt.Sprintf(
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %s-access}, roleRef: {kind: ClusterRole, name: %s}}", name, role))
}

// wish is what a spec asks for.
type wish struct{ version, setting string }

// subject is the model of one extension.
type subject struct {
	name      string
	account   string // its spec.serviceAccount, if any
	installed bool
	spec      wish
	pinned    *wish
	// ran is what each revision ran, for those that a round has ended on.
	ran map[int64]wish
	// data is the UID of its custom resource, if it has one.
	data types.UID
}

func (s *soak) prepare() (err error) {
	if s.forward, err = forwardproxy.Start(); err != nil {
		return err
	}
	s.cleanUp(func() error {
		s.forward.Close()
		return nil
	})
	s.subjects = []*subject{{name: "widgets"}, {name: "gadgets", account: "installer"}}
	if s.verdicts, err = s.watchVerdicts(); err != nil {
		return err
	}
	s.roundBegan = s.mark.audit
	if err := s.addAlmightyAccount("installer"); err != nil {
		return err
	}
	for _, subject := range s.subjects {
		for _, v := range soakVersions {
			if err := s.pushFixture(subject.name+":"+v.version, append(v.modifiers(subject.name), withStringField("owner"))...); err != nil {
				return err
			}
		}
	}
	if err := inTurn(s.requireSignatures, s.paceChanges); err != nil {
		return err
	}
	// Only one has a custom resource, so the CRD of the other must go with it.
	widgets := s.subjects[0]
	if err := cmp.Or(s.installSubject(widgets), s.recover()); err != nil {
		return err
	}
	if err := s.storeField(precious, "owner", "me"); err != nil {
		return err
	}
	widget, err := s.object("Widget", precious)
	if err != nil {
		return err
	}
	widgets.data = widget.GetUID()
	return s.sparesCopies()
}

func (s *soak) requireSignatures() error {
	if err := s.needCosign(); err != nil {
		return err
	}
	for i, subject := range s.subjects {
		for _, v := range soakVersions[:len(soakVersions)-1] {
			if err := s.sign("vendor", []cosign.Format{cosign.Bundle, cosign.Legacy}[i%2], subject.name+":"+v.version); err != nil {
				return err
			}
		}
	}
	s.settings = append(s.settings, "--signature-policy="+filepath.Join(s.dir, "policy.json"))
	s.controller.Stop()
	return cmp.Or(s.writePolicy("policy.json", "vendor"), s.start())
}

// paceChanges has a new proxy reach the subjects one after the other, by their waves.
func (s *soak) paceChanges() error {
	return s.apply(fmt.Sprintf("{apiVersion: %s, kind: ClusterRolloutPolicy, metadata: {name: all}, spec: {maxConcurrent: 1}}", revisorv1.GroupVersion))
}

func (s *soak) tell(format string, args ...any) {
	s.story = append(s.story, "  "+fmt.Sprintf(format, args...))
}

// change edits every subject, and now and then the proxy.
func (s *soak) change() error { return s.changeAll(s.subjects) }

// changeWith has an ordeal in place of the first subject's edit.
func (s *soak) changeWith(o ordeal) error {
	if err := s.undergo(o, s.subjects[0]); err != nil {
		return err
	}
	return s.changeAll(s.subjects[1:])
}

func (s *soak) changeAll(subjects []*subject) error {
	for _, subject := range subjects {
		if err := s.changeSubject(subject); err != nil {
			return err
		}
	}
	if s.random.IntN(4) > 0 {
		return nil
	}
	if s.noProxy != "" && s.random.IntN(3) == 0 {
		s.noProxy = ""
		s.tell("remove the proxy")
		return s.deleteIfPresent(&revisorv1.ClusterProxy{ObjectMeta: metav1.ObjectMeta{Name: revisorv1.ClusterProxyName}})
	}
	s.noProxy = fmt.Sprintf("host%d.example.com", len(s.story))
	s.tell("set the proxy, with noProxy %s", s.noProxy)
	return s.apply(fmt.Sprintf("{apiVersion: %s, kind: ClusterProxy, metadata: {name: cluster}, spec: {httpsProxy: %q, noProxy: %s}}",
		revisorv1.GroupVersion, s.forward.URL(), s.noProxy))
}

func (s *soak) changeSubject(subject *subject) error {
	choice := s.random.IntN(15)
	switch {
	case !subject.installed:
		return s.installSubject(subject)
	case choice < 2:
		// Half of these overtake an upgrade.
		if choice == 0 {
			if err := cmp.Or(s.changeVersion(subject, goodVersions+1), s.dawdle()); err != nil {
				return err
			}
		}
		s.tell("uninstall %s", subject.name)
		subject.installed, subject.pinned, subject.ran = false, nil, nil
		return s.client.Delete(s.ctx, namedExtension(subject.name))
	case subject.pinned != nil:
		return s.unpin(subject)
	case choice < 5 && len(subject.ran) > 1:
		numbers := slices.Sorted(maps.Keys(subject.ran))
		number := numbers[s.random.IntN(len(numbers)-1)]
		s.tell("roll %s back to revision %d", subject.name, number)
		subject.pinned = new(subject.ran[number])
		return s.patchSpec(subject.name, fmt.Sprintf("rollout: {pinnedRevision: %d}", number))
	case choice < 8:
		return s.changeVersion(subject, goodVersions)
	case choice < 9:
		return cmp.Or(s.deleteOperator(subject), s.changeSetting(subject))
	case choice < 11:
		return cmp.Or(s.discardRevision(subject, false), s.dawdle(), s.changeSetting(subject))
	case choice < 12:
		s.tell("edit the CRD of %s by hand", subject.name)
		return cmp.Or(s.widenCRD(subject.name, "unused"), s.changeSetting(subject))
	default:
		return s.burst(subject)
	}
}

func (s *soak) deleteOperator(subject *subject) error {
	s.tell("delete the Deployment of %s", subject.name)
	return s.deleteIfPresent(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: operatorNamespace, Name: subject.name + "-operator"}})
}

// discardRevision deletes or archives a revision by hand: the newest, or else any.
func (s *soak) discardRevision(subject *subject, newest bool) error {
	revisions, err := s.revisions(subject.name)
	if err != nil || len(revisions) == 0 {
		return cmp.Or(err, fmt.Errorf("%s has no revision", subject.name))
	}
	rev := &revisions[len(revisions)-1]
	if pick := s.random.Uint(); !newest {
		rev = &revisions[pick%uint(len(revisions))]
	}
	if s.random.IntN(2) == 0 {
		s.tell("delete %s", rev.Name)
		return s.deleteIfPresent(rev)
	}
	s.tell("archive %s", rev.Name)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"true"}},"spec":{"lifecycleState":"Archived"}}`, discardedAnnotation)
	return client.IgnoreNotFound(s.client.Patch(s.ctx, rev, client.RawPatch(types.MergePatchType, patch)))
}

func (s *soak) burst(subject *subject) error {
	for range 2 + s.random.IntN(5) {
		var err error
		if s.random.IntN(2) == 0 {
			err = s.changeSetting(subject)
		} else {
			err = s.changeVersion(subject, goodVersions+1)
		}
		if err := cmp.Or(err, s.dawdle()); err != nil {
			return err
		}
	}
	return s.changeVersion(subject, goodVersions)
}

// dawdle waits for nothing. It lets the next edit meet the last one at a random stage.
func (s *soak) dawdle() error {
	select {
	case <-time.After(time.Duration(s.random.IntN(250)) * time.Millisecond):
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}

func (s *soak) installSubject(subject *subject) error {
	subject.installed, subject.spec = true, wish{version: soakVersions[s.random.IntN(goodVersions)].version}
	s.tell("install %s %s", subject.name, subject.spec.version)
	spec := fmt.Sprintf("rollout: {historyLimit: %d}", soakHistoryLimit)
	if subject.account != "" {
		spec += fmt.Sprintf("\nserviceAccount: {name: %s}", subject.account)
	}
	return cmp.Or(s.install(subject.name+":"+subject.spec.version, "", spec), s.patchObject(revisorv1.ClusterExtensionKind, subject.name,
		fmt.Sprintf(`metadata: {labels: {%s: "%d"}}`, revisorv1.WaveLabel, slices.Index(s.subjects, subject))))
}

func (s *soak) changeVersion(subject *subject, among int) error {
	return s.moveTo(subject, soakVersions[s.random.IntN(among)].version)
}

func (s *soak) moveTo(subject *subject, version string) error {
	subject.spec.version = version
	s.tell("move %s to %s", subject.name, subject.spec.version)
	return cmp.Or(s.forgetFailures(subject), s.upgrade(subject.name, subject.spec.version))
}

// forgetFailures lets the model ask for a version again, whatever became of it the last time.
func (s *soak) forgetFailures(subject *subject) error {
	return s.patchObject(revisorv1.ClusterExtensionKind, subject.name, fmt.Sprintf(`metadata: {annotations: {%s: "[]"}}`, revisorv1.FailuresAnnotation))
}

func (s *soak) changeSetting(subject *subject) error {
	return s.configure(subject, strconv.Itoa(s.random.IntN(4)))
}

func (s *soak) configure(subject *subject, setting string) error {
	subject.spec.setting = setting
	s.tell("configure %s with %s", subject.name, subject.spec.setting)
	if setting != "3" {
		return s.setConfig(subject.name, settingConfig(setting))
	}
	return s.setConfig(subject.name, fmt.Sprintf(`patches: [{target: {kind: Deployment}, `+
		`patch: '[{"op": "add", "path": "/spec/template/spec/containers/0/env/-", "value": {"name": "SETTING", "value": %q}}]'}]`, setting))
}

func (s *soak) unpin(subject *subject) error {
	s.tell("unpin %s", subject.name)
	subject.pinned = nil
	return s.patchSpec(subject.name, "rollout: {pinnedRevision: null}")
}

func (subject *subject) wanted() wish { return *cmp.Or(subject.pinned, &subject.spec) }

func (s *soak) matchesModel() error {
	for _, subject := range s.subjects {
		if err := s.matchesSubject(subject); err != nil {
			return err
		}
	}
	var sets appsv1.ReplicaSetList
	if err := s.client.List(s.ctx, &sets, client.InNamespace(operatorNamespace)); err != nil {
		return err
	}
	for _, set := range sets.Items {
		if len(set.OwnerReferences) == 0 {
			return fmt.Errorf("the ReplicaSet %s is left of a Deployment that was replaced", set.Name)
		}
	}
	return s.audit.check()
}

func (s *soak) matchesSubject(subject *subject) error {
	if subject.data != "" {
		if widget, err := s.object("Widget", precious); err != nil || widget.GetUID() != subject.data {
			return cmp.Or(err, fmt.Errorf("the custom resource of %s was replaced", subject.name))
		}
	}
	extension, err := s.extension(subject.name)
	if !subject.installed {
		if apierrors.IsNotFound(err) {
			return nil
		}
		return cmp.Or(err, fmt.Errorf("%s still exists", subject.name))
	}
	want := subject.wanted()
	if err := cmp.Or(err, hasInstalled(extension, want.version)); err != nil {
		return err
	}
	pods, err := s.settledPods(subject.name)
	for _, pod := range pods {
		env := map[string]string{}
		for _, variable := range pod.Spec.Containers[0].Env {
			env[variable.Name] = variable.Value
		}
		if (wish{env["VERSION"], env["SETTING"]}) != want || (s.noProxy == "") != (env["NO_PROXY"] == "") || !strings.Contains(env["NO_PROXY"], s.noProxy) {
			return fmt.Errorf("the pod %s has %v, and should have %+v and noProxy %q", pod.Name, env, want, s.noProxy)
		}
	}
	return err
}

// noteProgress learns which revisions there are to go back to.
func (s *soak) noteProgress() error {
	for _, subject := range s.subjects {
		revisions, err := s.revisions(subject.name)
		if err != nil {
			return err
		}
		ran := map[int64]wish{}
		for _, rev := range revisions {
			if earlier, known := subject.ran[rev.Spec.Revision]; known {
				ran[rev.Spec.Revision] = earlier
			} else if rev.Spec.LifecycleState == revisorv1.LifecycleStateActive {
				ran[rev.Spec.Revision] = subject.wanted()
			}
		}
		subject.ran = ran
	}
	return nil
}
