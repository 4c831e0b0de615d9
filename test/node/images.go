package node

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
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
