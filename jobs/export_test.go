package jobs

import "time"

// SetTimeout stands in for callTimeout.
func (db *DB) SetTimeout(timeout time.Duration) { db.timeout = timeout }
