package steps

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/cucumber/godog"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/test/cluster"
	"github.com/revisor-k8s/revisor/test/process"
)

// Settings are words: NAME=value goes into the environment, and --flag=value onto the command line. Each start has
// only its own settings.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		const settings = `(?: with ` + quotedList + `)?$`
		sc.Step(`^the controller (?:is running|starts)`+settings, func(list string) error { return w.startController(words(list)...) })
		sc.Step(`^the controller restarts`+settings, func(list string) error {
			w.controller.Stop()
			return w.startController(words(list)...)
		})
		sc.Step(`^the controller refuses to start`+settings, func(list string) error { return w.controllerRefuses(words(list)...) })
		sc.Step(`^the controller stops$`, func() { w.controller.Stop() })
		sc.Step(`^the controller is killed$`, func() { w.controller.Kill() })
		sc.Step(`^the controller is idle$`, w.awaitIdle)
		sc.Step(`^the controller's log contains `+quotedList+`$`, func(parts string) error {
			return w.eventually(func() error { return containsAll("the log", w.controllerLogs(), parts) })
		})
		sc.Step(`^the controller's log lacks `+quotedList+`$`, func(parts string) error {
			return containsNone("the log", w.controllerLogs(), parts)
		})
	})
}

// lazyCollector trades memory for CPU time.
const lazyCollector = "GOGC=400"

func words(list string) []string { return strings.Fields(strings.Join(unquote(list), " ")) }

// controller is a process of `revisor controller`.
type controller struct {
	*process.Process
	metricsURL string
	probesURL  string
	// stopped is true once a step has ended it, or has seen it end.
	stopped bool
}

// Stop asks the process to end, and marks that end as expected.
func (c *controller) Stop() {
	c.stopped = true
	c.Process.Stop()
}

// Kill ends the process at once, and marks that end as expected.
func (c *controller) Kill() {
	c.stopped = true
	c.Process.Kill()
}

// startController starts the suite's binary and waits until it is ready.
func (w *world) startController(settings ...string) error {
	if err := w.launchController(filepath.Join(w.suite.bin, "revisor"), settings...); err != nil {
		return err
	}
	return w.awaitReady(w.controller)
}

// launchController makes a new process w.controller.
func (w *world) launchController(binary string, settings ...string) error {
	metrics, err := process.FreeAddress()
	if err != nil {
		return err
	}
	probes, err := process.FreeAddress()
	if err != nil {
		return err
	}
	home, err := os.MkdirTemp(w.dir, "controller-")
	if err != nil {
		return err
	}
	cmd := exec.Command(binary, "controller", "--kubeconfig="+w.site.kubeconfig(cluster.Controller),
		"--metrics-bind-address="+metrics, "--metrics-secure=false",
		"--health-probe-bind-address="+probes)
	if revisorv1.BesideOLMv1() {
		cmd.Args = append(cmd.Args, "--api-group="+revisorv1.GroupVersion.Group)
	}
	if w.applier != "" {
		cmd.Args = append(cmd.Args, "--applier="+w.applier)
	}
	cmd.Dir, cmd.Env = home, append(process.Environment(), lazyCollector)
	if w.site.local != nil { // The user's kubeconfig may need the real home folder, and the real roots.
		// One certificate stands for the system's roots, which each start would otherwise parse and publish.
		cmd.Env = append(cmd.Env, "HOME="+home, "SSL_CERT_FILE="+w.site.local.CAFile(), "SSL_CERT_DIR="+home)
		// The local API server refuses streaming lists, so asking for one only adds a request to each watch.
		cmd.Env = append(cmd.Env, "KUBE_FEATURE_WatchListClient=false")
	}
	for _, setting := range settings {
		if strings.HasPrefix(setting, "-") {
			cmd.Args = append(cmd.Args, setting)
		} else {
			cmd.Env = append(cmd.Env, setting)
		}
	}
	started, err := process.Start(cmd, filepath.Join(home, "log"))
	if err != nil {
		return err
	}
	w.controller = &controller{Process: started, metricsURL: "http://" + metrics + "/metrics", probesURL: "http://" + probes}
	w.controllers = append(w.controllers, w.controller)
	w.cleanUp(func() error {
		started.Kill()
		// The controller survives both of these, and a scenario might too.
		return containsNone("the controller's log", started.Log(), `"WARNING: DATA RACE" or "Observed a panic"`)
	})
	return nil
}

func (w *world) awaitReady(c *controller) error {
	ctx, cancel := context.WithTimeout(w.ctx, w.suite.patience)
	defer cancel()
	return c.Await(ctx, func() error {
		_, err := httpGet(ctx, c.probesURL+"/readyz")
		return err
	})
}

func (w *world) controllerRefuses(settings ...string) error {
	if err := w.launchController(filepath.Join(w.suite.bin, "revisor"), settings...); err != nil {
		return err
	}
	if err := w.awaitExit(); err != nil {
		return err
	}
	return w.result.failedWith("")
}

// awaitExit leaves the controller's exit code and log in w.result.
func (w *world) awaitExit() error {
	select {
	case <-w.controller.Done():
		w.controller.stopped = true
		w.result = result{line: "revisor controller", code: w.controller.ExitCode(), output: w.controller.Log()}
		return nil
	case <-time.After(w.suite.patience):
		return errors.New("the controller keeps running")
	}
}

func (w *world) controllerLogs() string {
	var logs strings.Builder
	for _, c := range w.controllers {
		logs.WriteString(c.Log())
	}
	return logs.String()
}

// metrics returns each metric by its name and labels, and their sum by the name alone. Naming the
// families that are wanted makes for a far cheaper page.
func (c *controller) metrics(ctx context.Context, families ...string) (map[string]float64, error) {
	page, err := httpGet(ctx, c.metricsURL+"?"+url.Values{"name[]": families}.Encode())
	if err != nil {
		return nil, err
	}
	sums := map[string]float64{}
	for line := range strings.Lines(page) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] != "#" {
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			if err != nil {
				return nil, fmt.Errorf("metric %q: %w", line, err)
			}
			sums[fields[0]] += value
			if name, _, labelled := strings.Cut(fields[0], "{"); labelled {
				sums[name] += value
			}
		}
	}
	return sums, nil
}

func httpGet(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Accept-Encoding", "identity")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}
