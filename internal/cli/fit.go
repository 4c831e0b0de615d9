package cli

import (
	"cmp"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/revisor-k8s/revisor/internal/terminal"
)

const (
	// columnGap and narrowestColumn are those of kubectl's tables.
	columnGap       = 3
	narrowestColumn = 6
	// maxNoteLines keeps one extension from filling the screen.
	maxNoteLines = 3
)

// A fittedTable keeps within a terminal's width. Its last column is a note, which goes below its row if it must.
type fittedTable struct {
	screen *terminal.Screen
	width  int
	// spare lists the columns that a narrow terminal does without, the first to go first.
	spare []int
	// widths are those of the other columns, and only grow. Zero is for one that is left out.
	widths []int
}

// newFittedTable is newTable for rows that end with a note. Where no width is known, as in a pipe, nothing is moved.
func newFittedTable(out io.Writer, spare ...int) func(rows [][]string) error {
	screen := terminal.NewScreen(out)
	if screen.Width() == 0 {
		return newTable(out)
	}
	table := &fittedTable{screen: screen, width: screen.Width(), spare: spare}
	return func(rows [][]string) error {
		for _, line := range table.lines(rows) {
			screen.Printf(terminal.Plain, "%s", line)
		}
		return nil
	}
}

func (t *fittedTable) lines(rows [][]string) (lines []string) {
	for _, cells := range rows {
		for i, cell := range cells {
			cells[i] = cmp.Or(terminal.Line(cell), "-")
		}
	}
	t.measure(rows)
	for _, cells := range rows {
		var line strings.Builder
		for i, width := range t.widths {
			if width > 0 {
				line.WriteString(cells[i] + strings.Repeat(" ", width-utf8.RuneCountInString(cells[i])))
			}
		}
		note := cells[len(cells)-1]
		if utf8.RuneCountInString(line.String()+note) <= t.width {
			lines = append(lines, line.String()+note)
			continue
		}
		lines = append(lines, terminal.Truncate(strings.TrimSpace(line.String()), t.width))
		if note != "-" && note != "NOTE" {
			lines = append(lines, wrap(note, "    ", t.width)...)
		}
	}
	return lines
}

// measure leaves columns out only for the first rows, so that later ones stay under their headings.
func (t *fittedTable) measure(rows [][]string) {
	first := t.widths == nil
	for _, cells := range rows {
		if t.widths == nil {
			t.widths = slices.Repeat([]int{narrowestColumn}, len(cells)-1)
		}
		for i, width := range t.widths {
			if width > 0 {
				t.widths[i] = max(width, utf8.RuneCountInString(cells[i])+columnGap)
			}
		}
	}
	for _, column := range t.spare {
		total := 0
		for _, width := range t.widths {
			total += width
		}
		if first && total-columnGap > t.width {
			t.widths[column] = 0
		}
	}
}

// wrap breaks text at spaces. What is too long even so loses its middle, since the cause comes last.
func wrap(text, indent string, width int) (lines []string) {
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && utf8.RuneCountInString(lines[last]+" "+word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, terminal.Truncate(indent+word, width))
		}
	}
	if len(lines) > maxNoteLines {
		lines = slices.Delete(lines, 1, len(lines)-maxNoteLines+1)
		lines[0] = terminal.Truncate(lines[0]+" …", width)
	}
	return lines
}
