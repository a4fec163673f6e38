package feed

import (
	"context"
	"time"

	"pgexport/jobs/read"
	"pgexport/jobs/source"
)

// Changes is what a feed of changes adds to a plan, whose predicate takes the rows changed Since.
type Changes struct {
	Since      *Cursor `json:"since"`      // nil: the predicate takes every row
	Everything string  `json:"everything"` // the predicate that does, should Since not hold
	ByXID      bool    `json:"by_xid"`     // and not by a timestamp

	// ReplicaCovers is a time on the primary, before what a replica has been awaited to replay.
	ReplicaCovers time.Time `json:"replica_covers"`

	Basis    string `json:"basis"`
	Revision int64  `json:"revision"`
}

// Move is for pgexport.move_cursor, once the file is durable.
type Move struct {
	Cursor
	Basis       string `json:"basis"`
	Revision    int64  `json:"revision"`
	StartedOver bool   `json:"started_over"` // the file has every row, and is not the feed's first
}

// Follow returns the query to read in tx, and where the cursor goes when its rows are published.
func (c *Changes) Follow(ctx context.Context, tx *source.Tx, query read.Query) (read.Query, Move, error) {
	now, err := cursorOf(ctx, tx, c.ReplicaCovers)
	if err != nil {
		return query, Move{}, err
	}
	move := Move{Cursor: now, Basis: c.Basis, Revision: c.Revision}
	if !c.reach(now) {
		query.Predicate, move.StartedOver = c.Everything, c.Revision > 0
	}
	return query, move, nil
}

// maxXIDAge is short of the 2^31 at which an xid's age turns negative, by what a job may outlast.
const maxXIDAge = 2_000_000_000

// reach reports whether the changes can be traced from Since to a snapshot. Transaction ids that
// have gone back, as on a source that was recovered to an earlier point, will be used again.
func (c *Changes) reach(now Cursor) bool {
	if c.Since == nil || c.Since.Database != now.Database {
		return false
	}
	return !c.ByXID || c.Since.XID <= now.XID && now.newestXID-c.Since.XID < maxXIDAge
}
