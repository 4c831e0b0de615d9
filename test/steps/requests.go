package steps

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/cucumber/godog"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/revisor-k8s/revisor/internal/settings"
	"github.com/revisor-k8s/revisor/test/cluster"
)

// requestMark is the moment from which requests count: the start of the scenario, until a step moves it.
type requestMark struct {
	audit    cluster.AuditMark
	registry int64
}

// These steps wait until the controller is idle, then read the API server's audit log. A resource is a plural, and
// covers its subresources. A write counts even if it changed nothing; a dry run does not.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^I start counting requests$`, func() error {
			if err := w.awaitIdleIfRunning(); err != nil {
				return err
			}
			return w.markRequests()
		})
		sc.Step(`^the controller has written nothing$`, func() error { return w.expectRequests(cluster.Controller, 0, isWork) })
		sc.Step(`^the controller has written only `+quotedList+`$`, func(resources string) error {
			return w.expectRequests(cluster.Controller, 0, func(r cluster.Request) bool { return isWork(r) && !concerns(r, resources) })
		})
		sc.Step(`^the controller has written no `+quotedList+`$`, func(resources string) error { return w.expectWrites(resources, 0) })
		sc.Step(`^the controller has written `+quotedList+` (\d+) times?$`, w.expectWrites)
		sc.Step(`^the controller has written `+quotedList+` at most (\d+) times$`, w.expectFewWrites)
		sc.Step(`^the controller has looked at `+quoted+` again, and listed none$`, func(resource string) error {
			if err := w.eventually(func() error {
				reads, err := w.requests(cluster.Controller, func(r cluster.Request) bool { return r.Verb == "get" && r.Resource == resource })
				if err == nil && len(reads) < 2 {
					err = fmt.Errorf("it has read %d", len(reads))
				}
				return err
			}); err != nil {
				return err
			}
			return w.expectRequests(cluster.Controller, 0, func(r cluster.Request) bool { return r.Verb == "list" && r.Resource == resource })
		})
		sc.Step(`^the controller has deleted nothing twice$`, func() error {
			return w.expectRequests(cluster.Controller, 0, func(r cluster.Request) bool { return r.Verb == "delete" && r.Code == http.StatusNotFound })
		})
		sc.Step(`^the controller has deleted `+quotedList+` in that order$`, w.expectDeletionsInOrder)
		sc.Step(`^the controller has made no request but watches$`, func() error {
			return w.expectRequests(cluster.Controller, 0, func(r cluster.Request) bool { return r.Verb != "watch" })
		})
		sc.Step(`^every write to `+quotedList+` was made as the ServiceAccount `+quoted+`$`, w.writesImpersonated)
		sc.Step(`^my commands have written nothing$`, func() error { return w.expectRequests(cluster.Administrator, 0, cluster.Request.Writes) })
		sc.Step(`^the registry has had no request$`, func() error {
			if err := w.awaitIdle(); err != nil {
				return err
			}
			if count := w.registry.Requests() - w.mark.registry; count > 0 {
				return fmt.Errorf("the registry has had %d requests", count)
			}
			return nil
		})
	})
}

// isWork reports whether a request writes anything but the settings, which each start may change.
func isWork(r cluster.Request) bool {
	return r.Writes() && (r.Resource != "configmaps" || r.Name != settings.ConfigMap)
}

func concerns(r cluster.Request, resources string) bool {
	return slices.ContainsFunc(unquote(resources), func(resource string) bool {
		return resource == r.Resource || resource == r.Resource+"/"+r.Subresource
	})
}

func (w *world) markRequests() (err error) {
	w.mark.registry = w.registry.Requests()
	if w.site.local != nil {
		w.mark.audit, err = w.site.local.AuditMark()
	}
	return err
}

// requests returns the requests of user since the mark that match.
func (w *world) requests(user cluster.User, match func(cluster.Request) bool) ([]cluster.Request, error) {
	local, err := w.localCluster()
	if err != nil {
		return nil, err
	}
	all, err := local.RequestsSince(w.mark.audit)
	return slices.DeleteFunc(all, func(r cluster.Request) bool {
		renewsLease := user == cluster.Controller && r.Resource == "leases" && r.Name == settings.Lease
		return r.User != user || renewsLease || !match(r)
	}), err
}

func (w *world) expectWrites(resources string, count int) error {
	return w.expectRequests(cluster.Controller, count, func(r cluster.Request) bool {
		lostRace := count > 0 && r.Code == http.StatusConflict // It is tried again, and counts then.
		return isWork(r) && concerns(r, resources) && !lostRace
	})
}

func (w *world) expectFewWrites(resources string, limit int) error {
	if err := w.awaitIdle(); err != nil {
		return err
	}
	writes, err := w.requests(cluster.Controller, func(r cluster.Request) bool { return r.Writes() && concerns(r, resources) })
	if err == nil && len(writes) > limit {
		err = fmt.Errorf("the controller made %d such writes: %v", len(writes), writes)
	}
	return err
}

func (w *world) expectRequests(user cluster.User, count int, match func(cluster.Request) bool) error {
	if user == cluster.Controller {
		if err := w.awaitIdle(); err != nil {
			return err
		}
	}
	requests, err := w.requests(user, match)
	if err != nil || len(requests) == count {
		return err
	}
	var list strings.Builder
	for _, request := range requests {
		fmt.Fprintf(&list, "\n%s", request)
	}
	return fmt.Errorf("%s made %d such requests, not %d:%s", user, len(requests), count, &list)
}

// writesImpersonated wants a write to each of the resources. What is in Revisor's namespace is the controller's own.
func (w *world) writesImpersonated(resources, account string) error {
	if err := w.awaitIdle(); err != nil {
		return err
	}
	for _, resource := range unquote(resources) {
		writes, err := w.requests(cluster.Controller, func(r cluster.Request) bool {
			return r.Writes() && r.Resource == resource && r.Namespace != systemNamespace
		})
		if err != nil {
			return err
		}
		if len(writes) == 0 {
			return fmt.Errorf("the controller has written no %s", resource)
		}
		for _, write := range writes {
			if write.Impersonated != accountUser(account) {
				return fmt.Errorf("%s was made as %q", write, cmp.Or(write.Impersonated, string(write.User)))
			}
		}
	}
	return nil
}

func accountUser(account string) string {
	return serviceaccount.MakeUsername(operatorNamespace, account)
}

func (w *world) expectDeletionsInOrder(list string) error {
	want := unquote(list)
	deletions, err := w.requests(cluster.Controller, func(r cluster.Request) bool {
		return r.Verb == "delete" && slices.Contains(want, r.Name)
	})
	var got []string
	for _, deletion := range deletions {
		got = append(got, deletion.Name)
	}
	if err == nil && !slices.Equal(slices.Compact(got), want) {
		err = fmt.Errorf("it has deleted %q", got)
	}
	return err
}
