package read

import (
	"testing"
	"time"
)

func TestRangesAreGivenUpOnlyIfStartingIsMostOfTheirTime(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		outcome
		want bool
	}{
		"an index scan":           {outcome{firstRowTime: ms, copyTime: 20 * ms}, false},
		"a join, and then a sort": {outcome{findTime: ms, firstRowTime: 28 * ms, copyTime: 42 * ms}, false},
		"a view computed whole":   {outcome{firstRowTime: 200 * ms, copyTime: 220 * ms}, true},
	} {
		var g gauge
		for range 100 {
			g.note(c.outcome)
		}
		if g.wasteful() != c.want {
			t.Errorf("%s is wasteful: %t", name, !c.want)
		}
	}
}
