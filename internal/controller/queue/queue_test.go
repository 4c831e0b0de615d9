package queue

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func TestWakerRanksExtensions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, q := &Waker{}, priorityqueue.New[reconcile.Request]("")
		defer q.ShutDown()
		if err := w.Source().Start(t.Context(), q); err != nil {
			t.Fatal(err)
		}
		w.Add(Last, Request("proxy"))
		w.Wake("edit")
		w.WakeFirst("repair")
		synctest.Wait()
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

func TestRetriesSlowDownToALimitAndDoNotMarchInStep(t *testing.T) {
	var first, second Retry
	var delay, other time.Duration
	for range 10 {
		delay, other = first.Next(), second.Next()
	}
	if delay < 5*time.Second || delay > 10*time.Second || delay == other {
		t.Errorf("the tenth delays are %s and %s", delay, other)
	}
}
