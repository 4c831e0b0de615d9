// Package tools finds the programs that tests need, and installs the missing ones in the user's cache folder.
//
// A program comes from PATH, else from conda-forge if a conda client is on PATH, else from its project's release.
package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/gofrs/flock"
)

const (
	kubernetesVersion = "1.34.3"
	etcdVersion       = "3.6.5"
	condaEtcdVersion  = "3.4.16"
	cosignVersion     = "3.0.4"
	helmVersion       = "4.2.0"
	kwokVersion       = "0.8.0"
	cnpgVersion       = "1.30.0"
	linterVersion     = "2.12.2"
)

// tool says where a program can be had. It has a release or a Go package, and perhaps a conda package.
type tool struct {
	version   string
	conda     string // name=version
	release   *release
	goPackage string // checked by the go command against the checksum database
}

func knownTools() map[string]tool {
	kubernetes := func(name, condaPackage string) tool {
		url := fmt.Sprintf("https://dl.k8s.io/release/v%s/bin/%s/%s/%s", kubernetesVersion, runtime.GOOS, runtime.GOARCH, name)
		return tool{
			version: kubernetesVersion,
			conda:   condaPackage + "=" + kubernetesVersion,
			release: &release{url: url, checksumsURL: url + ".sha256"},
		}
	}
	etcdFolder := "https://github.com/etcd-io/etcd/releases/download/v" + etcdVersion
	cosignFolder := "https://github.com/sigstore/cosign/releases/download/v" + cosignVersion
	etcdArchive := fmt.Sprintf("etcd-v%s-%s-%s", etcdVersion, runtime.GOOS, runtime.GOARCH)
	return map[string]tool{
		"kube-apiserver":          kubernetes("kube-apiserver", "kubernetes-server"),
		"kube-controller-manager": kubernetes("kube-controller-manager", "kubernetes-server"),
		"kube-scheduler":          kubernetes("kube-scheduler", "kubernetes-server"),
		"kubelet":                 kubernetes("kubelet", "kubernetes-server"),
		"kube-proxy":              kubernetes("kube-proxy", "kubernetes-server"),
		"kubectl":                 kubernetes("kubectl", "kubernetes-client"),
		"etcd": {
			version: etcdVersion,
			conda:   "etcd=" + condaEtcdVersion,
			release: &release{
				url:          etcdFolder + "/" + etcdArchive + ".tar.gz",
				checksumsURL: etcdFolder + "/SHA256SUMS",
				member:       etcdArchive + "/etcd",
			},
		},
		"cosign": {
			version: cosignVersion,
			conda:   "cosign=" + cosignVersion,
			release: &release{url: fmt.Sprintf("%s/cosign-%s-%s", cosignFolder, runtime.GOOS, runtime.GOARCH), checksumsURL: cosignFolder + "/cosign_checksums.txt"},
		},
		"helm":           {version: helmVersion, conda: "kubernetes-helm=" + helmVersion, goPackage: "helm.sh/helm/v4/cmd/helm"},
		"kwok":           {version: kwokVersion, goPackage: "sigs.k8s.io/kwok/cmd/kwok"},
		"cloudnative-pg": {version: cnpgVersion, goPackage: "github.com/cloudnative-pg/cloudnative-pg/cmd/manager"},
		"golangci-lint": {
			version:   linterVersion,
			conda:     "golangci-lint=" + linterVersion,
			goPackage: "github.com/golangci/golangci-lint/v2/cmd/golangci-lint",
		},
	}
}

// Find returns the path of the named program, which it installs first if need be.
func Find(ctx context.Context, name string) (string, error) {
	wanted, known := knownTools()[name]
	if !known {
		return "", fmt.Errorf("%s is not among the programs that tests can install", name)
	}
	f, err := userFinder()
	if err != nil {
		return "", err
	}
	return f.find(ctx, name, wanted)
}

// Keep returns the path of file in a folder of the cache. If it is not there yet, fill makes the folder, from origin.
func Keep(ctx context.Context, folder, file, origin string, fill func(ctx context.Context, folder string) error) (string, error) {
	f, err := userFinder()
	if err != nil {
		return "", err
	}
	return f.install(ctx, file, source{title: origin, folder: folder, program: file, install: fill})
}

func userFinder() (finder, error) {
	cache, err := os.UserCacheDir()
	return finder{cache: filepath.Join(cache, "revisor-dev"), progress: os.Stderr}, err
}

type finder struct {
	cache    string
	progress io.Writer
}

// source is one way to fill a folder of the cache.
type source struct {
	title   string
	folder  string
	program string // relative to folder
	install func(ctx context.Context, folder string) error
}

func (f finder) find(ctx context.Context, name string, wanted tool) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	sources := sourcesOf(name, wanted)
	for _, s := range sources {
		if path := filepath.Join(f.cache, s.folder, s.program); exists(path) {
			return path, nil
		}
	}
	var failures []error
	for _, s := range sources {
		path, err := f.install(ctx, name, s)
		if err == nil {
			return path, nil
		}
		failures = append(failures, fmt.Errorf("from %s: %w", s.title, err))
	}
	return "", fmt.Errorf("cannot install %s; put it on PATH:\n%w", name, errors.Join(failures...))
}

// install fills a temporary folder and renames it, so that an interrupted run leaves no half of a program.
func (f finder) install(ctx context.Context, name string, s source) (string, error) {
	if err := os.MkdirAll(f.cache, 0o750); err != nil {
		return "", err
	}
	folder := filepath.Join(f.cache, s.folder)
	lock := flock.New(folder + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	path := filepath.Join(folder, s.program)
	if exists(path) {
		return path, nil
	}
	fmt.Fprintf(f.progress, "Installing %s from %s into %s (once)\n", name, s.title, folder)
	partial := folder + ".partial"
	if err := errors.Join(os.RemoveAll(partial), os.RemoveAll(folder)); err != nil {
		return "", err
	}
	defer os.RemoveAll(partial)
	if err := s.install(ctx, partial); err != nil {
		return "", err
	}
	if !exists(filepath.Join(partial, s.program)) {
		return "", fmt.Errorf("it holds no %s", s.program)
	}
	return path, os.Rename(partial, folder)
}

func sourcesOf(name string, wanted tool) []source {
	var sources []source
	if client := condaClient(); client != "" && wanted.conda != "" {
		sources = append(sources, source{
			title:   "conda-forge",
			folder:  "conda-" + strings.Replace(wanted.conda, "=", "-", 1),
			program: filepath.Join("bin", name),
			install: func(ctx context.Context, folder string) error {
				return run(exec.CommandContext(ctx, client, "create", "--yes", "--quiet", "--prefix", folder,
					"--override-channels", "--channel", "conda-forge", wanted.conda))
			},
		})
	}
	own := source{folder: name + "-v" + wanted.version, program: name}
	if wanted.release != nil {
		own.title = "its release"
		own.install = func(ctx context.Context, folder string) error {
			return wanted.release.download(ctx, filepath.Join(folder, name))
		}
	} else {
		own.title, own.program = "its Go module", filepath.Base(wanted.goPackage)
		own.install = func(ctx context.Context, folder string) error {
			cmd := exec.CommandContext(ctx, "go", "install", wanted.goPackage+"@v"+wanted.version)
			cmd.Env = append(os.Environ(), "GOBIN="+folder, "CGO_ENABLED=0")
			return run(cmd)
		}
	}
	return append(sources, own)
}

func condaClient() string {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
