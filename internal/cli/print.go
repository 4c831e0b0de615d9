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
	"golang.org/x/term"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"

	"github.com/revisor-k8s/revisor/internal/cli/terminal"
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

func (f dataFormat) print(out io.Writer, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	data = []byte(terminal.CleanJSON(string(data)) + "\n")
	if f == asYAML {
		if data, err = yaml.JSONToYAML(data); err != nil {
			return err
		}
	}
	_, err = out.Write(data)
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
	for line := range strings.SplitSeq(message, "\n") {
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
