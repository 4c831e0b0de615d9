package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
)

// Watches follows whatever a reconciler's last pass has read from the API server.
type Watches struct {
	Client   metadata.Interface
	Lifetime context.Context //nolint:containedctx // Watches outlive the pass that starts them.
	Changed  func()

	running map[watched]*runningWatch
}

type watched struct {
	resource        schema.GroupVersionResource
	namespace, name string
}

type runningWatch struct {
	stop context.CancelFunc
	used bool
}

// Use watches one object or, without a name, all of a resource.
func (w *Watches) Use(resource schema.GroupVersionResource, namespace, name string) {
	target := watched{resource, namespace, name}
	if running, ok := w.running[target]; ok {
		running.used = true
		return
	}
	if w.running == nil {
		w.running = map[watched]*runningWatch{}
	}
	ctx, stop := context.WithCancel(w.Lifetime)
	w.running[target] = &runningWatch{stop: stop, used: true}

	var selector string
	if name != "" {
		selector = fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
	}
	opened := Watch(ctx, w.Client, resource, namespace, selector, w.Changed)
	go func() {
		select {
		case <-opened:
			w.Changed() // The object may have gone between the read and the start of the watch.
		case <-ctx.Done():
		}
	}()
}

// StopUnused ends the watches that have not been used since it was last called.
func (w *Watches) StopUnused() {
	for target, running := range w.running {
		if !running.used {
			running.stop()
			delete(w.running, target)
		}
		running.used = false
	}
}
