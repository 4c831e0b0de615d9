package terminal

import (
	"fmt"
	"io"
	"os"
	"strconv"

	"golang.org/x/term"
)

// Style is an SGR code.
type Style string

// The styles in use.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
)

// Screen writes lines, cleaned, and in colour if it is a terminal.
type Screen struct {
	out    io.Writer
	fd     int
	live   bool
	colour bool
	drawn  int
}

// NewScreen wraps out. Colour is off if NO_COLOR is set to anything, or TERM is dumb.
func NewScreen(out io.Writer) *Screen {
	screen := &Screen{out: out}
	if file, ok := out.(*os.File); ok {
		screen.fd = int(file.Fd())
		screen.live = term.IsTerminal(screen.fd) && os.Getenv("TERM") != "dumb"
	}
	screen.colour = screen.live && os.Getenv("NO_COLOR") == ""
	return screen
}

// Live reports whether the screen can be redrawn.
func (s *Screen) Live() bool { return s.live }

// Width returns the columns of the terminal, or else those that COLUMNS names, or else 0.
func (s *Screen) Width() (width int) {
	width, _, _ = term.GetSize(s.fd)
	if s.live && width > 0 {
		return width
	}
	width, _ = strconv.Atoi(os.Getenv("COLUMNS"))
	return max(width, 0)
}

// Printf writes one line, below what Redraw drew last.
func (s *Screen) Printf(style Style, format string, args ...any) {
	s.drawn = 0
	s.write(style, Line(fmt.Sprintf(format, args...)))
}

// Heading writes a bold line after an empty one.
func (s *Screen) Heading(text string) {
	s.Printf(Plain, "")
	s.Printf(Bold, "%s", text)
}

func (s *Screen) write(style Style, text string) {
	if s.colour && style != Plain {
		text = "\x1b[" + string(style) + "m" + text + "\x1b[0m"
	}
	_, _ = fmt.Fprintln(s.out, text) // nothing useful can be said to a closed output
}

// Row is a line of a display.
type Row struct {
	Style Style
	Text  string
}

// Redraw replaces the rows that it drew last. The screen must be Live.
func (s *Screen) Redraw(rows []Row) {
	if s.drawn > 0 {
		_, _ = fmt.Fprintf(s.out, "\x1b[%dA\x1b[J", s.drawn)
	}
	// A row that wraps or scrolls away could not be taken back.
	width, height, _ := term.GetSize(s.fd)
	if height > 1 && len(rows) >= height {
		rows = rows[:height-1]
	}
	for _, row := range rows {
		s.write(row.Style, Truncate(Line(row.Text), width-1))
	}
	s.drawn = len(rows)
}
