package catalog

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/controller/catalog/store"
)

// content is one catalog image, indexed.
type content struct {
	uid     types.UID
	image   string
	index   *catalog.Index
	encoded []byte
}

// library holds the content that each catalog serves.
type library struct {
	api client.Reader

	// mutex is never held over a request.
	mutex sync.Mutex
	// served is what each catalog's status has named, and staged what it is about to.
	served, staged map[string]*content
	restoring      singleflight.Group
}

// restorePatience is how long one catalog that cannot be read back keeps an extension from the others.
const restorePatience = 2 * time.Second

func (l *library) held(c *v1.ClusterCatalog) *content {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	staged := l.staged[c.Name]
	if staged != nil && staged.uid == c.UID && staged.image == c.Status.ResolvedSource.Image.Ref {
		return staged
	}
	if served := l.served[c.Name]; served != nil && served.uid == c.UID {
		return served
	}
	return nil
}

// get returns what the catalog serves. After a restart it reads that back on first use, with no
// registry, so that no extension sees a catalog vanish in between and reports it. It gives up when impatient fires.
func (l *library) get(ctx context.Context, c *v1.ClusterCatalog, impatient <-chan time.Time) (*content, error) {
	if c.Status.ResolvedSource == nil {
		return nil, catalog.NotServing(c)
	}
	if held := l.held(c); held != nil {
		return held, nil
	}
	restoring := l.restoring.DoChan(c.Name, func() (any, error) { return l.restore(context.WithoutCancel(ctx), c) })
	select {
	case result := <-restoring:
		restored, _ := result.Val.(*content)
		return restored, result.Err
	case <-impatient:
	case <-ctx.Done():
	}
	return nil, errors.New("its index is still being read")
}

func (l *library) restore(ctx context.Context, c *v1.ClusterCatalog) (_ *content, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	restored := &content{uid: c.UID, image: c.Status.ResolvedSource.Image.Ref}
	if restored.index, restored.encoded, err = store.Fetch(ctx, l.api, c, ""); err != nil {
		return nil, err
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if served := l.served[c.Name]; served == nil || served.uid != c.UID {
		l.served[c.Name] = restored
	}
	return l.served[c.Name], nil
}

// serve switches a catalog to fresh content, or to none, if record can write that into its status. So whoever is woken
// by the status finds the new content, and nothing is ever installed from content that a restart would not come back
// to.
func (l *library) serve(name string, fresh *content, record func() error) error {
	l.mutex.Lock()
	l.staged[name] = fresh
	l.mutex.Unlock()
	if err := record(); err != nil {
		return err
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.served[name] = fresh
	if fresh == nil {
		delete(l.served, name)
	}
	delete(l.staged, name)
	return nil
}
