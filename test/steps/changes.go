package steps

import (
	"fmt"
	"os/exec"
	"runtime"
	"strconv"
	"strings"

	"github.com/cucumber/godog"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
	"github.com/revisor-k8s/revisor/test/fixture"
)

// The traits here edit the package's own CRD, or its permissions.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^I run `+commandLine+` on a terminal$`, func(line string) error { return w.runOnTerminal(line) })
		sc.Step(`^I answer `+quoted+` to `+commandLine+`$`, func(answer, line string) error {
			if err := w.needTerminal(); err != nil {
				return err
			}
			return w.try(onTerminal(line), answer+"\n")
		})
		sc.Step(`^the output has control codes$`, func() error { return containsAll("the output", w.result.output, "'\x1b['") })
		sc.Step(`^the output has no control codes$`, func() error { return containsNone("the output", w.result.output, "'\x1b' or '\a'") })
		sc.Step(`^the output has no colour$`, func() error { return containsNone("the output", w.result.output, "'\x1b[0m'") })
		sc.Step(`^the output has at most (\d+) lines$`, func(most int) error {
			if lines := strings.Count(w.result.output, "\n"); lines > most {
				return fmt.Errorf("the output has %d lines:\n%s", lines, w.result.output)
			}
			return nil
		})
		sc.Step(`^(\d+) plain Widgets$`, func(count int) error {
			widgets := make([]string, count)
			for i := range widgets {
				widgets[i] = fmt.Sprintf("apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: plain-%d}\nspec: {size: 1}", i)
			}
			return w.apply(strings.Join(widgets, "\n---\n"))
		})
		sc.Step(`^the proxy changes (\d+) times under `+quoted+`$`, w.changeProxyRepeatedly)
	})

	trait(`the field "(\w+): ([^"]*)"`, func(args ...string) fixture.Modifier {
		return editFields(func(fields map[string]apiextensionsv1.JSONSchemaProps) {
			var schema apiextensionsv1.JSONSchemaProps
			if err := yaml.UnmarshalStrict([]byte(args[1]), &schema); err != nil {
				panic(err)
			}
			fields[args[0]] = schema
		})
	})
	trait(`no field `+quoted, func(args ...string) fixture.Modifier { return withoutField(args[0]) })
	trait(`(\d+) more fields`, func(args ...string) fixture.Modifier {
		count, _ := strconv.Atoi(args[0])
		return editFields(func(fields map[string]apiextensionsv1.JSONSchemaProps) {
			for i := range count {
				fields[fmt.Sprintf("field%03d", i)] = apiextensionsv1.JSONSchemaProps{Type: "string"}
			}
		})
	})
	trait(`a large schema`, func(...string) fixture.Modifier { return fixture.WithLargeSchema() })
	trait(`a description of its metadata`, func(...string) fixture.Modifier {
		return func(b *fixture.Bundle) {
			schemaOf(b).Properties["metadata"] = apiextensionsv1.JSONSchemaProps{Type: "object", Description: "Not allowed here."}
		}
	})
	trait(`v2 as the storage version( behind a webhook)?`, func(args ...string) fixture.Modifier { return withStorageAtV2(args[0] != "") })
	trait(`permission to (\w+) (\w+)`, func(args ...string) fixture.Modifier {
		return func(b *fixture.Bundle) {
			permissions := &b.CSV.Spec.InstallStrategy.StrategySpec.ClusterPermissions[0]
			permissions.Rules = append(permissions.Rules, rbacv1.PolicyRule{Verbs: args[:1], APIGroups: []string{""}, Resources: args[1:]})
		}
	})
}

func editFields(edit func(map[string]apiextensionsv1.JSONSchemaProps)) fixture.Modifier {
	return func(b *fixture.Bundle) { edit(schemaOf(b).Properties["spec"].Properties) }
}

func withStringField(name string) fixture.Modifier {
	return editFields(func(fields map[string]apiextensionsv1.JSONSchemaProps) {
		fields[name] = apiextensionsv1.JSONSchemaProps{Type: "string"}
	})
}

func withoutField(name string) fixture.Modifier {
	return editFields(func(fields map[string]apiextensionsv1.JSONSchemaProps) { delete(fields, name) })
}

func schemaOf(b *fixture.Bundle) *apiextensionsv1.JSONSchemaProps {
	return b.CRDs[0].Spec.Versions[0].Schema.OpenAPIV3Schema
}

// withStorageAtV2 adds the version v2. Its webhook names a Service that does not exist, so every conversion fails.
func withStorageAtV2(webhook bool) fixture.Modifier {
	return func(b *fixture.Bundle) {
		spec := &b.CRDs[0].Spec
		v2 := spec.Versions[0].DeepCopy()
		v2.Name, spec.Versions[0].Storage = "v2", false
		spec.Versions = append(spec.Versions, *v2)
		if webhook {
			spec.Conversion = &apiextensionsv1.CustomResourceConversion{
				Strategy: apiextensionsv1.WebhookConverter,
				Webhook: &apiextensionsv1.WebhookConversion{
					ConversionReviewVersions: []string{"v1"},
					ClientConfig: &apiextensionsv1.WebhookClientConfig{
						Service: &apiextensionsv1.ServiceReference{Namespace: operatorNamespace, Name: "converter"},
					},
				},
			}
		}
	}
}

func (w *world) needTerminal() error {
	if _, err := exec.LookPath("script"); err != nil || runtime.GOOS != "linux" {
		return w.skip("it needs util-linux's script")
	}
	return nil
}

func onTerminal(line string) string { return fmt.Sprintf("TERM=xterm script -qec %q /dev/null", line) }

func (w *world) runOnTerminal(line string) error {
	if err := w.needTerminal(); err != nil {
		return err
	}
	return w.run(onTerminal(line), "")
}

// changeProxyRepeatedly leaves HTTPS_PROXY at http://proxy-<count>.invalid:3128. The registry is on loopback, so nothing dials it.
func (w *world) changeProxyRepeatedly(count int, extension string) error {
	for i := 1; i <= count; i++ {
		before, err := w.revisions(extension)
		if err != nil {
			return err
		}
		w.controller.Stop()
		if err := w.startController(fmt.Sprintf("HTTPS_PROXY=http://proxy-%d.invalid:3128", i)); err != nil {
			return err
		}
		next := revision.Name(extension, before[len(before)-1].Spec.Revision+1)
		if err := w.awaitRevision(next, func(r *revisorv1.ClusterExtensionRevision) error {
			return hasCondition(r, r.Status.Conditions, revisorv1.TypeSucceeded, "True", "", "")
		}); err != nil {
			return err
		}
	}
	return nil
}
