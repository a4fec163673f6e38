package command

import (
	"strings"
	"testing"

	"pgexport/daemon/e2e/rig"
)

func TestAFrameworksURLConnectsAndNoMistakeShowsAPassword(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	sh := rig.NewShell(t, s.Exporter)
	_, address, _ := strings.Cut(s.Exporter.URL, "://")
	address, _, _ = strings.Cut(address, "?")
	for _, url := range []string{
		"postgresql+psycopg://" + address + "?sslmode=disable",
		"postgresql://" + address + "?schema=public&connection_limit=5&gssencmode=disable&keepalives=1",
	} {
		sh.Start("jobs", "--database-url", url).Want(0)
	}
	sh.Start("jobs", "--database-url", "postgres://"+address+"?gssencmode=require").Want(1, "gssencmode")

	for code, args := range map[int][]string{
		1: {"jobs", "--database-url", "mysql://u:S3cret@127.0.0.1/shop?a=b"},
		2: {"migrate", "postgres://u:S3cret@127.0.0.1/shop?password=S3cret"},
	} {
		mistake := sh.Start(args...)
		if mistake.Want(code); strings.Contains(mistake.Output(), "S3cret") {
			t.Errorf("%s printed %s", args[0], mistake.Output())
		}
	}
}
