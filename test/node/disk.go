package node

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/revisor-k8s/revisor/test/tools"
)

// The files that Prepare leaves in its folder.
const (
	diskFile   = "disk.img"
	kernelFile = "vmlinuz"
	// bootFolder is the part of the initramfs that is the same in each run.
	bootFolder = "boot"
	busybox    = "bin/busybox"
)

const qemu = "qemu-system-x86_64"

// hostPrograms maps what must be on PATH to its Debian package.
var hostPrograms = map[string]string{qemu: "qemu-system-x86", "ip": "iproute2", "mke2fs": "e2fsprogs", "unshare": "util-linux", "apt-get": "apt"}

var guestPackages = strings.Fields(`busybox-static containerd runc containernetworking-plugins iptables netbase libc6 libgcc-s1 libseccomp2
	libip4tc2 libip6tc2 libxtables12 libmnl0 libnftnl11 libnetfilter-conntrack3 libnfnetlink0`)

// diskModules are in the order in which they load.
var diskModules = []string{"virtio/virtio_ring", "virtio/virtio", "virtio/virtio_pci_legacy_dev", "virtio/virtio_pci_modern_dev", "virtio/virtio_pci", "block/virtio_blk"}

// Prepare returns the folder of the guest's kernel and disk. The first call builds them from Debian's packages, and needs the network.
func Prepare(ctx context.Context) (string, error) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return "", errors.New("the real node needs Debian 12 on amd64")
	}
	var missing []error
	for program, debianPackage := range hostPrograms {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, fmt.Errorf("%s is not on PATH; on Debian 12, install %s", program, debianPackage))
		}
	}
	if len(missing) > 0 {
		return "", errors.Join(missing...)
	}
	var programs []string
	for _, name := range []string{"kubelet", "kube-proxy"} {
		path, err := tools.Find(ctx, name)
		if err != nil {
			return "", err
		}
		programs = append(programs, path)
	}
	recipe := sha256.Sum256(fmt.Append(nil, guestPackages, diskModules, programs))
	disk, err := tools.Keep(ctx, fmt.Sprintf("node-%x", recipe[:4]), diskFile, "Debian's packages", func(ctx context.Context, folder string) error {
		return buildDisk(ctx, folder, programs)
	})
	return filepath.Dir(disk), err
}

func buildDisk(ctx context.Context, folder string, programs []string) error {
	work := filepath.Join(folder, "work")
	if err := os.MkdirAll(work, 0o750); err != nil {
		return err
	}
	defer os.RemoveAll(work)
	dependencies, err := exec.CommandContext(ctx, "apt-cache", "depends", "linux-image-cloud-amd64").Output()
	kernel := regexp.MustCompile(`Depends: linux-image-(\S+)`).FindSubmatch(dependencies)
	if kernel == nil {
		return errors.Join(err, errors.New("apt knows no linux-image-cloud-amd64; on Debian 12, run apt-get update"))
	}
	const script = `
		apt-get download $PACKAGES linux-image-$KERNEL || { echo "If a package is not found, run apt-get update." >&2; exit 1; }
		for package in *.deb; do dpkg -x "$package" root; done
		root/bin/busybox depmod -b root $KERNEL
		for applet in $(root/bin/busybox --list); do [ -e "root/bin/$applet" ] || ln -s busybox "root/bin/$applet"; done
		cp "$@" root/usr/bin/
		mv root/boot/vmlinuz-$KERNEL ../vmlinuz
		mkdir -p ../boot/bin ../boot/modules
		cp root/bin/busybox ../boot/bin/
		n=0
		for module in $MODULES; do n=$((n + 1)); cp root/lib/modules/$KERNEL/kernel/drivers/$module.ko ../boot/modules/$n.ko; done
		mke2fs -q -t ext4 -O ^has_journal -d root ../disk.img 6G`
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-ec", script, "sh"}, programs...)...)
	cmd.Dir = work
	cmd.Env = append(os.Environ(), "PACKAGES="+strings.Join(guestPackages, " "), "MODULES="+strings.Join(diskModules, " "), "KERNEL="+string(kernel[1]))
	return run(cmd)
}

func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, output)
	}
	return nil
}
