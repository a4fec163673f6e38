package export

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// clientPatience is how long the server waits for this process to read or to send the next
// statement. A slow store can make that long. It matters only when no daemon is left to terminate
// the backend of one that froze.
const clientPatience = "10min"

// pinnedSettings hold whatever the server, the database or the login has. Left alone are
// search_path, which function bodies and queries need, and lock_timeout, which is the DBA's to set.
var pinnedSettings = []Setting{
	// These change the bytes that COPY writes.
	{"client_encoding", "UTF8"},
	{"DateStyle", "ISO, MDY"},
	{"IntervalStyle", "postgres"},
	{"extra_float_digits", "1"},
	{"bytea_output", "hex"},
	{"xmlbinary", "base64"},
	{"standard_conforming_strings", "on"},

	// A scan that joins another starts in the middle of the table.
	{"synchronize_seqscans", "off"},
	// Compiling a wide projection can take longer than running it, and cannot be interrupted.
	{"jit", "off"},

	{"client_connection_check_interval", "1s"},
	{"idle_in_transaction_session_timeout", clientPatience},
	{"tcp_user_timeout", clientPatience},
}

// pinMoney is a SELECT, so it comes after the lock. money is stored in the currency's smallest unit,
// so lc_monetary C would move the point of one that has not two decimals, such as the yen.
const pinMoney = `SELECT FROM (SELECT pg_catalog.set_config('lc_monetary', 'C', true)
	WHERE pg_catalog.scale('1'::pg_catalog.money::pg_catalog.numeric) OPERATOR(pg_catalog.=) 2) AS pinned;`

// setLocals returns the statements that set up a transaction for spec. They are SET and not
// set_config, because any SELECT would take the snapshot before the source is locked.
func (spec Spec) setLocals(c *conn, extra []Setting) string {
	var all []Setting
	set := func(settings ...Setting) { all = append(all, settings...) }
	set(spec.Plan.Settings...)
	set(pinnedSettings...)
	set(Setting{"TimeZone", cmp.Or(spec.Plan.Options.TimeZone, "UTC")},
		Setting{"application_name", spec.Tag},
		Setting{"statement_timeout", milliseconds(spec.backstop())})
	if serverVersion(c) >= 17 {
		set(Setting{"transaction_timeout", "0"})
	}
	if spec.Plan.Query == "" && len(spec.Plan.Key) == 0 {
		// With no key to sort by, parallel workers would shuffle the rows anew each time.
		set(Setting{"max_parallel_workers_per_gather", "0"})
	}
	set(extra...)
	if spec.Plan.RunAs != "" {
		set(Setting{"role", spec.Plan.RunAs})
	}
	return setLocal(all...)
}

func setLocal(settings ...Setting) string {
	var statements strings.Builder
	for _, s := range settings {
		fmt.Fprintf(&statements, "SET LOCAL %s = %s;", pgx.Identifier(strings.Split(s.Name, ".")).Sanitize(), literal(s.Value))
	}
	return statements.String()
}

// backstop is late enough for the attempt's own deadline to come first and name the cause.
func (spec Spec) backstop() time.Duration {
	if spec.MaxDuration <= 0 {
		return 0
	}
	return spec.MaxDuration + 2*time.Second
}

func milliseconds(d time.Duration) string {
	return strconv.FormatInt(min(d.Milliseconds(), math.MaxInt32), 10)
}

func serverVersion(c *conn) (major int) {
	_, _ = fmt.Sscanf(c.PgConn().ParameterStatus("server_version"), "%d", &major)
	return major
}
