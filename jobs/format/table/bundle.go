package table

import (
	"fmt"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// Bundle is the format of one file that holds several tables. Copy, Binary and its encoder's
// WriteRow are those of the current table.
type Bundle interface {
	Format

	// Next ends the current table and returns its warnings. It starts the next, if there is one.
	Next() (Warnings, error)
}

// Names gives out the names of a bundle's sheets or members, which must differ in more than case
// or the way that an accent is encoded.
type Names struct{ taken map[string]bool }

// Unique returns the first that is free of name(""), name(" (2)"), name(" (3)") and so on.
func (n *Names) Unique(name func(suffix string) string) string {
	if n.taken == nil {
		n.taken = map[string]bool{}
	}
	for i, suffix := 2, ""; ; i, suffix = i+1, fmt.Sprintf(" (%d)", i) {
		if folded := cases.Fold().String(norm.NFC.String(name(suffix))); !n.taken[folded] {
			n.taken[folded] = true
			return name(suffix)
		}
	}
}

// Held returns the most that an encoder would still write if it were closed now. One that holds
// more than a buffer says so, with a method Held.
func Held(e Encoder) int64 {
	if holder, ok := e.(interface{ Held() int64 }); ok {
		return holder.Held()
	}
	return 2 * BufferSize
}
