package main

import (
	"fmt"
	"math"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// report gathers one section's results as Markdown.
type report struct {
	targets, tables strings.Builder
	chart           []chartGroup
}

func (r *report) atMost(what string, got, limit float64, unit string) {
	r.addTarget(what, got, "at most", limit, unit, got <= limit)
}

func (r *report) atLeast(what string, got, limit float64, unit string) {
	r.addTarget(what, got, "at least", limit, unit, got >= limit)
}

func (r *report) addTarget(what string, got float64, relation string, limit float64, unit string, met bool) {
	verdict, decimals := "", 2
	if !met {
		verdict = ", **missed**"
	}
	if limit >= 50 {
		decimals = 0
	}
	fmt.Fprintf(&r.targets, "| %s | %.*f%s | %s %.4g%s%s |\n", cell(what), decimals, got, unit, relation, math.Round(limit*100)/100, unit, verdict)
}

func (r *report) addTable(title string, contenders []*contender) {
	figure := func(format string, v float64) string {
		if v == 0 {
			return ""
		}
		return fmt.Sprintf(format, v)
	}
	fmt.Fprintf(&r.tables, "\n| %s | Seconds | Server CPU, s | Client CPU, s | Peak memory, MB | File, MB |\n| --- | ---: | ---: | ---: | ---: | ---: |\n", title)
	for _, c := range contenders {
		fmt.Fprintf(&r.tables, "| %s | %.2f | %.2f | %s | %s | %s |\n", cell(c.name), c.seconds, c.serverCPU,
			figure("%.2f", c.clientCPU), figure("%.0f", c.peakMB), figure("%.1f", c.fileMB))
		if c.twin != nil {
			r.atMost(c.name+": time, against the other binary", c.seconds/c.twin.seconds, 1, "×")
		}
	}
}

func (r *report) addChart(title string, bars ...*contender) {
	r.chart = append(r.chart, chartGroup{title, bars})
}

func (r *report) verdicts() string {
	return "| | Measured | Target |\n| --- | ---: | --- |\n" + r.targets.String()
}

func (r *report) markdown() string { return r.verdicts() + r.tables.String() }

func cell(text string) string { return strings.ReplaceAll(text, "|", `\|`) }

func thousands(n int) string { return message.NewPrinter(language.English).Sprint(n) }
