package jobs

import (
	"context"
	"crypto/sha256"
	"time"
)

// TokenHash is all that the database, and so its log, ever sees of a link's token.
type TokenHash [sha256.Size]byte

// Link is what a token stands for at one moment.
type Link struct {
	Known bool
	// MayAppear says that an unknown link could be in a transaction that has yet to commit.
	MayAppear bool
	Lapsed    bool

	JobID          string
	Status         Status
	ErrorCode      string
	RowsDone       int64
	RowsEstimated  *int64
	BytesDone      int64
	RunningSeconds float64

	FileName, FileKey, FileSHA256, StoreID string
}

// FindLink looks a token up.
func (db *DB) FindLink(ctx context.Context, hash TokenHash) (Link, error) {
	return row[Link](ctx, db, "SELECT * FROM pgexport.find_link($1)", hash[:])
}

// RecordDownload adds to the audit trail. It reports false if the link is gone.
func (db *DB) RecordDownload(ctx context.Context, hash TokenHash, byteRange string) (bool, error) {
	return Value[bool](ctx, db, "SELECT pgexport.record_download($1, $2)", hash[:], byteRange)
}

// DownloadURL makes a link that is only good for starting a download now.
func (db *DB) DownloadURL(ctx context.Context, id string) (string, error) {
	return Value[string](ctx, db, "SELECT pgexport.download_url($1, '2 minutes', current_user)", id)
}

// LinkServer is where a daemon serves links, and from which store.
type LinkServer struct {
	Address string // as its listener prints it
	StoreID string
}

// LinkServers returns those that are up.
func (db *DB) LinkServers(ctx context.Context) ([]LinkServer, error) {
	return Call[LinkServer](ctx, db, "SELECT * FROM pgexport.link_servers()")
}

// PruneLinksAndNotices removes those that their jobs have left behind. It reads every link.
func (db *DB) PruneLinksAndNotices(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return db.Exec(ctx, "SELECT pgexport.prune_delivery()") // the name is older than destinations
}
