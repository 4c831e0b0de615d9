package steps

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/cucumber/godog"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/revisor-k8s/revisor/test/cluster"
	"github.com/revisor-k8s/revisor/test/faultproxy"
	"github.com/revisor-k8s/revisor/test/process"
)

// runKilled runs a revisor command, and kills it once so many of its writes have landed. If it ends before, it must succeed.
func (w *world) runKilled(line string, writes int) (killed bool, _ error) {
	direct, err := clientcmd.BuildConfigFromFlags("", w.site.kubeconfig(cluster.Administrator))
	if err != nil {
		return false, err
	}
	proxy, err := faultproxy.Start(direct)
	if err != nil {
		return false, err
	}
	defer proxy.Close()
	kubeconfig := filepath.Join(w.dir, "killed.kubeconfig")
	if err := cluster.WriteKubeconfig(proxy.Config(direct), kubeconfig); err != nil {
		return false, err
	}
	var output bytes.Buffer
	cmd := exec.CommandContext(w.ctx, filepath.Join(w.suite.bin, "revisor"), append(strings.Fields(line)[1:], "--timeout="+w.suite.patience.String())...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(process.Environment(), "KUBECONFIG="+kubeconfig), &output, &output
	var victim atomic.Pointer[os.Process]
	started := make(chan struct{})
	proxy.Set(func(request faultproxy.Request) faultproxy.Fault {
		if !request.Writes() {
			return faultproxy.Fault{}
		} else if writes--; writes > 0 {
			return faultproxy.Fault{}
		}
		return faultproxy.Fault{Drop: true, Lands: true, Then: func() {
			<-started
			_ = victim.Load().Kill() // It waits for this reply, so it has not ended.
		}}
	})
	if err := cmd.Start(); err != nil {
		return false, err
	}
	victim.Store(cmd.Process)
	close(started)
	err = cmd.Wait()
	if w.result = (result{line: line, code: cmd.ProcessState.ExitCode(), output: output.String()}); w.result.code == -1 {
		return true, nil
	}
	return false, cmp.Or(w.result.exitedWith(0), err)
}

// killStride is how many writes lie between two kills. Each kill costs seconds.
func killStride() (int, error) {
	stride, err := strconv.Atoi(cmp.Or(os.Getenv("KILL_STRIDE"), "23"))
	if err != nil || stride < 1 {
		return 0, errors.New("KILL_STRIDE must be a number from 1 up")
	}
	return stride, nil
}

// killRepeatedly lets each run make only a few writes, so the command ends only if it goes on where it was.
func (w *world) killRepeatedly(line string) error {
	const fewest, most = 10, 100
	stride, err := killStride()
	if err != nil {
		return err
	}
	for writes := 0; writes < most; writes += stride {
		if killed, err := w.runKilled(line, stride); err != nil {
			return fmt.Errorf("after %d writes: %w", writes, err)
		} else if !killed && writes < fewest {
			return fmt.Errorf("it made too few writes:\n%s", w.result.output)
		} else if !killed {
			godog.Logf(w.ctx, "`%s` was killed %d times", line, writes/stride)
			return nil
		}
	}
	return errors.New("it does not end; its last run said:\n" + w.result.output)
}

// killAndUndo kills the command later each time, and undoes what it has done, until it ends by itself.
func (o *underOLMv0) killAndUndo(line string) error {
	stride, err := killStride()
	if err != nil {
		return err
	}
	for writes, killed := min(stride, 12), true; killed; writes += stride {
		if killed, err = o.runKilled(line, writes); err == nil {
			err = inTurn(func() error { return o.run(line+" --undo --timeout="+o.suite.patience.String(), "") }, o.asBefore)
		}
		if err != nil {
			return fmt.Errorf("killed after %d writes: %w", writes, err)
		}
		godog.Logf(o.ctx, "undone after %d writes", writes)
	}
	return nil
}
