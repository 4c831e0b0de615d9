package steps

import (
	"errors"
	"fmt"
	"sync"

	"github.com/cucumber/godog"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// These steps see every change to the pods of the namespace "operators", so no gap is too short for them.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		var seen podHistory
		sc.Step(`^I watch the pods$`, func() error { return seen.follow(w) })
		sc.Step(`^there has always been a ready pod$`, func() error {
			return seen.judge(w, func() error {
				if seen.gaps > 0 {
					return errors.New("for a moment no pod was ready")
				}
				return nil
			})
		})
		sc.Step(`^there have never been two pods at once$`, func() error {
			return seen.judge(w, func() error {
				if seen.most > 1 {
					return fmt.Errorf("there were %d pods at once", seen.most)
				}
				return nil
			})
		})
	})
}

type podHistory struct {
	mu                  sync.Mutex
	ready               map[types.UID]bool
	changes, gaps, most int
	broken              error
}

func (h *podHistory) follow(w *world) error {
	clients, err := kubernetes.NewForConfig(w.site.config)
	if err != nil {
		return err
	}
	pods := clients.CoreV1().Pods(operatorNamespace)
	list, err := pods.List(w.ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	h.ready = map[types.UID]bool{}
	for _, pod := range list.Items {
		h.ready[pod.UID] = isReady(pod)
	}
	events, err := pods.Watch(w.ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	if err != nil {
		return err
	}
	w.cleanUp(func() error { events.Stop(); return nil })
	go func() {
		for event := range events.ResultChan() {
			h.note(event)
		}
		h.note(watch.Event{})
	}()
	return nil
}

func (h *podHistory) note(event watch.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	pod, ok := event.Object.(*corev1.Pod)
	if !ok {
		h.broken = errors.New("the watch of the pods has ended")
		return
	}
	if h.ready[pod.UID] = isReady(*pod); event.Type == watch.Deleted {
		delete(h.ready, pod.UID)
	}
	h.changes, h.most = h.changes+1, max(h.most, len(h.ready))
	for _, ready := range h.ready {
		if ready {
			return
		}
	}
	h.gaps++
}

// judge waits until the watch has seen the pods that there are now.
func (h *podHistory) judge(w *world, verdict func() error) error {
	return w.eventually(func() error {
		var pods corev1.PodList
		if err := w.client.List(w.ctx, &pods, client.InNamespace(operatorNamespace)); err != nil {
			return err
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		if err := errors.Join(h.broken, verdict()); err != nil {
			return finalError{err}
		}
		for _, pod := range pods.Items {
			if ready, known := h.ready[pod.UID]; !known || ready != isReady(pod) {
				return fmt.Errorf("the watch has not seen the pod %s as it is", pod.Name)
			}
		}
		if h.changes == 0 || len(pods.Items) != len(h.ready) {
			return fmt.Errorf("the watch has seen %d changes, and knows %d of %d pods", h.changes, len(h.ready), len(pods.Items))
		}
		return nil
	})
}
