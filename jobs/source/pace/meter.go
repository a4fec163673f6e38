package pace

import (
	"math"
	"time"
)

const (
	// settle lets the rows that a pause has left in the sockets' buffers go by: they come faster than
	// the source can make them.
	settle      = 100 * time.Millisecond
	meterWindow = 200 * time.Millisecond

	// A slowed attempt delays others for as long as it measures, so it does that for one window. It
	// takes the best stretch of it, since cold caches and the others can only have held it back.
	stretch = 40 * time.Millisecond

	// remeasure is how long a speed is believed.
	remeasure = 2 * time.Minute
)

// meter finds an attempt's full speed, from the stretches in which it does not pause. Timing the
// work between two pauses would not do, since the backend works on through a short one.
type meter struct {
	rowRate    average // a second
	byteRate   average // a second, if no other attempt ran
	measuredAt time.Time

	from        time.Time // the start of the window; zero before the first row, and after a pause
	rows, bytes int
	lap         lap
	paused      bool
	doubted     bool
}

// lap finds the best stretch of a window.
type lap struct {
	from  time.Duration // into the window
	bytes int           // that the window had by then
	best  float64
}

func (l *lap) note(took time.Duration, bytes int) {
	if took-l.from >= stretch {
		*l = lap{took, bytes, max(l.best, float64(bytes-l.bytes)/(took-l.from).Seconds())}
	}
}

func newMeter() meter { return meter{rowRate: average{weight: 0.4}, byteRate: average{weight: 0.4}} }

func (m *meter) knowsSpeed(now time.Time) bool { return now.Sub(m.measuredAt) < remeasure }

// fullSpeed is the bytes a second that the attempt would have as one of n.
func (m *meter) fullSpeed(n int) float64 { return m.byteRate.value / crowding(n) }

// crowding is how many times slower an attempt goes as one of n. That is n on one processor and 1
// on many, and no login can see which the source has.
func crowding(n int) float64 { return math.Sqrt(float64(max(n, 1))) }

func (m *meter) interrupt() { m.startWindow(time.Time{}); m.paused = true }

func (m *meter) startWindow(from time.Time) { m.from, m.rows, m.bytes, m.lap = from, 0, 0, lap{} }

// note takes what was read at full speed, as one of n attempts that did so.
func (m *meter) note(now time.Time, rows, bytes, n int, slowed bool) {
	if m.from.IsZero() {
		if m.from = now; m.paused {
			m.from = now.Add(settle)
		}
	}
	took := now.Sub(m.from)
	if took <= 0 {
		return
	}
	m.rows, m.bytes = m.rows+rows, m.bytes+bytes
	if m.lap.note(took, m.bytes); took < meterWindow {
		return
	}
	// One long silence, of the store or of a sort, says nothing of the speed. Two in a row do.
	if m.doubted = took > 2*meterWindow && !m.doubted; !m.doubted {
		m.rowRate.add(float64(m.rows) / took.Seconds())
		rate := float64(m.bytes) / took.Seconds()
		if slowed {
			rate = max(rate, m.lap.best)
		}
		m.byteRate.add(rate * crowding(n))
		m.measuredAt = now
	}
	m.startWindow(now)
}
