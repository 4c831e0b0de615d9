package steps

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/test/cluster"
	"github.com/revisor-k8s/revisor/test/faultproxy"
)

const (
	soakHistoryLimit = 2
	// mostRevisions adds the installed revision, the one that rolls out and one that waits.
	mostRevisions = soakHistoryLimit + 3
	// mostSecrets allows each revision its bundle, its config, two large CRDs and a Secret.
	mostSecrets = 5 * mostRevisions
	// copyPrefix begins the names of the ConfigMaps that have our labels and are not ours.
	copyPrefix = "copy-"
)

// rules are what always holds. They are checked after every round, once the cluster matches the model.
var rules = []struct {
	name  string
	check func(*soak) error
}{
	{"data is guarded at the write", (*soak).keepsData},
	{"we delete only what we wrote", (*soak).sparesCopies},
	{"what runs is repaired", (*soak).repairs},
	{"nothing loops or grows without bound", (*soak).isBounded},
	{"there is one writer", (*soak).impersonates},
	{"status is true", (*soak).tellsTheTruth},
	{"a preview is the plan", (*soak).plansNothing},
}

func (s *soak) checkRules() error {
	for _, rule := range rules {
		if err := rule.check(s); err != nil {
			return fmt.Errorf("the rule %q is broken: %w", rule.name, err)
		}
	}
	return nil
}

func (s *soak) installedSubjects() []*subject {
	return slices.DeleteFunc(slices.Clone(s.subjects), func(subject *subject) bool { return !subject.installed })
}

// keepsData ends with the user giving up any field that some version lacks, so that it blocks no later upgrade.
func (s *soak) keepsData() error {
	if err := s.keepsField(precious, "owner", "me"); err != nil || s.fragile == "" {
		return err
	}
	field := s.fragile
	s.fragile = ""
	if err := s.keepsField(precious, field, fragileValue); err != nil {
		return err
	}
	return cmp.Or(s.patchObject("Widget", precious, fmt.Sprintf("spec: {%s: null}", field)), s.settle(s.matchesModel))
}

// sparesCopies also makes the copies for the next round, with the annotations of today.
func (s *soak) sparesCopies() error {
	for _, name := range s.copies {
		copied, err := s.object("ConfigMap", name)
		if err != nil {
			return err
		}
		if err := s.client.Delete(s.ctx, copied); err != nil {
			return err
		}
	}
	s.copies = nil
	for _, subject := range s.installedSubjects() {
		s.copies = append(s.copies, copyPrefix+subject.name)
		if err := s.copyMetadata(copyPrefix+subject.name, "ConfigMap", subject.name+"-settings"); err != nil {
			return err
		}
	}
	return nil
}

// repairs deletes another object each round, since the same one every time would rightly count as a fight.
func (s *soak) repairs() error {
	objects, err := s.managedObjects()
	objects = slices.DeleteFunc(objects, func(object unstructured.Unstructured) bool {
		return object.GetKind() == "CustomResourceDefinition" || object.GetKind() == "Deployment"
	})
	if err != nil || len(objects) == 0 {
		return err
	}
	s.repaired++
	if err := s.client.Delete(s.ctx, &objects[s.repaired%len(objects)]); err != nil {
		return err
	}
	return s.settle(s.matchesModel)
}

// isBounded leaves to the model that the controller comes to rest, and that no target has two revisions.
func (s *soak) isBounded() error {
	for _, subject := range s.installedSubjects() {
		if err := s.historyIsWithin(subject.name, mostRevisions, mostSecrets); err != nil {
			return err
		}
	}
	return nil
}

// objectWrites returns the controller's writes to the objects of a subject, all of whose names hold its own.
func (s *soak) objectWrites(subject *subject, since cluster.AuditMark) ([]cluster.Request, error) {
	requests, err := s.site.local.RequestsSince(since)
	return slices.DeleteFunc(requests, func(r cluster.Request) bool {
		return r.User != cluster.Controller || !r.Writes() || !strings.Contains(r.Name, subject.name) || r.Namespace == systemNamespace ||
			concerns(r, `"clusterextensions", "clusterextensionrevisions" and "events"`)
	}), err
}

func (s *soak) impersonates() error {
	since := s.roundBegan
	var err error
	if s.roundBegan, err = s.site.local.AuditMark(); err != nil {
		return err
	}
	count := 0
	for _, subject := range s.subjects {
		writes, err := s.objectWrites(subject, since)
		if err != nil {
			return err
		}
		count += len(writes)
		for _, write := range writes {
			if subject.account == "" && write.Impersonated != "" || subject.account != "" && write.Impersonated != accountUser(subject.account) {
				return fmt.Errorf("%s was made as %q, and %s has the ServiceAccount %q", write, write.Impersonated, subject.name, subject.account)
			}
		}
	}
	if count == 0 {
		return errors.New("the audit log shows no write in this round")
	}
	return nil
}

// tellsTheTruth leaves to the model that the conditions match the pods, and that an uninstall has left nothing.
func (s *soak) tellsTheTruth() error {
	refusals, err := s.verdicts.refusals()
	if err != nil {
		return err
	}
	for _, refusal := range refusals {
		if err := containsNone("a verdict", refusal, fmt.Sprintf(`%q, "stream error" or "connection re"`, faultproxy.Mark)); err != nil {
			return err
		}
	}
	var revisions revisorv1.ClusterExtensionRevisionList
	if err := s.client.List(s.ctx, &revisions); err != nil {
		return err
	}
	for _, rev := range revisions.Items {
		if rev.Annotations[revisorv1.SignerAnnotation] == "" {
			return fmt.Errorf("%s names no signer", rev.Name)
		}
		if rev.Spec.LifecycleState != revisorv1.LifecycleStateArchived {
			continue
		}
		if err := s.eventually(func() error {
			var current revisorv1.ClusterExtensionRevision
			if err := s.client.Get(s.ctx, client.ObjectKeyFromObject(&rev), &current); apierrors.IsNotFound(err) {
				return nil
			} else if err != nil {
				return err
			}
			return hasCondition(&current, current.Status.Conditions, revisorv1.TypeAvailable, "False", revisorv1.ReasonArchived, "")
		}); err != nil {
			return err
		}
	}
	return nil
}

// plansNothing holds since the controller is at rest.
func (s *soak) plansNothing() error {
	if len(s.installedSubjects()) == 0 {
		return nil
	}
	if err := s.run("kubectl get clusterextensions -o yaml | revisor plan -f -", ""); err != nil {
		return err
	}
	if output := s.result.output; !strings.Contains(output, "No object changes.") && !strings.Contains(output, "Plan: 0 to change") {
		return fmt.Errorf("the plan is not empty for each extension:\n%s", s.result.output)
	}
	return containsNone("the plan", s.result.output, `"blocked:"`)
}
