package steps

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/cucumber/godog"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/test/fixture"
	"github.com/revisor-k8s/revisor/test/node"
)

const operatorPort = 9443

// These steps are for scenarios tagged @node, whose pods really run. Loopback is out of a pod's reach.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		// Its CA is then in ${DIR}/node.pem.
		sc.Step(`^pods reach the registry at (\w+)$`, func(variable string) error { return w.serveToNode(variable, w.registry) })
		sc.Step(`^pods reach `+quoted+` at (\w+)$`, func(address, variable string) error {
			listener, err := node.Relay(address)
			if err == nil {
				w.vars[variable] = listener.Addr().String()
				w.cleanUp(listener.Close)
			}
			return err
		})
		sc.Step(`^the real operator's image is at (\w+), behind the login "(\w+):([^"]+)"$`, func(variable, user, password string) error {
			return w.serveToNode(variable, behindLogin(user, password, w.site.node.Registry))
		})
		sc.Step(`^the operator serves the certificate in its Secret, issued by `+quoted+`$`, func(issuer string) error {
			return w.eventually(func() error { return w.operatorServes(issuer) })
		})
		sc.Step(`^I delete the pod that leads, and another takes its lease$`, w.deleteLeadingPod)
	})

	trait(`the real operator`, func(...string) fixture.Modifier { return fixture.WithOperator(node.OperatorImage) })
	trait(`the real operator at `+quoted, func(args ...string) fixture.Modifier { return fixture.WithOperator(args[0]) })
	trait(`its webhooks`, func(...string) fixture.Modifier {
		return func(b *fixture.Bundle) {
			fixture.WithWebhooks(443)(b)
			fixture.WithTargetPort(operatorPort)(b)
		}
	})
	trait(`the target port (\d+)`, func(args ...string) fixture.Modifier {
		port, _ := strconv.ParseInt(args[0], 10, 32)
		return fixture.WithTargetPort(int32(port))
	})
	trait(`a name for that port`, func(...string) fixture.Modifier { return fixture.WithPortName("webhooks") })
	trait(`the Deployment renamed to `+quoted, func(args ...string) fixture.Modifier { return fixture.WithDeploymentName(args[0]) })
	trait(`the storage version (\w+)`, func(args ...string) fixture.Modifier { return fixture.WithStorageVersion(args[0]) })
}

func (w *world) serveToNode(variable string, handler http.Handler) error {
	server, err := w.site.node.Serve(handler)
	if err != nil {
		return err
	}
	w.cleanUp(func() error {
		server.CloseClientConnections()
		server.Close()
		return nil
	})
	w.vars[variable] = server.Listener.Addr().String()
	return os.WriteFile(filepath.Join(w.dir, "node.pem"), w.site.node.CA, 0o600)
}

func behindLogin(user, password string, handler http.Handler) http.HandlerFunc {
	return func(writer http.ResponseWriter, request *http.Request) {
		if gotUser, gotPassword, _ := request.BasicAuth(); gotUser != user || gotPassword != password {
			writer.Header().Set("WWW-Authenticate", `Basic realm="private"`)
			writer.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(writer, request)
	}
}

func (w *world) operatorServes(issuer string) error {
	pods, err := w.settledPods("widgets")
	if err != nil {
		return err
	}
	var secret corev1.Secret
	if err := w.client.Get(w.ctx, client.ObjectKey{Namespace: operatorNamespace, Name: webhookSecret}, &secret); err != nil {
		return err
	}
	issued, err := cert.ParseCertsPEM(secret.Data[corev1.TLSCertKey])
	if err != nil || !strings.Contains(issued[0].Issuer.CommonName, issuer) {
		return errors.Join(err, fmt.Errorf("the Secret has no certificate from %q", issuer))
	}
	only := x509.NewCertPool()
	only.AddCert(issued[0])
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: time.Minute}, Config: &tls.Config{RootCAs: only, ServerName: webhookService + "." + operatorNamespace + ".svc"}}
	for _, pod := range pods {
		connection, err := dialer.DialContext(w.ctx, "tcp", net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(operatorPort)))
		if err != nil {
			return fmt.Errorf("pod %s: %w", pod.Name, err)
		}
		_ = connection.Close()
	}
	return nil
}

// deleteLeadingPod tells a lease that was given up from one that ran out: only the first is ever without a holder.
func (w *world) deleteLeadingPod() error {
	watcher, err := client.NewWithWatch(w.site.config, client.Options{Scheme: scheme()})
	if err != nil {
		return err
	}
	var leases coordinationv1.LeaseList
	if err := watcher.List(w.ctx, &leases, client.InNamespace(systemNamespace)); err != nil || len(leases.Items) != 1 {
		return errors.Join(err, fmt.Errorf("%s has %d leases", systemNamespace, len(leases.Items)))
	}
	changes, err := watcher.Watch(w.ctx, &leases, client.InNamespace(systemNamespace), &client.ListOptions{
		Raw: &metav1.ListOptions{ResourceVersion: leases.Items[0].ResourceVersion, TimeoutSeconds: new(int64(w.suite.patience.Seconds()))},
	})
	if err != nil {
		return err
	}
	defer changes.Stop()
	holder := func(lease *coordinationv1.Lease) string {
		pod, _, _ := strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_")
		return pod
	}
	leader, released := holder(&leases.Items[0]), false
	if err := w.client.Delete(w.ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: leader}}); err != nil {
		return err
	}
	for change := range changes.ResultChan() {
		switch lease, ok := change.Object.(*coordinationv1.Lease); {
		case !ok:
			return fmt.Errorf("watching the lease: %v", change.Object)
		case holder(lease) == leader:
		case holder(lease) == "":
			released = true
		case released:
			return nil
		default:
			return fmt.Errorf("%s let its lease run out", leader)
		}
	}
	return fmt.Errorf("no pod took the lease from %s", leader)
}

// reportNode describes the pods, and what the node last said.
func (w *world) reportNode() string {
	_ = w.try(`kubectl get pods,endpointslices -A -o wide; kubectl get events -A --sort-by=.lastTimestamp | tail -20
		kubectl get pods -n operators -o name | xargs -rn1 kubectl logs -n operators --tail=20
		kubectl logs -n revisor-system -l app.kubernetes.io/name=revisor --tail=20`, "") // Its output says what went wrong.
	return fmt.Sprintf("\n%s\nThe end of the node's console:\n%s\n", w.result.output, w.site.node.Console(reportedLogLines))
}
