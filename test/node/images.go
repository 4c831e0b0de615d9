package node

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/revisor-k8s/revisor/test/tools"
)

// RegistryAddress is that of the node's own registry, which lasts as long as the node.
const RegistryAddress = Host + ":5000"

// OperatorImage runs test/operator.
const OperatorImage = RegistryAddress + "/" + OperatorRepository

// OperatorRepository is OperatorImage without its host.
const OperatorRepository = "operator:1"

func (n *Node) pushImages(ctx context.Context, prepared string) error {
	operator := filepath.Join(n.dir, "operator")
	build := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-o", operator, "github.com/revisor-k8s/revisor/test/operator")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if err := run(build); err != nil {
		return err
	}
	if err := n.Registry.PushProgram(ctx, OperatorRepository, operator); err != nil {
		return err
	}
	return n.Registry.PushProgram(ctx, "pause:3.10", filepath.Join(prepared, bootFolder, busybox), "sleep", "2147483647")
}

// CloudNativePG is the name of that operator's manager among the tools, and of its bundles' folder in the corpus.
const CloudNativePG = "cloudnative-pg"

// HasCloudNativePG reports whether a corpus, which may be "", has the bundles of that operator.
func HasCloudNativePG(corpus string) bool {
	_, err := os.Stat(filepath.Join(corpus, CloudNativePG))
	return corpus != "" && err == nil
}

// PushCloudNativePG stores an image with that operator's manager where its bundles expect it, and returns its name.
func (n *Node) PushCloudNativePG(ctx context.Context) (string, error) {
	program, err := tools.Find(ctx, CloudNativePG)
	if err != nil {
		return "", err
	}
	manager := filepath.Join(n.dir, "manager")
	if err := os.Symlink(program, manager); err != nil {
		return "", err
	}
	defer os.Remove(manager)
	const repository = CloudNativePG + ":1"
	return RegistryAddress + "/" + repository, n.Registry.PushProgram(ctx, repository, manager)
}
