// Package terminal is how commands print: users' text stays text, and progress shows only on a terminal.
package terminal

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"

	"golang.org/x/term"
)

func Is(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// Printable spells out what a terminal would obey, except line feeds and tabs.
// The spelling is JSON's, so valid JSON keeps its meaning.
func Printable(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

var lineBreaks = strings.NewReplacer("\n", `\n`, "\t", `\t`)

// OneLine is Printable for a place where text must not start a line or a column.
func OneLine(text string) string { return lineBreaks.Replace(Printable(text)) }

func CopyPrintable(w io.Writer, r io.Reader) error {
	lines := bufio.NewReader(r)
	for {
		line, readErr := lines.ReadString('\n')
		if _, err := io.WriteString(w, Printable(strings.Replace(line, "\r\n", "\n", 1))); err != nil {
			return err
		}
		if readErr == io.EOF {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}

// Remark tells the user something, apart from a command's output.
func Remark(format string, args ...any) {
	fmt.Fprintln(os.Stderr, Printable(fmt.Sprintf(format, args...)))
}

func PrintTable(rows [][]string) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = OneLine(cell)
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) // Flush reports it
	}
	return table.Flush()
}

func PrintJSON(value any) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := fmt.Print(Printable(text.String()))
	return err
}
