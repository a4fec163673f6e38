package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
)

const docsDir = "../../docs"

// page is the text of performance.md. It has a block for the machine, and one for each section.
type page string

// publish replaces one section's results and chart.
func publish(machine, name string, results *report) {
	file := filepath.Join(docsDir, "performance.md")
	p := page(must(os.ReadFile(file)))

	// The page names one machine, so it keeps no figures from another.
	if !strings.Contains(string(p), "\n"+machine) {
		p = p.with("machine", machine+"\n")
		for _, s := range sections {
			p = p.with(s.name, "")
		}
	}

	text := results.verdicts()
	if len(results.chart) > 0 {
		chart := "performance-" + name + ".svg"
		check(os.WriteFile(filepath.Join(docsDir, chart), []byte(drawChart(results.chart)), 0o644))
		text = fmt.Sprintf("![Seconds for each export, beside its peers](%s)\n\n%s", chart, text)
	}
	check(os.WriteFile(file, []byte(p.with(name, text)), 0o644))
}

func (p page) with(block, text string) page {
	start, end := "<!-- "+block+" -->\n", "<!-- /"+block+" -->"
	before, rest, _ := strings.Cut(string(p), start)
	_, after, found := strings.Cut(rest, end)
	if !found {
		log.Panicf("performance.md has no block for %s", block)
	}
	return page(before + start + text + end + after)
}
