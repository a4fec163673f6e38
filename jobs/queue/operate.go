package queue

import (
	"context"
	"encoding/json"
	"time"
)

// Cancel reports whether the job had yet to end.
func (db *DB) Cancel(ctx context.Context, id string) (bool, error) {
	return value[bool](ctx, db, "SELECT pgexport.cancel($1)", id)
}

// Retry reports whether the job is queued again.
func (db *DB) Retry(ctx context.Context, id string) (bool, error) {
	return value[bool](ctx, db, "SELECT pgexport.retry($1)", id)
}

// Acknowledge lets a feed's file expire.
func (db *DB) Acknowledge(ctx context.Context, id string) error {
	return db.exec(ctx, "SELECT pgexport.acknowledge($1)", id)
}

// Redeliver reports whether the job's delivery starts again.
func (db *DB) Redeliver(ctx context.Context, id string) (bool, error) {
	return value[bool](ctx, db, "SELECT pgexport.redeliver($1)", id)
}

// Pausable is a key of PausedIn.
type Pausable string

// PausedIn gives the table of each kind of thing that can be paused.
var PausedIn = map[Pausable]string{
	"queue": "pgexport.export_settings", "report": "pgexport.export_reports",
	"schedule": "pgexport.export_schedules", "destination": "pgexport.export_destinations",
}

// SetPaused reports whether there is one of that name. The queue has none.
func (db *DB) SetPaused(ctx context.Context, kind Pausable, name string, paused bool) (bool, error) {
	update, args := "UPDATE "+PausedIn[kind]+" SET paused = $1", []any{paused}
	if kind != "queue" {
		update, args = update+" WHERE name = $2", append(args, name)
	}
	return value[bool](ctx, db, "WITH changed AS ("+update+" RETURNING 1) SELECT count(*) > 0 FROM changed", args...)
}

// ExpireTemporaryFiles expires the jobs in temporary stores that are due, and
// ownJob at once if it is in one. ownJob may be empty.
func (db *DB) ExpireTemporaryFiles(ctx context.Context, ownJob string) error {
	return db.exec(ctx, "SELECT pgexport.expire_temporary_jobs(nullif($1, '')::uuid)", ownJob)
}

// Settings are those that commands and daemons look at.
type Settings struct {
	Paused      bool
	PublicURL   string
	MaxDuration time.Duration
	SmallRows   int64
	Pace        bool
	SlowWhen    string
	Daemons     int64 // that are up
}

// Settings returns the current ones.
func (db *DB) Settings(ctx context.Context) (Settings, error) {
	return row[Settings](ctx, db, `
		SELECT paused, public_url, max_duration, small_rows, pace, coalesce(slow_when, '') AS slow_when,
		       (SELECT count(*) FROM pgexport.export_daemons) AS daemons
		FROM pgexport.export_settings`)
}

// LiveDaemon is a row of export_daemons.
type LiveDaemon struct{ Name, Storage, StoreID string }

// LiveDaemons returns the daemons that are up.
func (db *DB) LiveDaemons(ctx context.Context) ([]LiveDaemon, error) {
	return call[LiveDaemon](ctx, db, "SELECT name, storage, store_id FROM pgexport.export_daemons ORDER BY name")
}

// Selection narrows a listing by its fields that are not empty.
type Selection struct {
	Statuses                                                   []string
	Report, TenantID, RequestedBy, DeliveryStatus, Destination string
	Since, Before                                              *time.Time // of its creation
	After                                                      string     // the last job of the previous page
	Limit                                                      int
}

// List returns the newest jobs.
func (db *DB) List(ctx context.Context, s Selection) ([]Job, error) {
	wanted := map[string]string{
		"report": s.Report, "tenant_id": s.TenantID, "requested_by": s.RequestedBy, "delivery_status": s.DeliveryStatus, "destination": s.Destination,
	}
	return call[Job](ctx, db, "SELECT "+jobColumns+` FROM (
			SELECT found.* FROM (SELECT DISTINCT unnest(coalesce($1::text[], '{""}'))) AS statuses (one),
				pgexport.search_jobs($2::jsonb || jsonb_build_object('status', one), $3, $4, nullif($5, '')::uuid, $6) AS found
			ORDER BY created_at DESC, queue_order DESC LIMIT $6) AS newest
		ORDER BY created_at DESC, queue_order DESC`, s.Statuses, wanted, s.Since, s.Before, s.After, s.Limit)
}

// publicFields joins each job j to its columns f, without the queue's own.
const publicFields = `pgexport.export_jobs j, LATERAL (
	SELECT * FROM json_each(to_json(j)) WITH ORDINALITY
	WHERE key <> ALL ('{queue_order, request_hash, enqueued_for, lane, in_small_lane, claim, wal_position,
		backend_pids, snapshot_at, checkpoint, store_id, file_key, part_reports, has_members, pace, spent}')
	UNION ALL
	SELECT 'waiting_for', to_json(pgexport.waiting_for(j.id)), NULL) AS f (key, value, place)`

// Rows returns those jobs as JSON objects, in the same order.
func (db *DB) Rows(ctx context.Context, ids []string) ([]json.RawMessage, error) {
	return value[[]json.RawMessage](ctx, db, `SELECT to_json(ARRAY(
		SELECT json_object_agg(key, value ORDER BY place) FROM `+publicFields+`
		WHERE id = ANY ($1::uuid[]) GROUP BY id ORDER BY array_position($1::uuid[], id)))`, ids)
}

// Field is a column of a job that is not null, as text.
type Field struct{ Name, Value string }

// Fields returns one job's row.
func (db *DB) Fields(ctx context.Context, id string) ([]Field, error) {
	return call[Field](ctx, db, "SELECT key AS name, value #>> '{}' AS value FROM "+publicFields+`
		WHERE id = $1 AND json_typeof(value) <> 'null' ORDER BY place`, id)
}

// Event is an entry in the audit trail.
type Event struct {
	At     time.Time
	Kind   string
	Detail string
}

// Events returns a job's last hundred, oldest first.
func (db *DB) Events(ctx context.Context, id string) ([]Event, error) {
	return call[Event](ctx, db, `SELECT at, kind, coalesce(nullif(detail, '{}')::text, '') AS detail
		FROM (SELECT * FROM pgexport.export_events WHERE job_id = $1 ORDER BY id DESC LIMIT 100) AS latest ORDER BY id`, id)
}
