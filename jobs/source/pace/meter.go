package pace

import "time"

const (
	// settle lets the rows that a pause has left in the sockets' buffers go by: they come faster than
	// the source can make them.
	settle      = 100 * time.Millisecond
	meterWindow = 200 * time.Millisecond
	measuring   = settle + meterWindow

	// remeasure is how long a speed is believed. Finding it takes a hundredth of that.
	remeasure = 30 * time.Second
)

// meter finds an attempt's full speed, from the stretches in which it does not pause. Timing the
// work between two pauses would not do, since the backend works on through a short one.
type meter struct {
	rowRate, byteRate average // a second
	measuredAt        time.Time

	from        time.Time // the start of the window; zero after a pause
	rows, bytes int
	doubted     bool
}

func newMeter() meter { return meter{rowRate: average{weight: 0.4}, byteRate: average{weight: 0.4}} }

func (m *meter) knowsSpeed(now time.Time) bool { return now.Sub(m.measuredAt) < remeasure }

func (m *meter) interrupt() { m.from, m.rows, m.bytes = time.Time{}, 0, 0 }

func (m *meter) note(now time.Time, rows, bytes int) {
	if m.from.IsZero() {
		m.from = now.Add(settle)
	}
	took := now.Sub(m.from)
	if took <= 0 {
		return
	}
	if m.rows, m.bytes = m.rows+rows, m.bytes+bytes; took < meterWindow {
		return
	}
	// One long silence, of the store or of a sort, says nothing of the speed. Two in a row do.
	if m.doubted = took > 2*meterWindow && !m.doubted; !m.doubted {
		m.rowRate.add(float64(m.rows) / took.Seconds())
		m.byteRate.add(float64(m.bytes) / took.Seconds())
		m.measuredAt = now
	}
	m.from, m.rows, m.bytes = now, 0, 0
}
