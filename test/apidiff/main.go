// Command apidiff fails if the exported API of a public package has broken with the last release. It runs in the checkout.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/revisor-k8s/revisor/test/tools"
)

const module = "github.com/revisor-k8s/revisor/"

var publicPackages = []string{"api/v1", "fingerprint", "revision", "applier", "applier/rollout"}

func main() {
	log.SetFlags(0)
	if err := compare(context.Background()); errors.Is(err, tools.ErrNoBaseline) {
		log.Print("Skipped: ", err)
	} else if err != nil {
		log.Fatal(err)
	}
}

func compare(ctx context.Context) error {
	released, err := tools.BaselineSource(ctx, ".")
	if err != nil {
		return err
	}
	// The release's own go.mod does not name the tool, so it is run there by its path.
	apidiff, err := output(ctx, ".", "go", "tool", "-n", "apidiff")
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "revisor-apidiff-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	var broken []error
	for _, name := range publicPackages {
		exported := filepath.Join(scratch, "exported")
		if _, err := output(ctx, released, apidiff, "-w", exported, module+name); err != nil {
			return err
		}
		// It exits with 0 whatever it finds.
		changes, err := output(ctx, ".", apidiff, "-incompatible", exported, module+name)
		if err != nil {
			return err
		}
		if changes != "" {
			broken = append(broken, fmt.Errorf("%s is not compatible with the release %s:\n%s", name, tools.Baseline, changes))
		}
	}
	if len(broken) == 0 {
		fmt.Printf("%s: compatible with the release %s\n", strings.Join(publicPackages, ", "), tools.Baseline)
	}
	return errors.Join(broken...)
}

func output(ctx context.Context, dir, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(stdout)), nil
}
