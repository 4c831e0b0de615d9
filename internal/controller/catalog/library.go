package catalog

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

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
	disk store.Disk
	api  client.Reader

	mutex  sync.Mutex
	served map[string]*content
}

// get returns what the catalog serves. After a restart it reads that back on first use, with no
// registry, so that no extension sees a catalog vanish in between and reports it.
func (l *library) get(ctx context.Context, c *v1.ClusterCatalog) (*content, error) {
	if c.Status.ResolvedSource == nil {
		return nil, catalog.NotServing(c)
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if known := l.served[c.Name]; known != nil && known.uid == c.UID {
		return known, nil
	}
	restored := &content{uid: c.UID, image: c.Status.ResolvedSource.Image.Ref}
	restored.encoded = l.disk.Load(c.Name, restored.image)
	var err error
	if restored.index, err = catalog.Decode(restored.encoded); err != nil {
		if c.Status.Index == nil {
			return nil, catalog.NotServing(c)
		}
		if restored.encoded, err = store.Fetch(ctx, l.api, c.Status.Index); err != nil {
			return nil, err
		}
		if restored.index, err = catalog.Decode(restored.encoded); err != nil {
			return nil, err
		}
	}
	l.served[c.Name] = restored
	return restored, nil
}

// serve switches a catalog to fresh content, or to none, if record can write that into its status.
//
// Both happen under the lock. So whoever is woken by the status finds the new content, and
// nothing is ever installed from content that a restart would not come back to.
func (l *library) serve(ctx context.Context, name string, fresh *content, record func() error) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if err := record(); err != nil {
		return err
	}
	var diskErr error
	switch {
	case fresh == nil:
		delete(l.served, name)
		diskErr = l.disk.Remove(name)
	case fresh != l.served[name]:
		l.served[name] = fresh
		diskErr = l.disk.Save(name, fresh.image, fresh.encoded)
	}
	if diskErr != nil {
		log.FromContext(ctx).Error(diskErr, "Cannot update the catalog under --cache-path; the cluster's copy will serve after a restart")
	}
	return nil
}
