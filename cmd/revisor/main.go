// Command revisor installs Kubernetes operators as a history of immutable revisions.
package main

import (
	"os"

	"github.com/revisor-k8s/revisor/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args, os.Stdin, os.Stdout, os.Stderr))
}
