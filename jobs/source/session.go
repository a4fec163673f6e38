package source

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"pgexport/jobs/source/pace"
)

// Terms are what an attempt asks of the source.
type Terms struct {
	// Tag is the application_name of the attempt's backends, by which they are found and ended.
	// It starts with TagPrefix, has at most 63 ASCII characters, and belongs to no other attempt.
	Tag string

	// MaxDuration makes the server give up on a statement if this process cannot. The attempt's
	// own deadline is its context's. 0: never.
	MaxDuration time.Duration

	// StallAfter is how long a connection may be silent while no backend works for it. 0: for ever.
	StallAfter time.Duration

	// WALPosition is what a replica must have replayed, within ReplicaWait (0: 30 seconds).
	WALPosition string
	ReplicaWait time.Duration
	// ClaimXID takes its place where a host withholds WAL positions.
	ClaimXID string

	// Paced lets the attempt be slowed down for the source's other sessions.
	Paced bool
}

// Session is one attempt's use of the source, on one connection or several.
type Session struct {
	Terms
	Fail context.CancelCauseFunc // ends the whole attempt
	Pace *pace.Throttle

	source   *Source
	activity *Activity
}

// NewSession starts an attempt, whose transactions show in activity. The caller closes it.
func (s *Source) NewSession(terms Terms, activity *Activity, fail context.CancelCauseFunc) *Session {
	session := &Session{Terms: terms, Fail: fail, source: s, activity: activity}
	session.Pace = s.governor.NewThrottle(terms.MaxDuration, !terms.Paced, activity.time.pausing)
	activity.pace.Store(session.Pace)
	activity.time.start()
	return session
}

// Close ends the attempt, whose connections have been closed.
func (s *Session) Close() {
	s.Pace.Close()
	s.activity.time.stop()
}

// Connect takes a connection to read on, and watches it until it is closed.
func (s *Session) Connect(ctx context.Context) (*Conn, error) {
	return s.connectWatched(ctx, s.source.readers)
}

// ConnectToMark is Connect for a feed's marking transaction.
func (s *Session) ConnectToMark(ctx context.Context) (*Conn, error) {
	return s.connectWatched(ctx, s.source.markers)
}

// HasSpare reports whether the pool has room for one more connection.
func (s *Session) HasSpare() bool { return !s.source.readers.Exhausted() }

// Help calls read with the attempt's nth connection, not yet watched, whenever the pace allows one.
// It ends when wanted does, when the pool or the server has none, or when read returns though stay was true.
func (s *Session) Help(wanted context.Context, n int, read func(c *Conn, stay func() bool) error) (err error) {
	for left := true; left && err == nil && s.Pace.AwaitConnection(wanted, n) && s.HasSpare(); {
		c, _ := s.connect(wanted, s.source.readers)
		if c == nil {
			break
		}
		left = false
		err = read(c, func() bool { left = !s.Pace.MayKeep(wanted, n); return !left })
		c.end()
		if left || n > 2 { // in the pool, it would keep its place on the server
			c.Discard()
		} else {
			c.Release()
		}
	}
	return err
}

func (s *Session) connectWatched(ctx context.Context, p *pool) (*Conn, error) {
	c, err := s.connect(ctx, p)
	if err == nil {
		c.Watch(ctx)
	}
	return c, err
}

func (s *Session) connect(ctx context.Context, p *pool) (*Conn, error) {
	if s.StallAfter > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, s.StallAfter, ErrStalled)
		defer cancel()
	}
	c, err := p.acquire(ctx)
	if err != nil {
		return nil, causeOf(ctx, err)
	}
	c.Session = s
	return c, nil
}

// Close gives a session's connection back, which rolls back whatever is open on it.
func (c *Conn) Close() {
	c.end()
	c.Release()
}

func (c *Conn) end() {
	c.unwatch()
	c.wire.time.Store(nil)
	c.Session.activity.ended(c)
}

// Stop makes sure of what closing a connection only suggests: a backend that is busy, or blocked
// on a proxy, may not notice for a long time.
func (s *Session) Stop(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 700*time.Millisecond)
	defer cancel()
	_ = s.source.Terminate(ctx, s.Tag) // one that is out of reach now shows in Attempts later
}

// Activity is a session's open transactions, its pace and its time. It may be read while the session is at work.
type Activity struct {
	mu   sync.Mutex
	open []*Tx // oldest first

	pace atomic.Pointer[pace.Throttle]
	time timesheet
}

// Pace returns the share of its full speed that the session may have now, and whether it has ever been slowed.
func (a *Activity) Pace() (share float64, slowed bool) {
	if throttle := a.pace.Load(); throttle != nil {
		return throttle.Share(), throttle.Slowed()
	}
	return 1, false
}

// Spent says where the session's time has gone so far.
func (a *Activity) Spent() Spent { return a.time.read() }

// Backends returns their process ids, and when the oldest began, by the source's clock.
func (a *Activity) Backends() (pids []int32, since *time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, tx := range a.open {
		pids = append(pids, tx.pid)
	}
	if len(a.open) > 0 {
		since = new(a.open[0].snapshotAt)
	}
	return pids, since
}

func (a *Activity) began(tx *Tx) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open = append(a.open, tx)
}

func (a *Activity) ended(c *Conn) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open = slices.DeleteFunc(a.open, func(tx *Tx) bool { return tx.Conn == c })
}
