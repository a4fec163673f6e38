package table

import (
	"strconv"
	"strings"
)

const maxIdentifierBytes = 63

// UniqueNames renames the second column called id to id_2, and so on,
// since readers of JSON and Parquet keep only one value for a name.
func UniqueNames(columns []Typed) []string {
	taken := make(map[string]bool, len(columns))
	for _, c := range columns {
		taken[c.Name] = true
	}
	names := make([]string, len(columns))
	seen := make(map[string]int, len(columns))
	for i, c := range columns {
		name := c.Name
		for seen[c.Name] > 0 && taken[name] {
			suffix := "_" + strconv.Itoa(seen[c.Name]+1)
			stem := c.Name[:min(len(c.Name), maxIdentifierBytes-len(suffix))]
			if name = strings.ToValidUTF8(stem, "") + suffix; taken[name] {
				seen[c.Name]++
			}
		}
		seen[c.Name]++
		names[i], taken[name] = name, true
	}
	return names
}
