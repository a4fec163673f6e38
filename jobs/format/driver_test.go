package format_test

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"

	"pgexport/jobs/format"
	"pgexport/sql/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var formats = []string{"csv", "jsonl", "xlsx", "parquet"}

// newDB has a type of each sort that users define.
func newDB(t *testing.T) (*pgtest.DB, *pgx.Conn) {
	t.Helper()
	db := pgtest.Empty(t)
	db.Exec(t, `
		CREATE EXTENSION citext;
		CREATE EXTENSION isn; -- its types have no binary output
		CREATE TYPE mood AS ENUM ('+plus', 'calm');
		CREATE TYPE pair AS (a integer, b text);
		CREATE DOMAIN quantity AS integer;
		CREATE DOMAIN amount AS numeric(12,2);
		CREATE DOMAIN price AS amount;
		CREATE DOMAIN prices AS price[];
		CREATE DOMAIN flag AS boolean`)
	conn := db.Conn(t)
	execute(t, conn, `SET DateStyle = ISO; SET IntervalStyle = postgres; SET extra_float_digits = 1;
		SET bytea_output = hex; SET lc_monetary = 'C'; SET TimeZone = UTC; SET jit = off`)
	return db, conn
}

func execute(t *testing.T, conn *pgx.Conn, sql string, args ...any) {
	t.Helper()
	if _, err := conn.Exec(t.Context(), sql, args...); err != nil {
		t.Fatalf("%v\nin: %.500s", err, sql)
	}
}

// request is an export as the exporter runs it. Options left empty take their defaults.
type request struct {
	format string
	query  string
	format.Options
	noHeader  bool
	labels    map[string]string
	unescaped string
	formats   string // a JSON list of the first columns' formats
}

func (r request) prepare(t *testing.T, conn *pgx.Conn) format.Format {
	t.Helper()
	f, err := r.fit(t, conn)
	must(t, err)
	return f
}

func (r request) fit(t *testing.T, conn *pgx.Conn) (format.Format, error) {
	t.Helper()
	o := r.Options
	o.Header = !r.noHeader
	for option, value := range map[*string]string{&o.TimeZone: "UTC", &o.Profile: "spreadsheet", &o.Delimiter: ",", &o.Decimal: "."} {
		if *option == "" {
			*option = value
		}
	}
	execute(t, conn, "SELECT pg_catalog.set_config('TimeZone', $1, false)", o.TimeZone)
	statement, err := conn.PgConn().Prepare(t.Context(), "", r.query, nil)
	if err != nil {
		t.Fatalf("%v\nin: %.500s", err, r.query)
	}
	var columns []format.Column
	for _, field := range statement.Fields {
		header, labelled := r.labels[field.Name]
		if !labelled {
			header = field.Name
		}
		columns = append(columns, format.Column{
			Name: field.Name, Header: header, OID: field.DataTypeOID, Typmod: field.TypeModifier,
			Unescaped: field.Name == r.unescaped, JSONField: strings.Contains(field.Name, "->"),
		})
	}
	if r.formats != "" {
		var formats []format.ColumnFormat
		must(t, json.Unmarshal([]byte(r.formats), &formats))
		for i := range formats {
			columns[i].Format = formats[i]
		}
	}
	return format.New(t.Context(), conn, r.format, columns, o)
}

func (r request) run(t *testing.T, conn *pgx.Conn) ([]byte, format.Warnings) {
	t.Helper()
	var file bytes.Buffer
	warnings, err := encode(t, conn, r.prepare(t, conn), r.query, &file, false)
	if err != nil {
		t.Fatalf("%s: %v\nin: %.500s", r.format, err, r.query)
	}
	return file.Bytes(), warnings
}

func encode(t *testing.T, conn *pgx.Conn, f format.Format, query string, w io.Writer, continued bool) (format.Warnings, error) {
	encoder, err := f.NewEncoder(w, continued)
	if err != nil {
		return nil, err
	}
	_, err = conn.PgConn().CopyTo(t.Context(), &rowWriter{encoder: encoder, binary: f.Binary()}, f.Copy(query))
	if closeErr := encoder.Close(); err == nil {
		err = closeErr
	}
	return encoder.Warnings(), err
}

// rowWriter takes COPY's messages, and strips the binary header and trailer.
type rowWriter struct {
	encoder         format.Encoder
	binary, started bool
}

func (w *rowWriter) Write(message []byte) (int, error) {
	row := message
	if w.binary && !w.started {
		row, w.started = row[19:], true
	}
	if w.binary && string(row) == "\xff\xff" {
		return len(message), nil
	}
	err := w.encoder.WriteRow(row)
	clear(row) // an encoder that kept the row would show it
	return len(message), err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%.2000s", what, diff)
	}
}
