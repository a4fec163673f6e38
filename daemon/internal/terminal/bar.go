package terminal

import (
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// Bar is a line on standard error that shows a step's progress, and goes when
// the step ends. Unless that is a terminal, it shows nothing.
type Bar struct {
	display *mpb.Progress
	line    *mpb.Bar
	reading atomic.Pointer[reading]
}

type reading struct {
	done, total int64 // a total of 0 is unknown
	caption     string
}

func StartBar(label string) *Bar {
	b := new(Bar)
	b.Show(0, 0, "")
	if !Is(os.Stderr) {
		return b
	}

	track := mpb.BarStyle().Build()
	b.display = mpb.New(mpb.WithOutput(os.Stderr), mpb.WithRefreshRate(100*time.Millisecond))
	b.line, _ = b.display.Add(0, // fails only after close
		mpb.BarFillerFunc(func(w io.Writer, stats decor.Statistics) error {
			now := b.reading.Load()
			if now.total == 0 {
				return nil
			}
			// The total may be an estimate, so only the end of the step fills the bar.
			stats.Current, stats.Total = now.done, max(now.total, now.done+now.done/50+1)
			return track.Fill(w, stats)
		}),
		mpb.BarWidth(30),
		mpb.PrependDecorators(decor.Spinner(nil), decor.Name(" "+OneLine(label))),
		mpb.AppendDecorators(
			decor.Any(func(decor.Statistics) string { return b.reading.Load().caption }),
			decor.Elapsed(decor.ET_STYLE_GO, decor.WC{W: 5})))
	return b
}

func (b *Bar) Show(done, total int64, caption string) {
	b.reading.Store(&reading{done, total, OneLine(caption)})
}

func (b *Bar) Close() {
	if b.display != nil {
		b.line.Abort(true)
		b.display.Wait()
	}
}

func CountRows(n int64) string {
	if n == 1 {
		return "1 row"
	}
	return fmt.Sprint(humanize.Comma(n), " rows")
}

func CountBytes(n int64) string { return humanize.Bytes(uint64(n)) }
