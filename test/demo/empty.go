package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/revisor-k8s/revisor/test/fixture"
	"github.com/revisor-k8s/revisor/test/forwardproxy"
)

// prepareTutorial installs nothing. It publishes what docs/tutorial.md installs, and writes the file that sets up a shell.
func (d *demo) prepareTutorial(ctx context.Context, envFile string) (err error) {
	heading("Publish the chart gadgets, and start a proxy")
	for _, version := range []string{"1.0.0", "1.1.0", "2.0.0"} {
		chart, err := fixture.NewChart("gadgets", version)
		if err != nil {
			return err
		}
		archive, err := chart.Archive()
		if err != nil {
			return err
		}
		if _, err := d.registry.PushChart(ctx, "charts/gadgets", version, archive); err != nil {
			return err
		}
	}
	if d.proxy, err = forwardproxy.Start(); err != nil {
		return err
	}
	exports := []string{
		"KUBECONFIG=" + d.kubeconfig(), "PATH=" + d.dir + ":$PATH", "REGISTRY=" + d.registry.Address,
		"PROXY=" + d.proxy.URL(), fmt.Sprint("DEMO_PID=", os.Getpid()),
	}
	fmt.Println("To use them in a shell: source", envFile)
	return os.WriteFile(envFile, []byte("export "+strings.Join(exports, "\nexport ")+"\n"), 0o600)
}
