package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"pgexport/sql/pgtest"
)

// site is one installation: a database, its three logins, and a store.
type site struct {
	t testing.TB
	// dba owns the database. app and exporter have the levels app and daemon, and
	// own nothing; exporter may read the tables that dba creates.
	dba, app, exporter *pgtest.DB
	storage            string
	env                []string        // added to every daemon's and command's environment
	confine            func(*exec.Cmd) // if not nil, changes how each daemon is started
}

func newSite(t testing.TB) *site {
	t.Helper()
	return newSiteOn(t, pgtest.New(t))
}

func newSiteOn(t testing.TB, db *pgtest.DB) *site {
	t.Helper()
	s := &site{t: t, dba: db, app: db.Role(t, "app"), exporter: db.Role(t, "exporter"), storage: t.TempDir()}
	db.Exec(t, "SELECT pgexport.grant_access($1, 'app'), pgexport.grant_access($2, 'daemon')", s.app.User, s.exporter.User)
	db.Exec(t, "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO "+s.exporter.User)
	s.set("retry_backoff = '200 ms'")
	return s
}

func (s *site) environment() []string {
	return append([]string{
		"PGEXPORT_DATABASE_URL=" + s.exporter.URL,
		"PGEXPORT_STORAGE=" + s.storage,
		"PGEXPORT_HTTP=127.0.0.1:0",
		"PGEXPORT_ADMIN_HTTP=127.0.0.1:0",
		"PGEXPORT_LOG_FORMAT=json",
	}, s.env...)
}

// moveTo points the site's logins at a replica that has taken over.
func (s *site) moveTo(server *pgtest.Server) {
	s.dba, s.app, s.exporter = s.dba.On(server), s.app.On(server), s.exporter.On(server)
}

// set changes settings, as in "paused = true".
func (s *site) set(assignments string) {
	s.t.Helper()
	s.dba.Exec(s.t, "UPDATE pgexport.export_settings SET "+assignments)
}

// loadOrders creates the sample table, and two reports on it: orders, by tenant, and all_orders.
func (s *site) loadOrders(rows int) {
	s.t.Helper()
	s.dba.LoadOrders(s.t, rows)
	s.dba.Exec(s.t, `
		INSERT INTO pgexport.export_reports (name, source, key_columns, tenant_column, tenant_independent)
		VALUES ('orders', 'orders', '{id}', 'tenant_id', false), ('all_orders', 'orders', '{id}', NULL, true)`)
}

// gate holds exports in mid-flight, for as long as it is shut.
type gate struct {
	t    testing.TB
	conn *pgx.Conn
}

// gatedOrders adds the report gated, which is all_orders with a gate at one
// row, and shuts the gate.
func (s *site) gatedOrders(atID int) *gate {
	s.t.Helper()
	s.dba.Exec(s.t, fmt.Sprintf(`
		CREATE FUNCTION pass_gate() RETURNS boolean LANGUAGE plpgsql STABLE COST 1
		AS 'BEGIN PERFORM pg_advisory_lock_shared(1); RETURN pg_advisory_unlock_shared(1); END';
		CREATE VIEW gated AS SELECT * FROM orders WHERE CASE WHEN id = %d THEN pass_gate() ELSE true END;
		INSERT INTO pgexport.export_reports (name, source, key_columns, tenant_independent)
		VALUES ('gated', 'gated', '{id}', true)`, atID))
	return shutGate(s.t, s.dba)
}

// shutGate shuts the gate on db's server. It opens when that server stops.
func shutGate(t testing.TB, db *pgtest.DB) *gate {
	t.Helper()
	g := &gate{t, db.Conn(t)}
	g.shut()
	return g
}

func (g *gate) shut() { g.exec("SELECT pg_advisory_lock(1)") }
func (g *gate) open() { g.exec("SELECT pg_advisory_unlock(1)") }

func (g *gate) exec(sql string) {
	g.t.Helper()
	_, err := g.conn.Exec(g.t.Context(), sql)
	must(g.t, err)
}

// waitFor returns when exactly n backends stand at the gate.
func (g *gate) waitFor(n int) {
	g.t.Helper()
	pgtest.Eventually(g.t, fmt.Sprint(n, " backends at the gate"), func() bool {
		var waiting int
		must(g.t, g.conn.QueryRow(g.t.Context(), `
			SELECT count(*) FROM pg_locks
			WHERE locktype = 'advisory' AND NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))`).Scan(&waiting))
		return waiting == n
	})
}

// insert is the application's INSERT, of the columns in a JSON object. It returns the job's id.
func (s *site) insert(columns string) string {
	s.t.Helper()
	return pgtest.Value[string](s.t, s.app, `
		INSERT INTO pgexport.export_jobs SELECT * FROM jsonb_populate_record(NULL::pgexport.export_jobs, $1)
		RETURNING id`, columns)
}

// job is a row of export_jobs, with null as the zero value.
type job struct {
	ID            string    `json:"id"`
	Status        string    `json:"status"`
	Attempts      int       `json:"attempts"`
	Worker        string    `json:"worker"`
	RowsDone      int64     `json:"rows_done"`
	BytesDone     int64     `json:"bytes_done"`
	RowsEstimated int64     `json:"rows_estimated"`
	AsOf          time.Time `json:"as_of"`
	HeartbeatAt   time.Time `json:"heartbeat_at"`
	FileLocation  string    `json:"file_location"`
	FileSHA256    string    `json:"file_sha256"`
	ErrorCode     string    `json:"error_code"`
	Error         string    `json:"error"`
}

func (s *site) job(id string) job {
	s.t.Helper()
	return pgtest.Value[job](s.t, s.app, "SELECT to_jsonb(j) FROM pgexport.export_jobs j WHERE id = $1", id)
}

// waitFor returns the job once it has that status. It fails at once if the job ends otherwise.
func (s *site) waitFor(id, status string) job {
	s.t.Helper()
	var j job
	pgtest.Eventually(s.t, "job "+id+" is "+status, func() bool {
		j = s.job(id)
		passing := j.Status == "queued" || j.Status == "running" || (j.Status == "done" && status == "expired")
		if j.Status != status && !passing {
			s.t.Fatalf("want a job that is %s, got %+v", status, j)
		}
		return j.Status == status
	})
	return j
}

// export inserts a job, and returns its file.
func (s *site) export(columns string) []byte {
	s.t.Helper()
	return s.file(s.waitFor(s.insert(columns), "done"))
}

// file reads a done job's file from disk, and checks it against the row.
func (s *site) file(j job) []byte {
	s.t.Helper()
	location, err := url.Parse(j.FileLocation)
	must(s.t, err)
	content, err := os.ReadFile(location.Path)
	must(s.t, err)
	if hash := fmt.Sprintf("%x", sha256.Sum256(content)); hash != j.FileSHA256 || int64(len(content)) != j.BytesDone {
		s.t.Fatalf("the file has %d bytes and the hash %s, and its row is %+v", len(content), hash, j)
	}
	return content
}

// events returns the kinds in a job's audit trail, in order and joined by spaces.
func (s *site) events(id string) string {
	s.t.Helper()
	return pgtest.Value[string](s.t, s.app,
		"SELECT string_agg(kind, ' ' ORDER BY id) FROM pgexport.export_events WHERE job_id = $1", id)
}

// stored returns the paths of the files in the directory, without the store's marker.
func (s *site) stored() []string {
	s.t.Helper()
	var paths []string
	must(s.t, filepath.WalkDir(s.storage, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".pgexport") {
			paths = append(paths, path)
		}
		return nil // the janitor may be removing a directory
	}))
	return paths
}

// waitUntilTidy returns when the store holds the done jobs' files and nothing
// else, and no export has a backend.
func (s *site) waitUntilTidy() {
	s.t.Helper()
	pgtest.Eventually(s.t, "only the done jobs' files are stored", func() bool {
		want := pgtest.Value[[]string](s.t, s.app, "SELECT ARRAY(SELECT file_key FROM pgexport.export_jobs WHERE status = 'done')")
		got := s.stored()
		return len(got) == len(want) && !slices.ContainsFunc(got, func(path string) bool { return !slices.Contains(want, filepath.Base(path)) })
	})
	pgtest.Eventually(s.t, "no export has a backend", func() bool {
		return pgtest.Value[bool](s.t, s.exporter, `
			SELECT count(*) = 0 FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'pgexport job %'`)
	})
}
