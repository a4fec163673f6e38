package e2e

import (
	"bytes"
	"encoding/csv"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/xuri/excelize/v2"

	"pgexport/sql/localpg/tether"
	"pgexport/sql/pgtest"
)

func TestDemoAsAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	sh := newShell(t, nil)
	demo := sh.prepare("demo", "--rows", "3000")
	// The checkout may be closed to that user.
	program, err := os.ReadFile(binary)
	must(t, err)
	demo.cmd.Path = filepath.Join(openDir(t), "pgexport")
	syscall.ForkLock.RLock() // a child that inherited the open file would make it busy
	err = os.WriteFile(demo.cmd.Path, program, 0o755)
	syscall.ForkLock.RUnlock()
	must(t, err)
	user, err := tether.Unprivileged()
	must(t, err)
	demo.cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}

	demo.start().want(0, "3,000 rows", "pgexport-demo/orders.csv", "pgexport-demo/refunds.xlsx", "migrate")

	sh.wantFiles("pgexport-demo")
	orders, err := csv.NewReader(bytes.NewReader(sh.read("pgexport-demo/orders.csv"))).ReadAll()
	must(t, err)
	if len(orders) != 3001 {
		t.Fatalf("the CSV has %d records", len(orders))
	}
	refunds := 0
	for _, order := range orders {
		if order[1] == "42" && order[3] == "refunded" {
			refunds++
		}
	}
	if got := len(firstSheet(t, sh.read("pgexport-demo/refunds.xlsx"))) - 1; got != refunds || got == 0 {
		t.Errorf("the workbook has %d rows, and the CSV %d such refunds", got, refunds)
	}
}

func firstSheet(t testing.TB, file []byte) [][]string {
	t.Helper()
	workbook, err := excelize.OpenReader(bytes.NewReader(file))
	must(t, err)
	defer workbook.Close()
	rows, err := workbook.GetRows(workbook.GetSheetName(0))
	must(t, err)
	return rows
}

func TestDemoStays(t *testing.T) {
	t.Parallel()
	sh := newShell(t, nil)
	demo := sh.start("demo", "--rows", "2000", "--stay")
	demo.await("Serving until Ctrl-C")

	if file, _ := fetch(t, demo.await(`http://\S+/download/\w+`), http.StatusOK); !bytes.Equal(file, sh.read("pgexport-demo/refunds.xlsx")) {
		t.Error("the link gives another file than the one saved")
	}

	url := demo.await(`postgres://[^']+`)
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	var link string
	var superusers int
	must(t, conn.QueryRow(t.Context(), demo.await(`INSERT[^;]+download_url\(id\);`)).Scan(&link))
	must(t, conn.QueryRow(t.Context(), `
		SELECT count(*) FROM pg_stat_activity JOIN pg_user USING (usename) WHERE usesuper AND datname = 'shop'
		AND application_name LIKE 'pgexport%'`).Scan(&superusers))
	if superusers != 0 {
		t.Errorf("the demo has %d sessions as a superuser", superusers)
	}

	if page, _ := fetch(t, demo.await(`http://\S+/export\b`), http.StatusOK, "Accept", "text/html"); !bytes.Contains(page, []byte("<progress")) {
		t.Errorf("the button leads to no progress page:\n%.500s", page)
	}
	pgtest.Eventually(t, "the job from psql is done", func() bool {
		status, _ := fetch(t, link+"/status", http.StatusOK)
		return bytes.Contains(status, []byte(`"done"`))
	})

	demo.interrupt().want(0)
	sh.wantFiles("pgexport-demo")
	if _, err := pgx.Connect(t.Context(), url); err == nil {
		t.Error("the server is still up")
	}
}

func TestDemoInterrupted(t *testing.T) {
	t.Parallel()
	for moment, wait := range map[string]func(*shell, *invocation){
		"in initdb": func(sh *shell, _ *invocation) {
			pgtest.Eventually(sh.t, "initdb has begun", func() bool {
				found, _ := filepath.Glob(filepath.Join(sh.temp, "*", "data"))
				return len(found) > 0
			})
		},
		"while loading": func(_ *shell, demo *invocation) { demo.await("Starting a private PostgreSQL") },
	} {
		t.Run(strings.ReplaceAll(moment, " ", "_"), func(t *testing.T) {
			t.Parallel()
			sh := newShell(t, nil)
			demo := sh.start("demo", "--dir", ".")
			wait(sh, demo)
			demo.interrupt().want(130)
			sh.wantFiles("")
		})
	}
}
