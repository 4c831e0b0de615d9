package steps

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/cucumber/godog"

	"github.com/revisor-k8s/revisor/test/cluster"
	"github.com/revisor-k8s/revisor/test/process"
)

// commandTimeout allows for a command that compiles Revisor.
const commandTimeout = 15 * time.Minute

// Commands go to bash, in ${DIR}, with revisor and kubectl on PATH and an administrator's KUBECONFIG.
// "The output" is standard output and standard error together.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^I run `+commandLine+`$`, func(line string) error { return w.run(line, "") })
		sc.Step(`^I run `+commandLine+` with:$`, func(line string, input *godog.DocString) error { return w.run(line, input.Content) })
		sc.Step(`^I try `+commandLine+`$`, func(line string) error { return w.try(line, "") })
		sc.Step(`^the file `+quoted+`:$`, w.writeFile)

		sc.Step(`^it exits with (\d+)$`, func(code int) error { return w.result.exitedWith(code) })
		sc.Step(`^it fails with `+quotedList+`$`, func(parts string) error { return w.result.failedWith(parts) })
		sc.Step(`^the output contains `+quotedList+`$`, func(parts string) error { return containsAll("the output", w.result.output, parts) })
		sc.Step(`^the output lacks `+quotedList+`$`, func(parts string) error { return containsNone("the output", w.result.output, parts) })
		sc.Step(`^the output has these lines:$`, func(lines *godog.DocString) error { return hasLines(w.result.output, lines.Content) })
		sc.Step(`^I note the output as (\w+)$`, func(name string) { w.vars[name] = strings.TrimSpace(w.result.output) })

		// These repeat the command until it succeeds with such output.
		sc.Step(`^`+commandLine+` shows `+quotedList+`$`, func(line, parts string) error {
			return w.pollCommand(line, func(output string) error { return containsAll("the output", output, parts) })
		})
		sc.Step(`^`+commandLine+` does not show `+quotedList+`$`, func(line, parts string) error {
			return w.pollCommand(line, func(output string) error { return containsNone("the output", output, parts) })
		})
		sc.Step(`^`+commandLine+` shows these lines:$`, func(line string, lines *godog.DocString) error {
			return w.pollCommand(line, func(output string) error { return hasLines(output, lines.Content) })
		})
		sc.Step(`^`+commandLine+` prints `+quoted+`$`, func(line, want string) error {
			return w.pollCommand(line, func(output string) error {
				if got := strings.TrimSpace(output); got != want {
					return fmt.Errorf("the output is %q, not %q", got, want)
				}
				return nil
			})
		})
	})
}

type result struct {
	line   string
	code   int
	output string
}

func (r result) exitedWith(code int) error {
	if r.code != code {
		return fmt.Errorf("`%s` exited with %d, not %d:\n%s", r.line, r.code, code, r.output)
	}
	return nil
}

func (r result) failedWith(parts string) error {
	if r.code == 0 {
		return fmt.Errorf("`%s` succeeded:\n%s", r.line, r.output)
	}
	return containsAll("the output", r.output, parts)
}

// run is try for a command that must succeed.
func (w *world) run(line, input string) error {
	if err := w.try(line, input); err != nil {
		return err
	}
	return w.result.exitedWith(0)
}

// try runs a shell command and keeps its outcome in w.result.
func (w *world) try(line, input string) error {
	ctx, cancel := context.WithTimeout(w.ctx, commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-o", "pipefail", "-c", commandInGroup(line))
	cmd.Dir, cmd.Stdin, cmd.WaitDelay = w.dir, strings.NewReader(input), time.Second
	cmd.Env = append(process.Environment(), lazyCollector,
		"PATH="+w.suite.bin+string(os.PathListSeparator)+os.Getenv("PATH"),
		"KUBECONFIG="+w.site.kubeconfig(cluster.Administrator),
		"KUBECACHEDIR="+filepath.Join(w.dir, ".kube"),
	)
	output, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		return err
	}
	w.result = result{line: line, code: cmd.ProcessState.ExitCode(), output: string(output)}
	return nil
}

// pollCommand is slower than eventually, since a process costs far more than a request.
func (w *world) pollCommand(line string, check func(output string) error) error {
	return w.poll(w.suite.patience, 250*time.Millisecond, time.Second, func() error {
		if err := w.run(line, ""); err != nil {
			return err
		}
		return check(w.result.output)
	})
}

func (w *world) writeFile(name string, content *godog.DocString) error {
	path := filepath.Join(w.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content.Content+"\n"), 0o600)
}

// hasLines looks for the wanted lines in their order. Runs of blanks count as one, and "..." stands for any text.
func hasLines(output, wanted string) error {
	squeeze := func(line string) string { return strings.Join(strings.Fields(line), " ") }
	remaining := strings.Split(output, "\n")
	for want := range strings.Lines(wanted) {
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(squeeze(want)), `\.\.\.`, ".*") + "$")
		for len(remaining) > 0 && !pattern.MatchString(squeeze(remaining[0])) {
			remaining = remaining[1:]
		}
		if len(remaining) == 0 {
			return fmt.Errorf("the output lacks the line %q in its place:\n%s", squeeze(want), output)
		}
		remaining = remaining[1:]
	}
	return nil
}
