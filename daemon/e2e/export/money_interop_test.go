//go:build interop

package export

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/parquet-go/parquet-go"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

func TestInteropMoneyKeepsItsValueInAnyCurrency(t *testing.T) {
	locales, err := os.MkdirTemp("", "locales") // the server's user cannot enter t.TempDir
	rig.Must(t, err)
	defer os.RemoveAll(locales)
	rig.Must(t, os.Chmod(locales, 0o755))
	t.Setenv("LOCPATH", locales)
	for _, name := range []string{"ja_JP", "de_DE"} {
		define := exec.Command(pgtest.Program(t, "localedef"), "-i", name, "-f", "UTF-8", filepath.Join(locales, name+".UTF-8"))
		if output, err := define.CombinedOutput(); err != nil {
			t.Fatalf("localedef needs the package locales: %v\n%s", err, output)
		}
	}
	server := pgtest.NewServer(t)

	for locale, want := range map[string]struct {
		spreadsheet, data string
		scale             int32
	}{
		"ja_JP.UTF-8": {"\ufeff1234\r\n", "\"￥1,234\"\n", 0},
		"de_DE.UTF-8": {"\ufeff1234.00\r\n", "\"$1,234.00\"\n", 2},
	} {
		s := rig.NewSiteOn(t, server.New(t))
		s.DBA.Exec(t, "ALTER DATABASE "+s.DBA.Name+" SET lc_monetary = '"+locale+"'")
		s.DBA.Exec(t, `SET LOCAL lc_monetary = '`+locale+`';
			CREATE TABLE prices AS SELECT 1234::money AS price;
			INSERT INTO pgexport.export_reports (name, source, options) VALUES ('prices', 'prices', '{"header": false}')`)
		s.Serve()

		if got := string(s.Export(`{"report": "prices", "filters": {"price": 1234}}`)); got != want.spreadsheet {
			t.Errorf("%s: the spreadsheet profile gives %q", locale, got)
		}
		if got := string(s.Export(`{"report": "prices", "options": {"profile": "data"}}`)); got != want.data {
			t.Errorf("%s: the data profile gives %q", locale, got)
		}
		content := s.Export(`{"report": "prices", "format": "parquet"}`)
		file, err := parquet.OpenFile(bytes.NewReader(content), int64(len(content)))
		rig.Must(t, err)
		if got := file.Schema().Fields()[0].Type().String(); got != fmt.Sprintf("DECIMAL(19,%d)", want.scale) {
			t.Errorf("%s: Parquet has the type %s", locale, got)
		}
	}
}
