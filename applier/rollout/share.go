package rollout

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/cache"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/transition"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// Scaffolding gives unrelated operators the same ClusterRole. It has one owner, which repairs it. Each other
// extension that needs it leaves a mark on it, and the owner hands it to one of those instead of deleting it.
//
// Its rights change only when all ask for the same. Checks write nothing, so they learn that from proposals in memory.
// The owner's write then waits until each sharer's rollout has put the new rights in its mark.

// A proposal is an extension's wish that a shared ClusterRole had other grants.
type proposal struct{ extension, role, grants string }

// proposalLasts is a few retries long, so a proposal ends soon after the revision that makes it.
const proposalLasts = 30 * time.Second

// Proposals holds those that extensions have lately made.
type Proposals struct {
	recent *cache.Expiring
	lasts  time.Duration
}

// NewProposals returns Proposals that forget each one after a time.
func NewProposals(lasts time.Duration) *Proposals { return &Proposals{cache.NewExpiring(), lasts} }

// Exist reports whether some extension wants to change a shared ClusterRole.
func (p *Proposals) Exist() bool { return p.recent.Len() > 0 }

func (p *Proposals) add(change proposal) { p.recent.Set(change, nil, p.lasts) }

func markOf(role *inventory.Object, extension string) string {
	return role.Marks[v1.SharedWithAnnotationPrefix+extension]
}

// shareMark names the two manifests that were found to be alike.
func shareMark(want *item, have *inventory.Object) string { return want.digest + " " + have.Digest }

// grantsOf is equal for ClusterRoles that give the same rights, to their subjects and to the roles that they feed.
func grantsOf(object *unstructured.Unstructured) string {
	whole, _ := kube.As[rbacv1.ClusterRole](object) // The API server names what is malformed.
	role := rbacv1.ClusterRole{AggregationRule: whole.AggregationRule}
	if role.AggregationRule == nil {
		role.Rules = whole.Rules
	}
	role.Labels = whole.Labels
	maps.DeleteFunc(role.Labels, func(key, _ string) bool { return !strings.Contains(key, "aggregate") })
	encoded, _ := role.Marshal() // It writes to memory, and unlike JSON makes no difference between empty and nil.
	return fmt.Sprintf("wants %x", sha256.Sum256(encoded))
}

// propose returns the change that an item makes to a ClusterRole's grants, or nil.
func (e *Engine) propose(ctx context.Context, extension string, it *item, role *inventory.Object) (*proposal, error) {
	manifest, err := e.options.Manifest(ctx, it.entry)
	if err != nil {
		return nil, err
	}
	current, err := e.inventory.Body(ctx, role)
	if err != nil || grantsOf(manifest) == grantsOf(current) {
		return nil, err
	}
	return &proposal{extension, role.Name, grantsOf(manifest)}, nil
}

// changesShared reports whether an update of an object needs the consent of sharers.
func changesShared(it *item, object *inventory.Object) bool {
	return object != nil && len(object.Sharers()) > 0 && object.Digest != it.digest &&
		it.protection != v1.CollisionProtectionNone
}

// firstExisting returns one of these extensions that is still there, or "".
func (e *Engine) firstExisting(ctx context.Context, extensions []string) (string, error) {
	for _, name := range filter(extensions, func(name string) bool { return name != "" }) {
		if exists, err := e.options.ExtensionExists(ctx, name); exists || err != nil {
			return name, err
		}
	}
	return "", nil
}

// checkShared refuses to change the rights that another extension relies on. why is the collision, for a sharer.
func (e *Engine) checkShared(ctx context.Context, extension string, t *trial, why string) (err error) {
	role := t.Existing
	t.proposal, err = e.propose(ctx, extension, t.item, role)
	if t.proposal == nil {
		return err
	}
	if why != "" {
		// Only a sharer has a say, and only an owner that is still there can make the change.
		if owner, err := e.firstExisting(ctx, []string{role.Owner}); owner == "" || markOf(role, extension) == "" {
			return cmp.Or[error](err, collisionError(why))
		}
	}
	objector, err := e.firstExisting(ctx, filter(append(role.Sharers(), role.Owner), func(name string) bool {
		_, agrees := e.options.Proposals.recent.Get(proposal{name, role.Name, t.proposal.grants})
		return name != extension && !agrees && markOf(role, name) != t.proposal.grants
	}))
	if objector == "" || err != nil {
		return err
	}
	return collisionError(fmt.Sprintf("would change, and extension %q needs it as it is; give that a version with the "+
		"same rules, or uninstall it, or %sNone", objector, setProtection))
}

func waitsFor(extension string) transition.Decision {
	reason := fmt.Sprintf("is shared, and waits for extension %q to ask for the same rules", extension)
	return transition.Decision{Action: transition.Wait, Reason: reason}
}

// awaitSharers holds the owner's update of a ClusterRole until each sharer's mark asks for the same.
func (p *pass) awaitSharers(ctx context.Context, it *item, role *inventory.Object) (transition.Decision, error) {
	change, err := p.propose(ctx, p.extension.Name, it, role)
	if change == nil {
		return transition.Decision{}, err
	}
	p.options.Proposals.add(*change)
	others := filter(role.Sharers(), func(name string) bool {
		return name != p.extension.Name && markOf(role, name) != change.grants
	})
	objector, err := p.firstExisting(ctx, others)
	if objector == "" {
		return transition.Decision{}, err
	}
	return waitsFor(objector), err
}

// share marks another extension's ClusterRole as needed, if it is the same as the item's or is about to be.
func (p *pass) share(ctx context.Context, it *item, role *inventory.Object, why string) syncResult {
	change, err := p.propose(ctx, p.extension.Name, it, role)
	result, mark := syncResult{object: role, err: err}, shareMark(it, role)
	if change != nil && (p.mode != rollingOut || markOf(role, p.extension.Name) == "") {
		return syncResult{err: collisionError(why)}
	}
	if change != nil {
		result.step, mark = waitsFor(role.Owner), change.grants
	}
	if err == nil && mark != markOf(role, p.extension.Name) {
		write := kube.Write{Extension: p.extension}
		result.err = p.writer.Mark(ctx, write, role, nil, v1.SharedWithAnnotationPrefix+p.extension.Name, &mark)
	}
	return result
}

// leaveShared ends an extension's part in an object that another still needs. It reports whether the object was one.
func (e *Engine) leaveShared(
	ctx context.Context, extension *v1.ClusterExtension, object *inventory.Object,
) (bool, error) {
	write := kube.Write{Extension: extension}
	if object.Owner != extension.Name {
		return true, e.writer.Mark(ctx, write, object, nil, v1.SharedWithAnnotationPrefix+extension.Name, nil)
	}
	heir, err := e.firstExisting(ctx, object.Sharers())
	if heir != "" && err == nil {
		err = e.writer.Mark(ctx, write, object, v1.OwnerLabels(heir), v1.SharedWithAnnotationPrefix+heir, nil)
	}
	return heir != "", err
}
