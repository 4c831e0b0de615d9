package cli

import (
	"bufio"
	"bytes"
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

// print writes a report, with its secrets masked.
func (f dataFormat) print(out io.Writer, value any) error {
	data, content, err := asData(value)
	if err != nil {
		return err
	}
	if secret.In(content) { // Otherwise the fields keep their order.
		if data, err = json.Marshal(secret.Masked(content)); err != nil {
			return err
		}
	}
	return f.write(out, data)
}

// printToApply writes manifests that are made of what the caller gave, and of nothing from a cluster.
// They stay whole: a mask that is applied would replace the secret.
func (f dataFormat) printToApply(cmd *cobra.Command, value any) error {
	data, content, err := asData(value)
	if err != nil {
		return err
	}
	if secret.In(content) {
		warnOfSecrets(cmd, "the manifest")
	}
	return f.write(cmd.OutOrStdout(), data)
}

func warnOfSecrets(cmd *cobra.Command, where string) {
	printWarnings(cmd, []string{"the output is for applying, so it does not mask the secrets in " + where +
		"; keep it out of logs and Git"})
}

func asData(value any) (data []byte, content any, err error) {
	if data, err = json.Marshal(value); err == nil {
		err = kjson.Unmarshal(data, &content)
	}
	return data, content, err
}

// write takes JSON.
func (f dataFormat) write(out io.Writer, data []byte) error {
	if f == asYAML {
		var content any
		if err := kjson.Unmarshal(data, &content); err != nil {
			return err
		}
		return writeYAML(out, "", content)
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, data, "", "  "); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, "%s\n", terminal.CleanJSON(indented.Bytes()))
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

// itemList is what kubectl prints for several objects.
type itemList[T any] struct {
	metav1.TypeMeta `json:",inline"`

	Items []T `json:"items"`
}

func listOf[T any](items []T) itemList[T] {
	return itemList[T]{metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, append([]T{}, items...)}
}

// table lines up columns, and keeps their widths from one Flush to the next. Flush reports any error.
type table struct {
	writer interface {
		io.Writer
		Flush() error
	}
	err error
}

func newTable(out io.Writer) *table { return &table{writer: printers.GetNewTabWriter(out)} }

func (t *table) add(cells ...string) {
	for i, cell := range cells {
		cells[i] = cmp.Or(terminal.Line(cell), "-")
	}
	_, err := fmt.Fprintln(t.writer, strings.Join(cells, "\t"))
	t.err = cmp.Or(t.err, err)
}

func (t *table) Flush() error { return cmp.Or(t.err, t.writer.Flush()) }

func printTable(out io.Writer, rows [][]string) error {
	table := newTable(out)
	for _, row := range rows {
		table.add(row...)
	}
	return table.Flush()
}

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
