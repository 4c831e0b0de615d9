package chart

import (
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"syscall"
	"time"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/revisor-k8s/revisor/internal/secret"
)

const (
	maxLookups = 1000
	maxFault   = 4000
	watchEvery = 2 * time.Millisecond
)

// Every program that can render is a worker too, also a test's. So this is not left to main.
func init() {
	if len(os.Args) == 1 && os.Args[0] == workerName {
		serve()
	}
}

// A worker is the process in which templates run. Its standard error is discarded, since Helm logs values there.
type worker struct {
	input  *gob.Decoder
	output *gob.Encoder
	found  map[Lookup][]byte
	// trying is true during runs with made-up values. Their lookups are not passed on, and count as a change.
	trying bool
}

func serve() {
	w := &worker{input: gob.NewDecoder(os.Stdin), output: gob.NewEncoder(os.Stdout), found: map[Lookup][]byte{}}
	var todo task
	if w.input.Decode(&todo) != nil {
		syscall.Exit(1)
	}
	runtime.GOMAXPROCS(2) // The controller's own work goes on beside it.
	debug.SetMemoryLimit(int64(todo.Limits.Memory) * 3 / 4)
	go w.watch(todo.Limits)

	result, err := w.do(todo)
	if err != nil {
		result = message{Fault: w.redact(err.Error(), todo)}
	}
	w.finish(result)
}

func (w *worker) do(todo task) (result message, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("Helm cannot read the chart: %v", cause)
		}
	}()
	if todo.Probe != nil {
		return w.probe(todo)
	}
	templates, err := w.load(todo.Release)
	switch {
	case err != nil:
	case todo.Recorded != nil:
		result.Output, err = templates.recorded(todo.Recorded)
	default:
		result.Output, err = templates.output()
	}
	return result, err
}

// finish ends the process. It avoids os.Exit, which waits a second under the race detector.
func (w *worker) finish(result message) {
	_ = w.output.Encode(result) // If the parent has gone, there is nobody to tell.
	syscall.Exit(0)
}

// watch ends the worker at its limits. Memory counts as soon as it is asked for, before it is filled.
func (w *worker) watch(limit limits) {
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for range time.Tick(watchEvery) {
		metrics.Read(memory)
		if memory[0].Value.Uint64()-memory[1].Value.Uint64() > limit.Memory {
			w.finish(message{Overran: limit.memory()})
		}
		if cpuTime() > limit.CPU {
			w.finish(message{Overran: fmt.Sprintf("%v of CPU time", limit.CPU)})
		}
	}
}

// begin is a template function, by which the parent knows which file to blame for an overrun.
func (w *worker) begin(file string) (string, error) {
	return "", w.output.Encode(message{Begins: file})
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for wrong arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// lookup is the template function. It asks each question once. If the parent cannot answer, it ends the worker.
func (w *worker) lookup(apiVersion, kind, namespace, name string) (map[string]any, error) {
	question := Lookup{apiVersion, kind, namespace, name}
	found, asked := w.found[question]
	if !asked {
		if w.trying {
			return nil, errors.New("the chart makes another lookup")
		}
		if len(w.found) == maxLookups {
			return nil, fmt.Errorf("the chart makes more than %d lookups, which is the limit", maxLookups)
		}
		var reply answer
		if w.output.Encode(message{Lookup: &question}) != nil || w.input.Decode(&reply) != nil {
			syscall.Exit(1)
		}
		found, w.found[question] = reply.JSON, reply.JSON
	}
	object := map[string]any{}
	if len(found) == 0 {
		return object, nil
	}
	err := kjson.Unmarshal(found, &object)
	return object, err
}

// redact makes a fault fit to be shown. A template can quote whatever it was given.
func (w *worker) redact(fault string, todo task) string {
	secrets := todo.Release.Secrets
	collect := func(document []byte) {
		var content any
		if json.Unmarshal(document, &content) == nil {
			secrets = append(secrets, secret.Values(content)...)
		}
	}
	collect(todo.Release.Values)
	if todo.Probe != nil {
		collect(todo.Probe.Former.Values)
	}
	for _, found := range w.found {
		collect(found)
	}
	fault = secret.Redact(fault, secrets...)
	if len(fault) > maxFault { // The file comes first, and the cause last.
		fault = fault[:maxFault/2] + " … " + fault[len(fault)-maxFault/2:]
	}
	return strings.ToValidUTF8(fault, "")
}
