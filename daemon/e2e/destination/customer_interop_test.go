//go:build interop

package destination

import (
	"crypto/rand"
	"encoding/base64"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"pgexport/daemon/e2e/rig"
	"pgexport/daemon/internal/browsertest"
	"pgexport/daemon/internal/outbox/destination/destinationtest"
	"pgexport/jobs/store/s3test"
	"pgexport/sql/pgtest"
	"pgexport/sql/pgtest/jobtest"
)

// Each goes from the list of kinds to a saved destination, and returns its secret.
var connecting = map[string]func(*testing.T, *browsertest.Tab) (*destinationtest.Place, string){
	"s3_like": func(t *testing.T, b *browsertest.Tab) (*destinationtest.Place, string) {
		prefix := s3test.New(t)
		keys := destinationtest.KeysIn(prefix.Env)
		b.Fill("#endpoint", prefix.DirectEndpoint())
		b.Fill("#bucket", prefix.Location)
		b.Fill("[name='secret.key_id']", keys["access_key_id"])
		b.Fill("[name='secret.secret_key']", "mistyped")
		b.Check("connect")
		b.Click("[value=connect]")
		b.Sees("did not accept the key", "s3:PutObject")
		b.Check("refused")
		b.Click("a.plain")
		b.Fill("[name='secret.secret_key']", keys["secret_access_key"])
		b.Click("[value=connect]")
		return destinationtest.BucketAt(t, prefix, prefix.DirectEndpoint()), keys["secret_access_key"]
	},
	"azure": func(t *testing.T, b *browsertest.Tab) (*destinationtest.Place, string) {
		server := destinationtest.NewAzurite(t)
		place, container, token := server.Container(t)
		b.Fill("#account", destinationtest.AzureAccount)
		b.Fill("#container", container)
		b.Fill("#folder", "inbox")
		b.Fill("#endpoint", server.Endpoint)
		b.Fill("[name='secret.azure_secret']", server.Endpoint+"/"+container+"?"+token)
		b.Click("[value=connect]")
		parts, err := url.ParseQuery(token)
		rig.Must(t, err)
		return place, parts.Get("sig")
	},
	"sftp": func(t *testing.T, b *browsertest.Tab) (*destinationtest.Place, string) {
		server := destinationtest.NewSSHD(t, "")
		b.Fill("#host", "sftp://"+server.Address)
		b.Fill("#user", server.User)
		b.Fill("#folder", server.Dir)
		b.Click("[value=connect]")
		b.Sees(server.Fingerprint())
		b.Click("[value=connect]")
		b.Sees("Confirm the server’s fingerprint first")
		b.Check("fingerprint")
		b.Click("[name=confirmed]")
		b.Click("[value=connect]")
		b.Sees("Let our key in", "ssh-rsa ")
		b.Check("key")
		b.Click("[value=test]")
		b.Sees("did not accept the key")
		rig.Must(t, server.Authorize(b.Ask("document.querySelector('#setup pre').textContent")))
		b.Click("[value=test]")
		return destinationtest.SFTP(t, server), "PRIVATE KEY"
	},
}

func TestInteropACustomerGoesFromAnEmptyPageToADeletedRow(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.DBA.Exec(t, `CREATE TABLE pets (id int PRIMARY KEY, tenant text, name text);
		INSERT INTO pets VALUES (1, 's3_like', 'Rex'), (2, 's3_like', 'Tom'), (3, 'azure', 'Rex'), (4, 'azure', 'Tom'), (5, 'sftp', 'Rex'), (6, 'sftp', 'Tom');
		GRANT SELECT ON pets TO PUBLIC;
		INSERT INTO pgexport.export_reports (name, source, tenant_column, allowed_columns) VALUES ('pets', 'pets', 'tenant', '{id,name}')`)
	pageOf := func(daemon *rig.Process, tenant string) string {
		return "http://" + daemon.HTTP + "/portal/" + path.Base(pgtest.Value[string](t, s.App, `SELECT pgexport.portal_url(
			'{"requested_by": "ada", "can": ["schedules", "destinations"], "reports": ["pets"]}' || jsonb_build_object('tenant_id', $1::text))`, tenant))
	}
	keyless := s.Serve()
	if page, _ := rig.Fetch(t, pageOf(keyless, "sftp")+"?view=destinations", 200); !strings.Contains(string(page), "Destinations are not set up") {
		t.Errorf("with no key the page is %s", page)
	}
	keyless.Stop()

	keyFile := filepath.Join(rig.OpenDir(t), "key")
	rig.Must(t, os.WriteFile(keyFile, []byte(base64.StdEncoding.EncodeToString([]byte(rand.Text() + rand.Text())[:32])), 0o644)) //nolint:gosec // the daemon may be another user
	daemon := s.Serve("--secret-key-file", keyFile, "--allow-network", "127.0.0.1/32")
	for kind, connect := range connecting {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			b := browsertest.NewTab(t)
			check := func(name string) {
				if kind == "azure" {
					b.Check(name)
				}
			}
			if kind == "s3_like" {
				b.WithoutJavaScript()
			}
			b.Do(chromedp.Navigate(pageOf(daemon, kind)))
			b.Click("nav a:last-child")
			b.Click("a[href$='kind=" + kind + "']")
			b.Fill("#title", "Our warehouse")
			place, secret := connect(t, b)
			b.Sees("The test file arrived")

			b.Click("#add a")
			b.Click("[value=changes]")
			check("feed")
			b.Click("[value=schedule]")
			arrives := func(n int, name, ending string) {
				t.Helper()
				rig.WaitUntilTrue(t, s.App, "SELECT count(delivered_at) = $2 FROM pgexport.export_jobs WHERE tenant_id = $1", kind, n)
				files := place.Files()
				last := slices.Sorted(maps.Keys(files))[n-1]
				if path.Base(last) != name || !strings.HasSuffix(strings.TrimSpace(files[last]), ending) {
					t.Fatalf("the files are %q, want %s to end in %q", files, name, ending)
				}
				if kind == "s3_like" {
					b.Reload()
				}
				b.Sees(last)
			}
			b.Sees("Deliveries")
			arrives(1, "00000001-full.csv", ",Tom,f")
			s.DBA.Exec(t, "DELETE FROM pets WHERE tenant = $1 AND name = 'Tom'", kind)
			b.Click("[value^=send_now]")
			arrives(2, "00000002.csv", ",,t")
			check("deliveries")

			b.Click("[value^=send_again]")
			rig.WaitUntilTrue(t, s.App, `SELECT count(*) = 3 FROM pgexport.export_events e JOIN pgexport.export_jobs j ON j.id = job_id
				WHERE tenant_id = $1 AND kind = 'delivered'`, kind)
			b.Click("[id^=over] summary")
			b.Click("[value^=start_over]")
			arrives(3, "00000003-full.csv", ",Rex,f")
			b.Click("nav a:last-child")
			b.Sees("Add a destination")
			check("destinations")

			_, metrics := daemon.Admin("/metrics")
			if tables := jobtest.TablesHolding(t, s.DBA, secret); len(tables) > 0 || strings.Contains(daemon.Log()+metrics, secret) {
				t.Errorf("the secret is in the tables %v, the log or the metrics", tables)
			}
		})
	}
}
