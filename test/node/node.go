// Package node runs a kubelet, containerd and kube-proxy in a QEMU guest under software emulation. None of them runs on the host.
package node

import (
	"context"
	"crypto/tls"
	"embed"
	"errors"
	"io/fs"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/revisor-k8s/revisor/test/cluster"
	"github.com/revisor-k8s/revisor/test/process"
	"github.com/revisor-k8s/revisor/test/registry"
)

const startTimeout = 10 * time.Minute

//go:embed guest
var guestFiles embed.FS

// Node is a running guest.
type Node struct {
	// Registry holds the pause image and OperatorImage. The node finds it at RegistryAddress.
	Registry *registry.Registry
	// CA, as PEM, certifies the servers of Serve.
	CA []byte

	dir         string
	certificate tls.Certificate
	images      *httptest.Server
	guest       *process.Process
}

// Start boots a guest, which joins a cluster as "node", and waits until that is Ready. The cluster must listen at Host.
func Start(ctx context.Context, config *rest.Config) (_ *Node, err error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	prepared, err := Prepare(ctx)
	if err != nil {
		return nil, err
	}
	n := &Node{}
	if n.dir, err = os.MkdirTemp("", "revisor-node-"); err != nil {
		return nil, err
	}
	for _, step := range []func() error{
		n.startRegistry,
		func() error { return n.pushImages(ctx, prepared) },
		func() error { return n.writeInitramfs(ctx, prepared, config) },
		func() error { return n.boot(prepared) },
		func() error { return n.awaitReady(ctx, config) },
	} {
		if err := step(); err != nil {
			return nil, errors.Join(err, n.Stop())
		}
	}
	return n, nil
}

// Stop ends the guest, and forgets what it has written.
func (n *Node) Stop() (err error) {
	if n.guest != nil {
		n.guest.Kill()
	}
	if n.images != nil {
		n.images.CloseClientConnections()
		n.images.Close()
	}
	if n.Registry != nil {
		err = n.Registry.Stop()
	}
	return errors.Join(err, os.RemoveAll(n.dir))
}

// Console returns the last lines that the kernel, the kubelet, containerd and kube-proxy have printed.
func (n *Node) Console(lines int) string { return n.guest.Tail(lines) }

func (n *Node) startRegistry() error {
	chain, key, err := cert.GenerateSelfSignedCertKey(Host, []net.IP{net.ParseIP(Host)}, nil)
	if err != nil {
		return err
	}
	if n.certificate, err = tls.X509KeyPair(chain, key); err != nil {
		return err
	}
	certificates, err := cert.ParseCertsPEM(chain)
	if err != nil {
		return err
	}
	if n.CA, err = cert.EncodeCertificates(certificates[1:]...); err != nil {
		return err
	}
	if n.Registry, err = registry.New(); err != nil {
		return err
	}
	n.images, err = n.serveAt(RegistryAddress, n.Registry)
	return err
}

func (n *Node) writeInitramfs(ctx context.Context, prepared string, config *rest.Config) error {
	root := filepath.Join(n.dir, "root")
	files, err := fs.Sub(guestFiles, "guest")
	if err != nil {
		return err
	}
	if err := errors.Join(
		os.CopyFS(root, files), os.CopyFS(root, os.DirFS(filepath.Join(prepared, bootFolder))),
		os.Chmod(filepath.Join(root, "init"), 0o700),
		cluster.WriteKubeconfig(config, filepath.Join(root, "etc/kubernetes/kubeconfig")),
		os.MkdirAll(filepath.Join(root, "etc/ssl/certs"), 0o750),
		os.WriteFile(filepath.Join(root, "etc/ssl/certs/ca-certificates.crt"), n.CA, 0o600),
	); err != nil {
		return err
	}
	pack := exec.CommandContext(ctx, "sh", "-c", "find . | "+busybox+" cpio -o -H newc >../initramfs")
	pack.Dir = root
	return run(pack)
}

func (n *Node) boot(prepared string) (err error) {
	cmd := exec.Command(qemu,
		// On a busy host, two emulated CPUs spend their time waiting for each other.
		"-accel", "tcg,tb-size=1024", "-cpu", "Nehalem", "-smp", "1", "-m", "3072",
		"-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio",
		"-kernel", filepath.Join(prepared, kernelFile), "-initrd", filepath.Join(n.dir, "initramfs"),
		// A program at a new address would be translated anew.
		"-append", "norandmaps console=ttyS0 quiet panic=-1 mitigations=off tsc=reliable no_timer_check net.ifnames=0 apparmor=0",
		"-drive", "file="+filepath.Join(prepared, diskFile)+",format=raw,if=virtio,snapshot=on",
		"-device", "virtio-rng-pci",
		"-netdev", "tap,id=net,ifname="+tapDevice+",script=no,downscript=no", "-device", "virtio-net-pci,netdev=net,romfile=",
	)
	n.guest, err = process.Start(cmd, filepath.Join(n.dir, "console.log"))
	return err
}

func (n *Node) awaitReady(ctx context.Context, config *rest.Config) error {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	return n.guest.Await(ctx, func() error {
		node, err := client.CoreV1().Nodes().Get(ctx, "node", metav1.GetOptions{ResourceVersion: "0"})
		if err == nil && !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}) {
			return errors.New("the node is not Ready")
		}
		return err
	})
}
