package controller

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func TestWakerRanksExtensionsAndKnowsOfABacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, q := &waker{}, priorityqueue.New[reconcile.Request]("")
		defer q.ShutDown()
		if err := w.source().Start(t.Context(), q); err != nil {
			t.Fatal(err)
		}
		w.wakeLast("proxy")
		w.wake("edit")
		w.wakeFirst("repair")
		synctest.Wait()
		if w.hasBacklog() {
			t.Error("three extensions are no backlog")
		}
		for i := range workers {
			w.wakeLast(fmt.Sprint("later", i))
		}
		synctest.Wait()
		if !w.hasBacklog() {
			t.Error("more extensions than workers are a backlog")
		}
		var order []string
		for range 3 {
			request, _ := q.Get()
			order = append(order, request.Name)
		}
		if want := []string{"repair", "edit", "proxy"}; !slices.Equal(order, want) {
			t.Errorf("got %v, want %v", order, want)
		}
	})
}
