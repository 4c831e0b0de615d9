package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v2"
	"golang.org/x/term"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/duration"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/revisor-k8s/revisor/internal/secret"
	"github.com/revisor-k8s/revisor/internal/terminal"
)

// dataFormat is the value of -o. The empty one is text for a person.
type dataFormat string

const (
	asJSON dataFormat = "json"
	asYAML dataFormat = "yaml"
	asWide dataFormat = "wide"
	asName dataFormat = "name"
)

func addDataFormat(cmd *cobra.Command, more ...dataFormat) *dataFormat {
	format := new(dataFormat)
	addChoice(cmd, format, "output", "o", "output format", append([]dataFormat{asJSON, asYAML}, more...)...)
	return format
}

func (f dataFormat) structured() bool { return f == asJSON || f == asYAML }

// show prints a report in this format, or else has text write it for a person.
func (f dataFormat) show(cmd *cobra.Command, report any, text func(*terminal.Screen)) error {
	if f.structured() {
		return f.print(cmd.OutOrStdout(), report)
	}
	text(terminal.NewScreen(cmd.OutOrStdout()))
	return nil
}

// print writes a report, with its secrets masked.
func (f dataFormat) print(out io.Writer, value any) error {
	content, err := asData(value)
	if err != nil {
		return err
	}
	if secret.In(content) { // Otherwise the fields keep their order.
		value = secret.Masked(content)
	}
	return f.write(out, value)
}

// printToApply writes manifests that are made of what the caller gave, and of nothing from a cluster.
// They stay whole: a mask that is applied would replace the secret.
func (f dataFormat) printToApply(cmd *cobra.Command, value any) error {
	if content, _ := asData(value); secret.In(content) { // Writing reports what cannot be encoded.
		warnOfSecrets(cmd, "the manifest")
	}
	return f.write(cmd.OutOrStdout(), value)
}

func warnOfSecrets(cmd *cobra.Command, where string) {
	printWarnings(cmd, []string{"the output is for applying, so it does not mask the secrets in " + where +
		"; keep it out of logs and Git"})
}

// asData returns the maps, lists and scalars of a value's JSON.
func asData(value any) (content any, _ error) {
	data, err := json.Marshal(value)
	if err == nil {
		err = kjson.Unmarshal(data, &content)
	}
	return content, err
}

func (f dataFormat) write(out io.Writer, value any) error {
	if f == asYAML {
		content, err := asData(value)
		if err != nil {
			return err
		}
		return writeYAML(out, "", content)
	}
	document, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(out, "%s\n", terminal.CleanJSON(document))
	}
	return err
}

// writeYAML uses kubectl's encoder, without its detour through JSON.
func writeYAML(out io.Writer, separator string, content any) error {
	document, err := yaml.Marshal(content)
	if err == nil {
		document, err = terminal.CleanYAML(document)
	}
	if err == nil {
		_, err = fmt.Fprintf(out, "%s%s", separator, document)
	}
	return err
}

// printObjects is printToApply for a bundle's objects, or Revisor's own.
func printObjects(cmd *cobra.Command, objects []*unstructured.Unstructured, format dataFormat) error {
	var holders []string
	for _, object := range objects {
		if secret.In(object.Object) {
			holders = append(holders, object.GetKind()+" "+object.GetName())
		}
	}
	if len(holders) > 0 {
		warnOfSecrets(cmd, strings.Join(holders, ", "))
	}
	return printManifests(cmd.OutOrStdout(), objects, format)
}

func printManifests(out io.Writer, objects []*unstructured.Unstructured, format dataFormat) error {
	if format == asJSON {
		return format.write(out, listOf(objects))
	}
	for _, object := range objects {
		if err := writeYAML(out, "---\n", object.Object); err != nil {
			return fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

// itemList is what kubectl prints for several objects.
type itemList[T any] struct {
	metav1.TypeMeta `json:",inline"`

	Items []T `json:"items"`
}

func listOf[T any](items []T) itemList[T] {
	return itemList[T]{metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, append([]T{}, items...)}
}

// newTable returns a function that prints rows in columns, which keep their widths from one call to the next.
func newTable(out io.Writer) func(rows [][]string) error {
	writer := printers.GetNewTabWriter(out)
	return func(rows [][]string) error {
		for _, cells := range rows {
			for i, cell := range cells {
				cells[i] = cmp.Or(terminal.Line(cell), "-")
			}
			if _, err := fmt.Fprintln(writer, strings.Join(cells, "\t")); err != nil {
				return err
			}
		}
		return writer.Flush()
	}
}

func printTable(out io.Writer, rows [][]string) error { return newTable(out)(rows) }

func printRows(screen *terminal.Screen, rows []terminal.Row) {
	for _, row := range rows {
		screen.Printf(row.Style, "%s", row.Text)
	}
}

// paragraph makes rows of a message, whose later lines line up under its first.
func paragraph(style terminal.Style, prefix, message string) []terminal.Row {
	var rows []terminal.Row
	for line := range strings.SplitSeq(secret.Redact(message), "\n") {
		rows = append(rows, terminal.Row{Style: style, Text: prefix + line})
		prefix = strings.Map(func(r rune) rune {
			if r == '│' {
				return r
			}
			return ' '
		}, prefix)
	}
	return rows
}

func say(cmd *cobra.Command, format string, args ...any) {
	terminal.NewScreen(cmd.OutOrStdout()).Printf(terminal.Plain, format, args...)
}

func printWarnings(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		cmd.PrintErrln("warning:", terminal.Line(warning))
	}
}

func ageOf(since metav1.Time) string { return duration.HumanDuration(time.Since(since.Time)) }

// confirm asks a person at a terminal. A script has said what it wants already.
func confirm(cmd *cobra.Command, question string) error {
	if in, ok := cmd.InOrStdin().(*os.File); !ok || !term.IsTerminal(int(in.Fd())) {
		return nil
	}
	cmd.PrintErrf("%s [y/N] ", terminal.Line(question))
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		if word == "y" || word == "yes" {
			return nil
		}
	case <-cmd.Context().Done():
	}
	return errors.New("cancelled; nothing was changed")
}
