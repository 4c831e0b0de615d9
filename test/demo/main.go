// Command demo shows Revisor at work on a local cluster. Run it with `make demo`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
)

// keptMarker ends the output of a demo that has succeeded and stays.
const keptMarker = "To stop it all: "

func main() {
	log.SetFlags(0)
	var d demo
	flag.StringVar(&d.revisor, "revisor", "bin/revisor", "the binary to show")
	flag.StringVar(&d.crds, "crds", "config/crd", "the folder of its CRDs")
	bundle := flag.String("bundle", "", "a bundle's folder or image, to install instead of the example")
	keep := flag.Bool("keep", false, "leave everything running in the background")
	flag.StringVar(&d.envFile, "empty", "", "install nothing, and write to this file what the tutorial's shell needs")
	stay := flag.Bool("stay", false, "be that background process")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	var err error
	if (*keep || d.envFile != "") && !*stay {
		err = runInBackground(ctx)
	} else {
		err = run(ctx, &d, *bundle, *stay)
	}
	stop()
	if err != nil {
		log.Fatal("error: ", err)
	}
}

func run(ctx context.Context, d *demo, bundle string, stay bool) (err error) {
	defer func() { err = errors.Join(err, d.close()) }()
	if err := d.open(ctx); err != nil {
		return err
	}
	switch {
	case d.envFile != "":
		err = d.prepareTutorial(ctx, d.envFile)
	case bundle == "":
		err = d.showExample(ctx)
	default:
		err = d.showBundle(ctx, bundle)
	}
	if err != nil || !stay {
		return err
	}
	fmt.Printf("\nThe cluster, the controller and the registry at %s keep running.\n\n", d.registry.Address)
	fmt.Printf("  export KUBECONFIG=%s\n  export PATH=%s:$PATH\n\n%skill %d\n", d.kubeconfig(), d.dir, keptMarker, os.Getpid())
	if err := errors.Join(os.Stdout.Close(), os.Stderr.Close()); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// runInBackground starts the demo again in a session of its own, and relays its output until it closes that.
func runInBackground(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.Command(self, append([]string{"-stay"}, os.Args[1:]...)...)
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	output, err := child.StdoutPipe()
	if err != nil {
		return err
	}
	child.Stderr = child.Stdout
	if err := child.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = child.Process.Signal(syscall.SIGTERM) })() // It may have ended already.

	var seen strings.Builder
	if _, err := io.Copy(io.MultiWriter(os.Stdout, &seen), output); err != nil || strings.Contains(seen.String(), keptMarker) {
		return err
	}
	return fmt.Errorf("the demo failed: %w", child.Wait())
}
