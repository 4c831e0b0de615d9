package steps

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/cucumber/godog"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/test/cluster"
)

const (
	rivalManager = "rival"
	// The controller may answer a rival quickWrites times at once, and then once in each slowWrite.
	quickWrites = 6
	slowWrite   = 10 * time.Second
)

// These steps play other controllers, which write to an extension's objects or beside them.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		r := &rival{world: w}
		sc.Step(`^a rival keeps patching the (\w+) `+quoted+` with (\[.*\])$`, r.start)
		sc.Step(`^the rival gives up$`, func() { r.stop() })
		sc.Step(`^the controller has answered it a few times, and then once in 10 seconds$`, r.wasAnsweredSlowly)
		sc.Step(`^an operator gives its own ConfigMap `+quoted+` the labels and annotations of the (\w+) `+quoted+`$`, w.copyMetadata)
	})
}

type rival struct {
	*world
	target *unstructured.Unstructured
	stop   func()
}

// start takes a JSON patch.
func (r *rival) start(kind, name, patch string) (err error) {
	if r.target, err = r.object(kind, name); err != nil {
		return err
	}
	if err := errors.Join(r.awaitIdle(), r.markRequests()); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(r.ctx)
	var running sync.WaitGroup
	running.Go(func() {
		object := r.target.DeepCopy()
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			// A patch that fails is made again, and the steps that follow notice a rival that never gets through.
			_ = r.client.Patch(ctx, object, client.RawPatch(types.JSONPatchType, []byte(patch)), client.FieldOwner(rivalManager))
		}, 100*time.Millisecond)
	})
	r.stop = func() {
		cancel()
		running.Wait()
	}
	r.cleanUp(func() error { r.stop(); return nil })
	return nil
}

func (r *rival) wasAnsweredSlowly() error {
	writes, err := r.requests(cluster.Controller, func(request cluster.Request) bool {
		return request.Writes() && request.Name == r.target.GetName() && request.Code < http.StatusBadRequest
	})
	if err != nil {
		return err
	}
	if len(writes) == 0 {
		return errors.New("the controller has not answered")
	}
	if span := writes[len(writes)-1].Received.Sub(writes[0].Received); len(writes) > quickWrites+int(span/slowWrite) {
		return fmt.Errorf("the controller wrote %s %d times in %s", r.target.GetName(), len(writes), span)
	}
	return nil
}

// copyMetadata does what many operators do with the metadata of their own Deployment.
func (w *world) copyMetadata(name, kind, original string) error {
	return w.awaitObject(kind, original, func(object *unstructured.Unstructured) error {
		return w.client.Create(w.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Namespace: operatorNamespace, Name: name, Labels: object.GetLabels(), Annotations: object.GetAnnotations(),
		}}, client.FieldOwner("an-operator"))
	})
}
