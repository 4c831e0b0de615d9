package steps

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/cucumber/godog"
)

// These steps run a page's blocks of shell, so that the manual's commands are the tested ones.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^I run the script under `+quoted+` in `+quoted+`$`, w.runDocumentedScript)
		sc.Step(`^I run every script in `+quoted+`$`, w.runTutorial)
	})
}

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

func (w *world) scriptsAfter(heading, page string) (scripts []string, _ error) {
	text, err := os.ReadFile(filepath.Join(w.suite.root, page))
	_, section, _ := strings.Cut(string(text), heading)
	for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
		scripts = append(scripts, block[1])
	}
	if err == nil && len(scripts) == 0 {
		err = fmt.Errorf("%s has no script after %q", page, heading)
	}
	return scripts, err
}

func (w *world) runDocumentedScript(heading, page string) error {
	scripts, err := w.scriptsAfter("# "+heading+"\n", page)
	if err != nil {
		return err
	}
	return w.run("set -e\n"+scripts[0], "")
}

// runTutorial runs all of a page in one shell in the checkout. If a command fails, the demo that the page began is ended.
func (w *world) runTutorial(page string) error {
	scripts, err := w.scriptsAfter("", page)
	if err != nil {
		return err
	}
	setUp := fmt.Sprintf("set -e; cd %q; unset KEEP BUNDLE MAKEFLAGS; trap 'kill $DEMO_PID 2> /dev/null || true' EXIT\n", w.suite.root)
	return w.run(setUp+strings.Join(scripts, ""), "")
}
