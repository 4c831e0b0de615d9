package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// ErrNoBaseline means that the checkout is a shallow clone, or no clone at all.
var ErrNoBaseline = errors.New("the commit of the release is not in this clone; `git fetch --unshallow` brings it")

// BaselineSource returns a folder that holds the files of the release at a commit, from the history of checkout.
func BaselineSource(ctx context.Context, checkout, commit string) (string, error) {
	f, err := userFinder()
	if err != nil {
		return "", err
	}
	if exec.CommandContext(ctx, "git", "-C", checkout, "cat-file", "-e", commit+"^{commit}").Run() != nil {
		return "", ErrNoBaseline
	}
	goMod, err := f.install(ctx, "the source of the release "+commit, source{
		title: "git history", folder: "revisor-" + commit + "-source", program: "go.mod",
		install: func(ctx context.Context, folder string) error {
			archive := filepath.Join(folder, "source.tar")
			defer os.Remove(archive)
			if err := os.Mkdir(folder, 0o750); err != nil {
				return err
			}
			if err := run(exec.CommandContext(ctx, "git", "-C", checkout, "archive", "--output", archive, commit)); err != nil {
				return err
			}
			return run(exec.CommandContext(ctx, "tar", "-xf", archive, "-C", folder))
		},
	})
	if err != nil {
		return "", fmt.Errorf("unpacking the commit %s: %w", commit, err)
	}
	return filepath.Dir(goMod), nil
}

// BaselineBinary returns the program that sourceFolder, from BaselineSource, builds.
func BaselineBinary(ctx context.Context, sourceFolder, commit string) (string, error) {
	f, err := userFinder()
	if err != nil {
		return "", err
	}
	return f.install(ctx, "the release "+commit, source{
		title: "its source", folder: "revisor-" + commit, program: "revisor",
		install: func(ctx context.Context, folder string) error {
			build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", filepath.Join(folder, "revisor"), "./cmd/revisor")
			build.Dir, build.Env = sourceFolder, append(os.Environ(), "CGO_ENABLED=0")
			return run(build)
		},
	})
}
