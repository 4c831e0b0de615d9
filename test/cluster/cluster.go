// Package cluster runs a real Kubernetes control plane on loopback, with kwok in place of a kubelet.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/revisor-k8s/revisor/test/process"
	"github.com/revisor-k8s/revisor/test/tools"
)

const startTimeout = 5 * time.Minute

// controllers are those of kube-controller-manager that matter to an operator's objects. Without the node
// controllers, a busy machine cannot get its pods evicted.
var controllers = []string{
	"clusterrole-aggregation", "daemonset", "deployment", "garbagecollector", "job", "namespace", "pvc-protection",
	"replicaset", "resourcequota", "serviceaccount", "serviceaccount-token", "statefulset", "ttl-after-finished",
}

// Cluster is a running control plane. Several can run at once.
type Cluster struct {
	dir      string
	address  string
	etcdURL  string
	programs map[string]string
	// realNode is true if a kubelet is to join, in place of kwok.
	realNode bool
	// env is added to the environment of each program.
	env       []string
	config    *rest.Config
	client    kubernetes.Interface
	egress    *http.Server
	apiServer *process.Process
	others    []*process.Process
}

// Start brings up a cluster that serves the CRDs in crdFolder. env is added to the environment of its programs.
func Start(ctx context.Context, crdFolder string, env ...string) (*Cluster, error) {
	address, err := process.FreeAddress()
	if err != nil {
		return nil, err
	}
	return start(ctx, &Cluster{address: address, env: env}, crdFolder)
}

// StartForNode is Start for a cluster with no node yet, whose API server a real one can reach at host.
func StartForNode(ctx context.Context, crdFolder, host string) (*Cluster, error) {
	return start(ctx, &Cluster{address: net.JoinHostPort(host, "6443"), realNode: true}, crdFolder)
}

func start(ctx context.Context, c *Cluster, crdFolder string) (_ *Cluster, err error) {
	names := []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}
	if !c.realNode {
		names = append(names, "kwok")
	}
	c.programs = map[string]string{}
	for _, name := range names {
		if c.programs[name], err = tools.Find(ctx, name); err != nil {
			return nil, err
		}
	}
	if c.dir, err = os.MkdirTemp("", "revisor-cluster-"); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for _, step := range []func(context.Context) error{
		func(context.Context) error { return c.writeConfiguration() },
		c.startEgress,
		c.startEtcd,
		c.StartAPIServer,
		// The garbage collector looks for new kinds only twice a minute, so the CRDs come before it.
		func(ctx context.Context) error { return InstallCRDs(ctx, c.config, crdFolder) },
		c.startControllers,
		c.startKwok,
	} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, c.Stop())
		}
	}
	return c, nil
}

// Config returns an administrator's credentials whose requests stay out of the audit log.
func (c *Cluster) Config() *rest.Config { return rest.CopyConfig(c.config) }

// APIServerPID returns the process id of the API server, which must be running.
func (c *Cluster) APIServerPID() int { return c.apiServer.PID() }

// Stop ends every process and removes the cluster's files.
func (c *Cluster) Stop() error {
	c.StopAPIServer()
	for _, p := range slices.Backward(c.others) {
		p.Kill()
	}
	if c.egress != nil {
		_ = c.egress.Close() // Its socket goes with the folder.
	}
	return os.RemoveAll(c.dir)
}

// StopAPIServer kills the API server and leaves the rest running.
func (c *Cluster) StopAPIServer() {
	if c.apiServer != nil {
		c.apiServer.Kill()
		c.apiServer = nil
	}
}

// StartAPIServer starts the API server at its usual address, unless it runs, and waits until it is ready.
func (c *Cluster) StartAPIServer(ctx context.Context) error {
	if c.apiServer != nil {
		return nil
	}
	host, port, err := net.SplitHostPort(c.address)
	if err != nil {
		return err
	}
	endpoints := "none" // An Endpoints object may not hold a loopback address.
	if c.realNode {
		endpoints = "lease"
	}
	c.apiServer, err = c.run("kube-apiserver",
		"--etcd-servers="+c.etcdURL,
		"--bind-address="+host, "--advertise-address="+host, "--secure-port="+port,
		"--endpoint-reconciler-type="+endpoints, "--kubelet-preferred-address-types=InternalIP",
		"--tls-cert-file="+c.path(servingCertFile), "--tls-private-key-file="+c.path(servingKeyFile),
		"--token-auth-file="+c.path(tokensFile), "--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+c.path(signingKeyFile),
		"--service-account-signing-key-file="+c.path(signingKeyFile),
		"--service-cluster-ip-range=10.96.0.0/16",
		"--egress-selector-config-file="+c.path(egressFile),
		"--allow-privileged=true",
		"--enable-priority-and-fairness=false",              // It costs CPU time, and administrators are exempt from it anyway.
		"--disable-admission-plugins=TaintNodesByCondition", // No controller runs that would lift the taint.
		// etcd 3.4.16 cannot serve streaming lists. On loopback, compression only costs time.
		"--feature-gates=WatchList=false,APIResponseCompression=false",
		"--audit-policy-file="+c.path(auditPolicyFile), "--audit-log-path="+c.path(auditLogFile),
		"--audit-log-maxsize=100000", // Readers keep offsets, so the log must not rotate.
	)
	if err != nil {
		return err
	}
	return c.apiServer.Await(ctx, func() error {
		return c.client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

func (c *Cluster) startEtcd(ctx context.Context) error {
	clientAddress, err := process.FreeAddress()
	if err != nil {
		return err
	}
	peerAddress, err := process.FreeAddress()
	if err != nil {
		return err
	}
	c.etcdURL = "http://" + clientAddress
	peerURL := "http://" + peerAddress
	etcd, err := c.runUntilStop("etcd",
		"--data-dir="+c.path("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+c.etcdURL, "--advertise-client-urls="+c.etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL,
	)
	if err != nil {
		return err
	}
	return etcd.Await(ctx, func() error {
		connection, err := net.Dial("tcp", clientAddress)
		if err != nil {
			return err
		}
		return connection.Close()
	})
}

func (c *Cluster) startControllers(ctx context.Context) error {
	common := []string{
		"--kubeconfig=" + c.Kubeconfig(controlPlane), "--leader-elect=false", "--secure-port=0",
		"--kube-api-qps=1000", "--kube-api-burst=2000",
	}
	if _, err := c.runUntilStop("kube-scheduler", common...); err != nil {
		return err
	}
	running := controllers
	if c.realNode {
		running = slices.Concat(controllers, []string{"endpointslice", "root-ca-certificate-publisher-controller"})
	}
	manager, err := c.runUntilStop("kube-controller-manager", append(common,
		"--controllers="+strings.Join(running, ","),
		"--service-account-private-key-file="+c.path(signingKeyFile), "--root-ca-file="+c.path(servingCertFile),
	)...)
	if err != nil {
		return err
	}
	return manager.Await(ctx, func() error {
		_, err := c.client.CoreV1().ServiceAccounts(corev1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

func (c *Cluster) startKwok(ctx context.Context) error {
	if c.realNode {
		return nil
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", Labels: map[string]string{
		corev1.LabelHostname: "node", corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
	}}}
	if _, err := c.client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); err != nil {
		return err
	}
	kwok, err := c.runUntilStop("kwok",
		"--kubeconfig="+c.Kubeconfig(controlPlane), "--config="+c.path(stagesFile), "--manage-all-nodes=true", "--cidr=10.244.0.0/16")
	if err != nil {
		return err
	}
	return kwok.Await(ctx, func() error {
		current, err := c.client.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{})
		if err == nil && current.Status.Allocatable.Pods().IsZero() {
			return fmt.Errorf("node %s has no room for pods", node.Name)
		}
		return err
	})
}

func (c *Cluster) run(name string, args ...string) (*process.Process, error) {
	cmd := exec.Command(c.programs[name], args...)
	// HOME keeps kwok from the user's configuration. GOGC trades memory for CPU time.
	cmd.Env = append(process.Environment(), "HOME="+c.dir, "GOGC=300")
	cmd.Env = append(cmd.Env, c.env...)
	return process.Start(cmd, c.path(name+".log"))
}

func (c *Cluster) runUntilStop(name string, args ...string) (*process.Process, error) {
	p, err := c.run(name, args...)
	if err == nil {
		c.others = append(c.others, p)
	}
	return p, err
}

func (c *Cluster) path(file string) string { return filepath.Join(c.dir, file) }
