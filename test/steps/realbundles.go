package steps

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/cucumber/godog"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/test/fixture"
)

func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^these real operators are Available at each version in turn:$`, w.walkVersions)
	})
	trait(`(\d+) CRDs of (\d+) kB`, func(args ...string) fixture.Modifier {
		count, _ := strconv.Atoi(args[0]) // The pattern allows only digits.
		size, _ := strconv.Atoi(args[1])
		return fixture.WithLargeCRDs(count, size*1000)
	})
}

// walkVersions moves all operators at once, each in a namespace that Revisor creates.
func (w *world) walkVersions(table *godog.Table) error {
	for round := 0; ; round++ {
		moved := map[string]string{}
		for _, row := range records(table) {
			if versions := strings.Fields(row["versions"]); round < len(versions) {
				moved[row["package"]] = versions[round]
				if err := w.moveTo(row["package"], versions[round], row["config"], round == 0); err != nil {
					return err
				}
			}
		}
		if len(moved) == 0 {
			return nil
		}
		for name, version := range moved {
			if err := w.isAvailableAt(name, version); err != nil {
				return err
			}
		}
	}
}

func (w *world) moveTo(name, version, config string, first bool) error {
	if err := w.pushRealBundles(strconv.Quote(name + ":" + version)); err != nil {
		return err
	}
	if !first {
		return w.upgrade(name, version)
	}
	spec := fmt.Sprintf("namespace: %s\ninstall: {createNamespace: true}\n", name)
	if config != "" {
		spec += fmt.Sprintf("config: {configType: Inline, inline: {%s}}", config)
	}
	return w.install(name+":"+version, name, spec)
}

func (w *world) isAvailableAt(name, version string) error {
	if err := w.runsVersion(name, version); err != nil {
		return err
	}
	return w.awaitExtension(name, func(e *revisorv1.ClusterExtension) error {
		return hasCondition(e, e.Status.Conditions, revisorv1.TypeAvailable, "True", "", "")
	})
}
