package rollout

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	engine "github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/revision"
)

const (
	// A migration that ends within migrationPatience never shows in status.
	migrationPatience = time.Second
	// migrationPoll is how often status tells of the progress.
	migrationPoll = 2 * time.Second
)

// Migrations runs a revision's storage migrations between its checks and its first write. So they begin only when
// nothing else holds it, and the old operator's webhooks still answer. They run in the background, and take no worker.
type Migrations struct {
	lifetime context.Context
	engine   *engine.Engine
	// jobs holds a *migrationJob for each extension that has one.
	jobs sync.Map
}

// NewMigrations returns Migrations that end with ctx.
func NewMigrations(ctx context.Context, e *engine.Engine) *Migrations {
	return &Migrations{lifetime: ctx, engine: e}
}

// migrationCause is what the checks passed for. After any edit to the extension they must do so again.
type migrationCause struct {
	extension  types.UID
	generation int64
	content    revision.Content
}

type migrationJob struct {
	cause  migrationCause
	cancel context.CancelFunc
	// progress is set once begun is closed.
	progress atomic.Pointer[string]
	begun    chan struct{}
	// fault and err are set once done is closed.
	fault *v1.Finding
	err   error
	done  chan struct{}
}

// Check is the Engine's Check, but its findings have no migration left to run. Until then its error is
// applier.ErrMigrating, with the progress, and the caller must either ask again or stop the migration.
func (m *Migrations) Check(
	ctx context.Context, ext *v1.ClusterExtension, rev, installed *v1.ClusterExtensionRevision,
) (engine.Findings, error) {
	cause := migrationCause{ext.UID, ext.Generation, revision.ContentOf(rev)}
	value, _ := m.jobs.Load(ext.Name)
	job, _ := value.(*migrationJob)
	if job == nil || job.cause != cause {
		findings, err := m.engine.Check(ctx, ext, rev, installed)
		if job != nil && job.cause.generation != ext.Generation {
			m.stop(ext.Name)
		}
		if err != nil || len(findings.Faults) > 0 || len(findings.Migrations) == 0 {
			return findings, err
		}
		job = m.start(ext.Name, cause, findings.Migrations)
	}
	if err := job.await(ctx); err != nil {
		return engine.Findings{}, err
	}
	m.jobs.CompareAndDelete(ext.Name, job)
	switch {
	case job.err != nil:
		return engine.Findings{}, job.err
	case job.fault != nil:
		return engine.Findings{Faults: []v1.Finding{*job.fault}}, nil
	}
	// Much may have changed meanwhile, and the API server can only now try the CRDs in full.
	findings, err := m.engine.Check(ctx, ext, rev, installed)
	if err == nil && len(findings.Faults) == 0 && len(findings.Migrations) > 0 {
		err = errors.New(findings.Migrations[0].CRD.String() + " still has a stored version that is removed")
	}
	return findings, err
}

func (m *Migrations) start(extension string, cause migrationCause, migrations []engine.Migration) *migrationJob {
	ctx, cancel := context.WithCancel(m.lifetime)
	job := &migrationJob{cause: cause, cancel: cancel, begun: make(chan struct{}), done: make(chan struct{})}
	m.stop(extension)
	m.jobs.Store(extension, job)
	go func() {
		defer close(job.done)
		defer cancel()
		job.fault, job.err = job.run(log.IntoContext(ctx, log.FromContext(ctx, "extension", extension)), migrations)
	}()
	return job
}

// stop ends an extension's migration, if it has one. What has been rewritten stays so.
func (m *Migrations) stop(extension string) {
	value, _ := m.jobs.LoadAndDelete(extension)
	if job, ok := value.(*migrationJob); ok {
		job.cancel()
	}
}

func (j *migrationJob) run(ctx context.Context, migrations []engine.Migration) (fault *v1.Finding, _ error) {
	for _, migration := range migrations {
		fault, err := migration.Run(ctx, func(progress string) {
			if j.progress.Swap(new(migration.CRD.String()+": "+progress)) == nil {
				close(j.begun)
			}
		})
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", migration.CRD, err)
		case fault != nil:
			fault.Object = migration.CRD
			return fault, nil
		}
		log.FromContext(ctx).Info("Migrated the stored objects", "crd", migration.CRD.Name)
	}
	return nil, nil
}

// await returns nil once the job is done. It waits for the first progress, so that a job which fails where the last
// one did leaves status as it is.
func (j *migrationJob) await(ctx context.Context) error {
	select {
	case <-j.done:
		return nil
	case <-ctx.Done():
		j.cancel()
		return ctx.Err()
	case <-j.begun:
	}
	select {
	case <-j.done:
		return nil
	case <-time.After(migrationPatience):
		return fmt.Errorf("%w: %s", applier.ErrMigrating, *j.progress.Load())
	}
}
