package rollout

import (
	"context"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/revision"
)

// Permits holds the latest permit of each extension, so that a gate holds until a revision's first write.
// They are kept only in memory, so after a restart nothing begins until every gate has been asked again.
type Permits struct {
	mu     sync.Mutex
	byName map[string]permits
	// changed wakes the checks, and wake the other reconcilers.
	changed, wake func(extension string)
}

type permits struct {
	granted extension.Permit
	// used is the permit under which the revision checked passed its checks.
	used    extension.Permit
	checked types.UID
	// recalled is the revision whose verdict no longer counts.
	recalled types.UID
}

// NewPermits returns Permits that allow nothing.
func NewPermits(wake func(extension string)) *Permits {
	return &Permits{byName: map[string]permits{}, wake: wake}
}

// Listing returns a Lister under which a recalled revision has no verdict. A recall is not written to its status,
// or a controller that crashes after each write would never get past it.
func (p *Permits) Listing(list applier.Lister) applier.Lister {
	return func(ctx context.Context, name string) (revision.History, error) {
		history, err := list(ctx, name)
		for _, rev := range history {
			if rev.UID == p.of(name).recalled && revision.HasBegun(rev) && !revision.HasSucceeded(rev) {
				rev.Status = revisionStatus{Verification: rev.Status.Verification}
			}
		}
		return history, err
	}
}

// Grant replaces an extension's permit.
func (p *Permits) Grant(name string, permit extension.Permit) {
	before := p.update(name, func(entry *permits) { entry.granted = permit })
	if !reflect.DeepEqual(before.granted, permit) {
		p.changed(name)
	}
}

// use notes that a revision has passed its checks, which ends its recall.
func (p *Permits) use(name string, rev *v1.ClusterExtensionRevision, permit extension.Permit) {
	before := p.update(name, func(entry *permits) {
		entry.used, entry.checked = permit, rev.UID
		if entry.recalled == rev.UID {
			entry.recalled = ""
		}
	})
	if before.recalled == rev.UID {
		p.wake(name)
	}
}

func (p *Permits) recall(name string, rev *v1.ClusterExtensionRevision) {
	rev.Status = revisionStatus{}
	p.update(name, func(entry *permits) { entry.recalled = rev.UID })
	p.wake(name)
	p.changed(name)
}

func (p *Permits) of(name string) permits {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.byName[name]
}

func (p *Permits) update(name string, edit func(*permits)) (before permits) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before = p.byName[name]
	after := before
	edit(&after)
	p.byName[name] = after
	return before
}

func (p *Permits) forget(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.byName, name)
}

// stillAllow reports whether nothing that a gate goes by has changed since a revision passed its checks.
func (p *Permits) stillAllow(ext *v1.ClusterExtension, rev *v1.ClusterExtensionRevision) bool {
	entry := p.of(ext.Name)
	return entry.checked == rev.UID && entry.used.Allows(ext, rev, time.Now()) &&
		entry.used.Policies == entry.granted.Policies
}

// isFirstWrite reports whether enforcing the running revision would make its first write.
func (p *pass) isFirstWrite(ctx context.Context) (bool, error) {
	running := p.history.Running()
	if !revision.HasKey(running) || revision.HasSucceeded(running) || p.written == running.UID {
		return false, nil
	}
	written, err := p.Engine.HasWritten(ctx, p.ext, running, p.history.Installed())
	if written {
		p.written = running.UID
	}
	return !written && err == nil, err
}

// recall takes back the verdict on a running revision that has written nothing, unless its checks have only just passed
// or nothing has changed since. It is then a candidate again, and meets every gate and every check once more.
func (p *pass) recall(ctx context.Context) error {
	first, err := p.isFirstWrite(ctx)
	if !first {
		return err
	}
	running := p.history.Running()
	isRetry := p.unfinished == running.UID
	if p.Permits.stillAllow(p.ext, running) && (!isRetry || p.Verify(ctx, p.ext, running) == nil) {
		return nil
	}
	p.unfinished = ""
	p.Permits.recall(p.ext.Name, running)
	return nil
}
