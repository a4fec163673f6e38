package localpg_test

import (
	"os"
	"testing"

	"github.com/jackc/pgx/v5"

	"pgexport/sql/localpg"
)

func TestACachedServerSharesNoDataOrPassword(t *testing.T) {
	t.Parallel()
	options := localpg.Options{Cache: t.TempDir()}
	var urls, identifiers [2]string
	for i := range urls {
		server, err := localpg.New(t.Context(), options)
		must(t, err)
		defer server.Close()
		urls[i] = server.URL("postgres")

		conn, err := pgx.Connect(t.Context(), urls[i])
		must(t, err)
		defer conn.Close(t.Context())
		_, err = conn.Exec(t.Context(), "CREATE TABLE only_once ()")
		must(t, err)
		must(t, conn.QueryRow(t.Context(), "SELECT system_identifier::text FROM pg_control_system()").Scan(&identifiers[i]))
	}
	if files, _ := os.ReadDir(options.Cache); len(files) != 1 || identifiers[0] != identifiers[1] {
		t.Errorf("want both servers from one archive, got the identifiers %v and the files %v", identifiers, files)
	}

	first, err := pgx.ParseConfig(urls[0])
	must(t, err)
	second, err := pgx.ParseConfig(urls[1])
	must(t, err)
	second.Password = first.Password
	if conn, err := pgx.ConnectConfig(t.Context(), second); err == nil {
		conn.Close(t.Context())
		t.Error("the first server's password opens the second")
	}
}
