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

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/cache"
)

// Go cannot stop a goroutine or cap its memory. So templates run in a worker: this program again, under another name,
// with no environment. It gets a task on standard input, and writes messages to standard output.
const workerName = "revisor-chart-worker"

// limits are what a worker holds itself to.
type limits struct {
	// CPU is not time on the clock, so that a busy node fails no chart.
	CPU    time.Duration
	Memory uint64
}

// workerLimits leave room for one worker beside the controller's GOMEMLIMIT, within its pod's limit.
var workerLimits = limits{CPU: 15 * time.Second, Memory: 160 << 20}

const (
	// maxWait ends a worker that gets no CPU, or no answer from the API server.
	maxWait = 3 * time.Minute
	// rememberFor keeps the retries of a chart that loops from holding up all others.
	rememberFor = 10 * time.Minute
)

var (
	workers  = semaphore.NewWeighted(1)
	overruns = cache.NewLRUExpireCache(100)
)

type task struct {
	Release release
	Limits  limits
}

// A message is a worker's question, which gets an answer, or else its result.
type message struct {
	Lookup *Lookup

	Output Output
	Fault  string
	// Overran is true if the fault is a limit.
	Overran bool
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
	if fault, known := overruns.Get(key); known {
		return message{}, &Error{fault.(string)}
	}
	result, err := runWorker(ctx, todo, orOffline(cluster))
	if result.Overran {
		overruns.Add(key, result.Fault, rememberFor)
	}
	if result.Fault != "" {
		return message{}, &Error{result.Fault}
	}
	return result, err
}

func runWorker(ctx context.Context, todo task, cluster Cluster) (message, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxWait,
		fmt.Errorf("the chart's templates did not finish in %v: the node or the API server is slow", maxWait))
	defer cancel()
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
	result, err := converse(ctx, todo, cluster, input, output)
	cause := context.Cause(ctx)
	cancel()
	ended := worker.Wait()
	switch {
	case err != nil && cause != nil:
		return message{}, cause
	case errors.Is(err, errNoResult):
		return message{}, fmt.Errorf("%w: %w", err, ended)
	}
	return result, err
}

var errNoResult = errors.New("the process for the chart's templates ended with no result, as when memory runs out")

func converse(ctx context.Context, todo task, cluster Cluster, input io.Writer, output io.Reader) (message, error) {
	encoder, decoder := gob.NewEncoder(input), gob.NewDecoder(output)
	// A write fails only if the worker has ended, and the next read tells why.
	_ = encoder.Encode(todo)
	for {
		var next message
		if decoder.Decode(&next) != nil {
			return message{}, errNoResult
		}
		if next.Lookup == nil {
			return next, nil
		}
		found, err := cluster.Lookup(ctx, *next.Lookup)
		if err != nil {
			return message{}, err
		}
		_ = encoder.Encode(answer{found})
	}
}

func ownProgram() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil // It stays this version when the file is replaced.
	}
	return os.Executable()
}
