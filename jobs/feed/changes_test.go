package feed

import "testing"

func TestWhenACursorReachesASnapshot(t *testing.T) {
	since := &Cursor{Database: "1/5", XID: 1 << 32}
	for name, c := range map[string]struct {
		now           Cursor
		byXID, byTime bool
	}{
		"nothing has happened":   {Cursor{Database: "1/5", XID: 1 << 32, newestXID: 1 << 32}, true, true},
		"a billion transactions": {Cursor{Database: "1/5", XID: 1<<32 + 1e9, newestXID: 1<<32 + 1e9}, true, true},
		"too old for age()":      {Cursor{Database: "1/5", XID: 1<<32 + 5, newestXID: 1<<32 + 1<<31 - 1}, false, true},
		"the source went back":   {Cursor{Database: "1/5", XID: 1<<32 - 1, newestXID: 1<<32 + 5}, false, true},
		"another database":       {Cursor{Database: "1/6", XID: 1 << 32, newestXID: 1 << 32}, false, false},
	} {
		for byXID, want := range map[bool]bool{true: c.byXID, false: c.byTime} {
			if got := (&Changes{Since: since, ByXID: byXID}).reach(c.now); got != want {
				t.Errorf("%s, with ByXID = %t: got %t", name, byXID, got)
			}
		}
	}
}
