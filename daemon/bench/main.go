// Command bench measures the built binary beside its peers, in one run on one
// private server, and holds each ratio against its target. It reads /proc, so
// it needs Linux.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
)

// A section is one table of docs/performance.md.
type section struct {
	name  string
	races []race
}

type race = func(*rig, *report)

var sections = []section{
	{"csv", []race{benchCSV}},
	{"shapes", []race{benchShapes}},
	{"relations", []race{benchRelations, benchQuery}},
	{"typed", []race{benchTyped}},
	{"presentation", []race{benchPresentation}},
	{"parts", []race{benchParts}},
	{"memory", []race{benchLargeCell, benchMixed}},
	{"queue", []race{benchLatency, benchClaim, benchRecovery}},
	{"pages", []race{benchPages, benchConsole, benchDownloads}},
	{"feeds", []race{benchFeed, benchChanges, benchComparing}},
	{"delivery", []race{benchDestination, benchCustomers, benchAttachments}},
	{"pace", []race{benchPace}},
	{"scale", []race{benchScale}},
}

func main() {
	log.SetFlags(log.Ltime)
	var names []string
	for _, s := range sections {
		names = append(names, s.name)
	}
	var (
		rows  = flag.Int("rows", 2_000_000, "orders in the sample table")
		runs  = flag.Int("runs", 5, "runs of each contender")
		only  = flag.String("only", strings.Join(names, ","), "the sections to run")
		quick = flag.Bool("quick", false, "short for -runs 3 -only csv,shapes,typed")
		write = flag.Bool("write", false, "put each section's results and chart in docs/ as it ends")
		other = flag.String("other", "", "another pgexport `binary`, whose exports take turns with this build's; implies -only csv,shapes")
		peer  = flag.String("peer", "", "be this peer, with a URL, a table and a file as arguments")
	)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if *peer != "" {
		runPeer(ctx, *peer, flag.Arg(0), flag.Arg(1), flag.Arg(2))
		return
	}

	if *quick {
		*runs, *only = 3, "csv,shapes,typed"
	}
	if *other != "" {
		*only = "csv,shapes"
	}
	chosen := strings.Split(*only, ",")
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			log.Panicf("-only: no section %q; there are %s", name, strings.Join(names, ", "))
		}
	}
	r := newRig(ctx, *rows, *runs)
	defer r.close()
	if *other != "" {
		r.addOther(*other)
	}
	machine := r.describe()
	fmt.Println(machine)
	for _, s := range sections {
		if !slices.Contains(chosen, s.name) {
			continue
		}
		log.Println("section", s.name)
		out := &report{}
		for _, run := range s.races {
			run(r, out)
		}
		fmt.Printf("\n%s\n", out.markdown())
		if *write {
			publish(machine, s.name, out)
		}
	}
}

// A failed step leaves nothing worth measuring. The panic runs the deferred clean-ups.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
