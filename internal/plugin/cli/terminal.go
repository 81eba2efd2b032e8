package cli

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/cli-runtime/pkg/printers"
)

// Colour is an ANSI attribute.
type Colour string

// The colours.
const (
	Plain  Colour = ""
	Faint  Colour = "2"
	Red    Colour = "1;31"
	Green  Colour = "32"
	Yellow Colour = "33"
)

// Cell is a piece of text in one colour.
type Cell struct {
	Text   string
	Colour Colour
}

// Cells returns plain cells.
func Cells(texts ...string) []Cell {
	cells := make([]Cell, len(texts))
	for i, text := range texts {
		cells[i].Text = text
	}
	return cells
}

// Terminal is the only way in which commands print. It escapes all text, whoever wrote it.
type Terminal struct {
	writer io.Writer
	colour bool
}

// NewTerminal wraps a stream. It uses colour only on a terminal, and never under NO_COLOR or TERM=dumb.
func NewTerminal(writer io.Writer) *Terminal {
	return &Terminal{writer: writer, colour: printers.IsTerminal(writer) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// Linef prints one line.
func (t *Terminal) Linef(format string, args ...any) {
	fmt.Fprintln(t.writer, Escape(fmt.Sprintf(format, args...)))
}

// Table prints rows in aligned columns.
func (t *Terminal) Table(rows [][]Cell) {
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(Escape(cell.Text)))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			text := Escape(cell.Text)
			padding := strings.Repeat(" ", widths[i]-utf8.RuneCountInString(text)+2)
			if t.colour && cell.Colour != Plain {
				text = "\x1b[" + string(cell.Colour) + "m" + text + "\x1b[0m"
			}
			line.WriteString(text + padding)
		}
		fmt.Fprintln(t.writer, strings.TrimRight(line.String(), " "))
	}
}

// Escape spells out, as Go would, all that could move a cursor, start a line or reorder text.
func Escape(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if unsafeRune(r) {
			escaped.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			escaped.WriteRune(r) // A byte that is not UTF-8 becomes U+FFFD.
		}
	}
	return escaped.String()
}

func unsafeRune(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) || r == 0xfffe || r == 0xffff
}

// Count returns a number with its noun, which is plural unless the number is 1.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}
