package steps

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cucumber/godog"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/test/cluster"
	"github.com/revisor-k8s/revisor/test/faultproxy"
	"github.com/revisor-k8s/revisor/test/fixture"
	"github.com/revisor-k8s/revisor/test/node"
)

// hookTemplates give a chart a Job for each event, which is named after it, and the account that they run under.
// The value images sets a Job's image by its name. The test hook must never run.
// Jobs before a change are deleted once they succeed, and those after it expire at once.
const hookTemplates = `
-- templates/hooks.yaml --
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hooks
  annotations:
    helm.sh/hook: pre-install,post-install,pre-upgrade,post-upgrade,pre-rollback,post-rollback,pre-delete,post-delete
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- range $action := list "install" "upgrade" "rollback" "delete" }}{{ range $when := list "pre" "post" }}
{{- $name := print $when "-" $action }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  annotations:
    helm.sh/hook: {{ $name }}
    helm.sh/hook-delete-policy: {{ eq $when "pre" | ternary "hook-succeeded" "before-hook-creation" }}
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 0
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: hooks
      containers:
        - name: task
          image: registry.invalid/{{ get ($.Values.images | default dict) $name | default "task" }}:1
{{- end }}{{ end }}
---
apiVersion: v1
kind: Pod
metadata: {name: test, annotations: {helm.sh/hook: test}}
spec: {restartPolicy: Never, containers: [{name: task, image: "registry.invalid/task:1"}]}
`

func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^the charts? `+quotedList+` with a hook for each event$`, func(charts string) error {
			return w.pushCharts(charts, hookTemplates)
		})
		sc.Step(`^the charts? `+quotedList+` with a hook for each event, and these files:$`, func(charts string, files *godog.DocString) error {
			return w.pushCharts(charts, hookTemplates+files.Content)
		})
		sc.Step(`^the charts? `+quotedList+` with the real operator, a generated certificate, webhooks and hooks$`, func(charts string) error {
			return w.pushCharts(charts, fixture.OperatorChart+"-- values.yaml --\nimage: "+node.OperatorImage+"\n")
		})
		sc.Step(`^the tasks that have run are `+quoted+`$`, w.tasksHaveRun)
	})
}

// tasksHaveRun compares the Jobs and Pods that the controller has created, in order, with some names.
func (w *world) tasksHaveRun(names string) error {
	return w.eventually(func() error {
		creations, err := w.requests(cluster.Controller, func(r cluster.Request) bool {
			return r.Writes() && r.Code == http.StatusCreated && (r.Resource == "jobs" || r.Resource == "pods")
		})
		var ran []string
		for _, creation := range creations {
			ran = append(ran, creation.Name)
		}
		if err == nil && !slices.Equal(ran, strings.Fields(names)) {
			err = fmt.Errorf("they are %q", strings.Join(ran, " "))
		}
		return err
	})
}

// killUntil kills the controller each time that KILL_STRIDE more writes have landed, until an extension runs a version,
// or is gone if that is empty.
func (m *mishaps) killUntil(name, version string) error {
	stride, err := killStride()
	if err != nil {
		return err
	}
	// A restart rewrites status before it gets on, so a write that has met a kill before is given more room each time.
	writes, kills := 0, map[faultproxy.Request]int{}
	var last atomic.Pointer[faultproxy.Request]
	m.proxy.Set(func(request faultproxy.Request) faultproxy.Fault {
		if !request.Writes() {
			return faultproxy.Fault{}
		}
		if writes++; writes < stride+kills[request] {
			return faultproxy.Fault{}
		}
		writes = 0
		kills[request]++
		last.Store(&request)
		victim := m.victim.Load()
		return faultproxy.Fault{Drop: true, Lands: true, Then: func() {
			if !m.killed.Swap(true) {
				m.faults.Add(1)
			}
			victim.Kill()
		}}
	})
	if m.controller.Exited() {
		if err := m.start(); err != nil {
			return err
		}
	}
	err = m.outlast(func() error {
		var extensions revisorv1.ClusterExtensionList
		if err := m.client.List(m.ctx, &extensions); err != nil {
			return err
		}
		for _, extension := range extensions.Items {
			if extension.Name == name {
				return hasInstalled(&extension, version)
			}
		}
		if version != "" {
			return fmt.Errorf("%s does not exist", name)
		}
		return nil
	})
	godog.Logf(m.ctx, "The controller has been killed %d times so far, last at %+v.", m.faults.Load(), last.Load())
	return err
}
