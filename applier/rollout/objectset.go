package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
	"github.com/revisor-k8s/revisor/revision"
)

type revisionKey struct {
	uid    types.UID
	number int64
}

// objectSet is a revision's objects, read once, and what one pass over them leaves for the next.
type objectSet struct {
	phases []phase
	// items is in rollout order. byID has an item under its alias too.
	items []*item
	byID  map[inventory.ID]*item
	// faults are what is wrong with the revision itself, as may be with one made by hand.
	faults []v1.Finding
	// content is the revision's, and isManifests is true for a chart's or that of plain manifests.
	content     revision.Content
	isManifests bool
	// callers holds what callersOf has found for each kind, and secrets what readsSecret has.
	callers map[schema.GroupVersionKind][]*item
	secrets sync.Map
	// unansweredSince is when a webhook of the revision first failed one of its custom resources.
	unansweredSince time.Time
	// sparesHooks is true unless the set stands for the end of an uninstall. No prune takes what a hook has left.
	sparesHooks bool

	begun time.Time
	// readySince is when each ready workload became so, or a Service was last switched to it.
	readySince map[inventory.ID]time.Time
	// switchedAt is when webhook calls last took another way.
	switchedAt time.Time
	// trustedSince holds, for each Service in a handover, since when its callers trust both certificates.
	trustedSince sync.Map
	// alarm wakes the extension for what no watch reports.
	alarm *time.Timer
}

type phase struct {
	name  string
	items []*item
}

// item is one object of a revision.
type item struct {
	identity   v1.ObjectIdentity
	id         inventory.ID
	digest     string
	protection v1.CollisionProtection
	entry      v1.PhaseObject
	phase      string
	// alias is the name to use if its own is taken, or "".
	alias string
	// servers is the workloads behind a webhook's Service or caller, once that is known.
	servers []inventory.ID
	// trusts is true once a caller is known to trust the authorities of its manifest, and trustsSince when it was made to.
	trusts      bool
	trustsSince time.Time

	// existed is true once the object has matched, so that a later write is a repair.
	existed bool
	// failed is true after a failed attempt, so that the next one looks before it writes.
	failed bool
	// borrowed is true for a Namespace that exists without being ours.
	borrowed bool
	// replacing is true once an object has been deleted to make way for this manifest.
	replacing bool
	// refusals is how the attempts to create it after that have gone.
	refusals refusals
	// These resource versions save reading a CRD again before it has changed. At each, it is known to wait for the
	// workloads, to have been widened, or to have the health in unestablished.
	keptAt, widenedAt, probedAt string
	unestablished               inventory.Health
	// pending is a write that goes on in the background, and lastRefusal how the one before it ended.
	pending     *pendingWrite
	lastRefusal syncResult
}

func newObjectSet(rev *v1.ClusterExtensionRevision) *objectSet {
	set := &objectSet{byID: map[inventory.ID]*item{}, readySince: map[inventory.ID]time.Time{}, begun: time.Now()}
	if rev == nil {
		return set
	}
	set.content, set.isManifests = revision.ContentOf(rev), revision.IsManifests(rev)
	set.callers = map[schema.GroupVersionKind][]*item{}
	set.sparesHooks = true
	for _, recorded := range rev.Spec.Phases {
		first := len(set.items)
		for _, entry := range recorded.Objects {
			if err := set.add(rev, recorded.Name, entry); err != nil {
				cause := fmt.Sprintf("phase %s: %v", recorded.Name, err)
				set.faults = append(set.faults, v1.Finding{Code: CodeInvalidRevision, Cause: cause})
			}
		}
		set.phases = append(set.phases, phase{recorded.Name, set.items[first:]})
	}
	return set
}

func (s *objectSet) add(rev *v1.ClusterExtensionRevision, phase string, entry v1.PhaseObject) error {
	identity, digest, err := revision.Describe(entry)
	if err != nil {
		return err
	}
	it := &item{identity: identity, id: inventory.IDOf(identity), digest: digest, entry: entry, phase: phase}
	if s.byID[it.id] != nil {
		return fmt.Errorf("%s appears twice", identity)
	}
	it.protection = cmp.Or(entry.CollisionProtection, rev.Spec.CollisionProtection, v1.CollisionProtectionPrevent)
	s.items, s.byID[it.id] = append(s.items, it), it
	// OLMv0 gives webhook configurations random names, so bundles do not take care to differ.
	// The name is settled at the write and not at the render, so that two installs at once cannot both take it.
	// A chart's programs look theirs up by name.
	extension := rev.Labels[v1.OwnerNameLabel]
	if webhook.IsConfiguration(it.id.Kind) && extension != "" && !s.isManifests {
		it.alias = strings.TrimRight(fmt.Sprintf("%.189s", it.id.Name), ".-") + "-" + extension
		s.byID[it.aliasID()] = it
	}
	return nil
}

// has reports whether the set holds the same manifest.
func (s *objectSet) has(it *item) bool {
	return s.byID[it.id] != nil && s.byID[it.id].digest == it.digest
}

func (s *objectSet) ofKind(kinds ...schema.GroupKind) []*item {
	return filter(s.items, func(it *item) bool { return slices.Contains(kinds, it.id.Kind) })
}

func (it *item) isWorkload() bool { return revision.TraitsOf(it.id.Kind).Workload }

func (s *objectSet) workloads() []*item { return filter(s.items, (*item).isWorkload) }

func filter[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(one T) bool { return !keep(one) })
}

func (s *objectSet) stopWrites() {
	for _, it := range s.items {
		if it.pending != nil {
			it.pending.stop()
		}
	}
}

// setOf returns the remembered objects of a revision, which may be nil.
func (e *Engine) setOf(extension string, rev *v1.ClusterExtensionRevision) *objectSet {
	if rev == nil {
		return newObjectSet(nil)
	}
	sets, key := e.memoryOf(extension).sets, revisionKey{rev.UID, rev.Spec.Revision}
	if sets[key] == nil {
		sets[key] = newObjectSet(rev)
		sets[key].alarm = time.AfterFunc(time.Hour, func() { e.options.Wake(extension) })
		sets[key].alarm.Stop()
	}
	return sets[key]
}

// keepSets frees an extension's other sets, and stops their writes.
func (e *Engine) keepSets(extension string, keep ...*objectSet) {
	sets := e.memoryOf(extension).sets
	for key, set := range sets {
		if !slices.Contains(keep, set) {
			set.stopWrites()
			delete(sets, key)
		}
	}
}

func (it *item) aliasID() inventory.ID { return inventory.ID{Kind: it.id.Kind, Name: it.alias} }

// takeAlias reports whether the item has another name to try.
func (it *item) takeAlias() bool {
	if it.alias == "" || it.id.Name == it.alias {
		return false
	}
	it.id.Name, it.identity.Name = it.alias, it.alias
	return true
}

// find returns an item's API. The item goes on under the name that its object has, even if the first is free by now.
func (e *Engine) find(ctx context.Context, extension string, it *item) (*kube.API, error) {
	api, err := e.inventory.Find(ctx, extension, it.identity.GroupVersionKind())
	if object := e.inventory.Get(it.aliasID()); object != nil && object.Owner == extension {
		it.takeAlias()
	}
	return api, err
}

// load returns an item's manifest as it is applied.
func (e *Engine) load(ctx context.Context, extension string, it *item) (*unstructured.Unstructured, error) {
	manifest, err := e.options.Manifest(ctx, it.entry)
	if err != nil {
		return nil, err
	}
	annotations := labels.Merge(manifest.GetAnnotations(), labels.Set{v1.ManifestDigestAnnotation: it.digest})
	if it.id.Name == it.alias {
		annotations[v1.WebhookNameAnnotation] = manifest.GetName()
		manifest.SetName(it.alias)
	}
	if revision.IdentityOf(manifest) != it.identity {
		return nil, errors.New("its stored manifest is of another object")
	}
	if annotations[v1.ServingCertForAnnotation] != "" {
		delete(manifest.Object, "type") // It cannot change, and the Secret may have been another provider's.
	}
	manifest.SetLabels(labels.Merge(manifest.GetLabels(), v1.OwnerLabels(extension)))
	manifest.SetAnnotations(annotations)
	if it.id.Kind == kube.Job {
		withholdTTL(manifest)
	}
	return manifest, nil
}

// applied returns the item's object if that has the item's manifest, and else nil.
func (e *Engine) applied(it *item) *inventory.Object {
	if object := e.inventory.Get(it.id); object != nil && object.Digest == it.digest {
		return object
	}
	return nil
}
