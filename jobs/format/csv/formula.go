package csv

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A spreadsheet could run a cell that starts with one of formulaControls, or whose
// first character after any formulaPadding is one of formulaSigns.
const (
	formulaControls = "\t\r\n"
	formulaPadding  = " \t"
	formulaSigns    = "=+-@＝＋－＠"
)

func isFormula(text []byte) bool {
	return startsWithAny(text, formulaControls) || startsWithAny(bytes.TrimLeft(text, formulaPadding), formulaSigns)
}

func startsWithAny(text []byte, characters string) bool {
	first, _ := utf8.DecodeRune(text)
	return strings.ContainsRune(characters, first)
}

// escapeFormulaSQL puts an apostrophe before such text. It runs for every cell on the busiest core,
// so it settles nearly all of them by the first character. A regular expression costs ten times as much.
func escapeFormulaSQL(ref string) string {
	// Every letter lies between the last ASCII sign and the first full-width one.
	// An oid is unsigned, so one comparison checks both ends.
	letter := fmt.Sprintf("(pg_catalog.ascii(%s) OPERATOR(pg_catalog.-) %d)::pg_catalog.oid OPERATOR(pg_catalog.<) '%d'",
		ref, 'A', '＋'-'A')
	trimmed := fmt.Sprintf("pg_catalog.ltrim(%s, '%s')", ref, formulaPadding)
	formula := fmt.Sprintf("%s AND (%s OR %s)",
		startsWithAnySQL(ref, " "+formulaControls+formulaSigns),
		startsWithAnySQL(ref, formulaControls),
		startsWithAnySQL(trimmed, formulaSigns))
	return fmt.Sprintf("CASE WHEN %[2]s THEN %[1]s WHEN %[3]s THEN pg_catalog.textcat('''', %[1]s) ELSE %[1]s END",
		ref, letter, formula)
}

func startsWithAnySQL(text, characters string) string {
	var codes []string
	for _, c := range characters {
		codes = append(codes, strconv.Itoa(int(c)))
	}
	return fmt.Sprintf("pg_catalog.ascii(%s) OPERATOR(pg_catalog.=) ANY ('{%s}')", text, strings.Join(codes, ","))
}
