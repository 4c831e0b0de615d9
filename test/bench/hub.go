package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
)

var hubPeak = regexp.MustCompile(`peak RSS was (\d+) MiB`)

// installHub leaves the work to `make hub`, which knows which packages can share a cluster.
func (b *bench) installHub(ctx context.Context) error {
	const operators, limit = 100, 200
	output, err := exec.CommandContext(ctx, "go", "run", "./test/hub", "-revisor="+b.binary, fmt.Sprint("-together=", operators),
		"-hub="+filepath.Join(b.corpus, "hub", "community.tar.xz")).CombinedOutput()
	match := hubPeak.FindSubmatch(output)
	if err != nil || match == nil {
		return fmt.Errorf("%w:\n%s", err, output)
	}
	peak, err := strconv.Atoi(string(match[1]))
	b.report.judge(fmt.Sprintf("%d real operators, installed at once", operators), fmt.Sprintf("peak RSS ≤ %d MiB", limit), peak <= limit, "%d MiB", peak)
	return err
}
