package chart

import (
	"context"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/cache"
)

// Go cannot stop a goroutine or cap its memory. So templates run in a worker: this program again, under another name,
// with no environment. It gets a task on standard input, and writes messages to standard output.
const workerName = "revisor-chart-worker"

// limits are those of one worker.
type limits struct {
	// CPU is not time on the clock, so that a busy node fails no chart.
	CPU    time.Duration
	Memory uint64
}

func (l limits) memory() string { return fmt.Sprintf("%d MiB of memory", l.Memory>>20) }

// workerLimits leave room for one worker beside the controller's GOMEMLIMIT, within its pod's limit.
var workerLimits = limits{CPU: 15 * time.Second, Memory: 160 << 20}

const (
	// maxWait ends a worker that gets no CPU, or no answer from the API server.
	maxWait = 3 * time.Minute
	// rememberFor keeps the retries of a chart that loops from holding up all others.
	// It also spares a preview, which asks for the risks twice, a second probe.
	rememberFor = 10 * time.Minute
)

var (
	workers    = semaphore.NewWeighted(1)
	remembered = cache.NewLRUExpireCache(100)
)

type task struct {
	Release release
	// Recorded, if set, are files that take the place of what the templates would give.
	Recorded map[string]string
	// Probe, if set, asks for Ignored and Untried in place of an Output.
	Probe  *probe
	Limits limits
}

// A message is the file that a worker begins, a question that gets an answer, or else its result.
type message struct {
	Begins string
	Lookup *Lookup

	Output  Output
	Ignored []string
	Untried [][]string
	Fault   string
	// Overran is the limit that was passed.
	Overran string
}

type answer struct{ JSON []byte }

// work has a worker do a task, when it is its turn.
func work(ctx context.Context, todo task, cluster Cluster) (message, error) {
	todo.Limits = workerLimits
	hash := sha256.New()
	if err := gob.NewEncoder(hash).Encode(todo); err != nil {
		return message{}, err
	}
	key := string(hash.Sum(nil))

	if err := workers.Acquire(ctx, 1); err != nil {
		return message{}, err
	}
	defer workers.Release(1)
	if known, ok := remembered.Get(key); ok {
		return known.(message), known.(message).fault()
	}
	result, err := runWorker(ctx, todo, orOffline(cluster))
	if err != nil {
		return message{}, err
	}
	if result.Overran != "" || todo.Probe != nil && result.Fault == "" {
		remembered.Add(key, result, rememberFor)
	}
	return result, result.fault()
}

func (m message) fault() error {
	if m.Fault == "" {
		return nil
	}
	return &Error{m.Fault}
}

var (
	errMemory   = errors.New("out of memory")
	errNoResult = errors.New("the process for the chart's templates ended with no result")
)

func runWorker(ctx context.Context, todo task, cluster Cluster) (message, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxWait,
		fmt.Errorf("the chart's templates did not finish in %v: the node or the API server is slow", maxWait))
	defer cancel()
	ctx, kill := context.WithCancelCause(ctx)
	defer kill(nil)
	program, err := ownProgram()
	if err != nil {
		return message{}, err
	}
	worker := exec.CommandContext(ctx, program)
	worker.Args, worker.Env, worker.Dir = []string{workerName}, []string{}, "/"
	input, inputErr := worker.StdinPipe()
	output, outputErr := worker.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, worker.Start()); err != nil {
		return message{}, fmt.Errorf("starting the process for the chart's templates: %w", err)
	}
	go watchMemory(ctx, worker.Process.Pid, todo.Limits.Memory, kill)
	result, file, err := converse(ctx, todo, cluster, input, output)
	cause := context.Cause(ctx)
	kill(nil)
	ended := worker.Wait()

	const runtimeFailure = 2 // Go ends so when it is refused memory.
	switch {
	case err == nil:
	case errors.Is(cause, errMemory), worker.ProcessState.ExitCode() == runtimeFailure:
		result.Overran = todo.Limits.memory()
	case cause != nil:
		return message{}, cause
	case errors.Is(err, errNoResult):
		return message{}, fmt.Errorf("%w: %w", err, ended)
	default:
		return message{}, err
	}
	if result.Overran != "" {
		result.Fault = fmt.Sprintf("%.300s takes more than %s to render, which is the limit; "+
			"look for a loop or a value that grows without end", file, result.Overran)
	}
	return result, nil
}

// watchMemory ends a worker that its own watch has not: filling one large value can keep that from running.
// It needs /proc, which every pod has.
func watchMemory(ctx context.Context, pid int, limit uint64, kill context.CancelCauseFunc) {
	process, err := procfs.NewProc(pid)
	for ticks := time.Tick(watchEvery); err == nil && ctx.Err() == nil; <-ticks {
		var pages procfs.ProcStatm
		pages, err = process.Statm()
		if (pages.Resident-pages.Shared)*uint64(os.Getpagesize()) > limit {
			kill(errMemory)
		}
	}
}

// converse returns the worker's result, and the file that it has begun last.
func converse(
	ctx context.Context, todo task, cluster Cluster, input io.Writer, output io.Reader,
) (_ message, file string, _ error) {
	encoder, decoder := gob.NewEncoder(input), gob.NewDecoder(output)
	// A write fails only if the worker has ended, and the next read tells why.
	_ = encoder.Encode(todo)
	for file = "the chart"; ; {
		var next message
		switch err := decoder.Decode(&next); {
		case err != nil:
			return message{}, file, errNoResult
		case next.Begins != "":
			file = next.Begins
		case next.Lookup == nil:
			return next, file, nil
		default:
			found, err := cluster.Lookup(ctx, *next.Lookup)
			if err != nil {
				return message{}, file, err
			}
			_ = encoder.Encode(answer{found})
		}
	}
}

func ownProgram() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil // It stays this version when the file is replaced.
	}
	return os.Executable()
}
