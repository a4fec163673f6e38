package notice

import (
	"context"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgexport/daemon/internal/notice/smtptest"
	"pgexport/daemon/internal/templates"
	"pgexport/jobs"
	"pgexport/sql/pgtest"
	"pgexport/sql/pgtest/jobtest"
)

const forAnn = `{"notify_email": "ann@example.com"}`

func (o office) mail(t *testing.T, url string) *Mail {
	t.Helper()
	set, err := templates.Load("")
	must(t, err)
	mail, err := NewMail(o.db, url, "Shöp <exports@shop.example>", set)
	must(t, err)
	return mail
}

func TestMailCarriesALinkThatLastsAsLongAsTheFile(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	for _, security := range []smtptest.Security{smtptest.StartTLS, smtptest.ImplicitTLS, smtptest.NoTLS} {
		server := smtptest.New(t, security)
		job := o.Add(t, forAnn).Start(t).Finish(t, []byte("abc"))
		job.Set(t, `file_name = E'März\r\nBcc: eve@example.com'`)
		if log := o.drain(t, o.mail(t, server.URL)); len(server.Inbox) != 1 || o.pending(t, "mail") != 0 {
			t.Fatalf("%s got %d mails: %s", server.URL, len(server.Inbox), log)
		}

		got := <-server.Inbox
		from, err := got.Header.AddressList("From")
		if err != nil || from[0].Name != "Shöp" || !slices.Equal(got.To, []string{"ann@example.com"}) ||
			got.Subject != "Your export is ready: März Bcc- eve@example.com.csv" || got.Encrypted == (security == smtptest.NoTLS) {
			t.Errorf("%s got %+v", server.URL, got)
		}
		token := regexp.MustCompile(`[0-9a-f]{64}`).FindString(got.Body)
		job.Age(t, "40 hours")
		if !pgtest.Value[bool](t, o.Daemon, "SELECT status = 'done' AND NOT lapsed FROM pgexport.find_link(sha256($1))", []byte(token)) {
			t.Errorf("no working link in %s", got.Body)
		}
	}
}

func TestMailSaysOnlyWhatIsStillTrue(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	server := smtptest.New(t, smtptest.StartTLS)
	o.Add(t, forAnn).Start(t).Fail(t, "timeout")
	retried := o.Add(t, forAnn).Start(t).Fail(t, "query_failed").Call(t, "retry")
	o.Add(t, forAnn).Start(t).Finish(t, nil).Set(t, "expires_at = now()")

	o.drain(t, o.mail(t, server.URL))
	if len(server.Inbox) != 1 || o.pending(t, "mail") != 0 || len(retried.Events(t, "notice_abandoned")) != 1 {
		t.Fatalf("got %d mails, and %d are left", len(server.Inbox), o.pending(t, "mail"))
	}
	got := <-server.Inbox
	if !strings.Contains(got.Body, "Code: timeout") || strings.Contains(got.Body, jobtest.Secret) || strings.Contains(got.Body, "/download/") {
		t.Errorf("got %s", got.Body)
	}
}

func TestMailThatCannotGoSafelyIsKept(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	secure, plain := smtptest.New(t, smtptest.StartTLS), smtptest.New(t, smtptest.NoTLS)
	job := o.Add(t, `{"notify_email": "ann@refused.example"}`).Start(t).Finish(t, nil)
	untrusted, _, _ := strings.Cut(secure.URL, "?")

	for _, c := range []struct {
		url, want string
		links     int
	}{
		{untrusted, "certificate", 0},
		{strings.TrimSuffix(plain.URL, "?tls=off"), "does not support STARTTLS", 0},
		{strings.Replace(secure.URL, "hunter2", "hunter22", 1), "535", 0},
		{secure.URL, "reply 550", 1},
	} {
		log := o.drain(t, o.mail(t, c.url))
		if !strings.Contains(log, c.want) || strings.Contains(log, "hunter2") || strings.Contains(log, "ann@") {
			t.Errorf("want %q, and no password or address: %s", c.want, log)
		}
		if links := len(job.Events(t, "link_made")); o.pending(t, "mail") != 1 || links != c.links {
			t.Errorf("%s: %d mails are left, and %d links were made", c.want, o.pending(t, "mail"), links)
		}
	}
}

func TestASilentMailServerIsHungUpOn(t *testing.T) {
	t.Parallel()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	ctx, cancel := context.WithCancel(t.Context())
	mail := office{}.mail(t, "smtp://"+listener.Addr().String())
	sent := make(chan error)
	go func() { sent <- mail.Send(ctx, jobs.Notice{}) }()

	conn, err := listener.Accept()
	must(t, err)
	defer conn.Close()
	cancel()
	if err := <-sent; err == nil || strings.Contains(err.Error(), "timeout") {
		t.Errorf("got %v, want it to end with its context", err)
	}
}

func TestBadMailFlags(t *testing.T) {
	for _, c := range []struct{ url, from, want string }{
		{"mail.example:587", "a@shop.example", "smtp://"},
		{"smtp://a:hunter2/x@mail.example", "a@shop.example", "percent-encoded"},
		{"smtp://a:25#hunter2@mail.example", "a@shop.example", "percent-encoded"},
		{"smtp://a:25?hunter2@mail.example", "a@shop.example", "percent-encoded"},
		{"smtp://a:hunter2@mail.example:70000", "a@shop.example", "port"},
		{"smtps://mail.example?tls=off", "a@shop.example", "?ca=FILE"},
		{"smtp://mail.example?ca=mail_test.go", "a@shop.example", "no PEM certificate"},
		{"smtp://mail.example", "", "--mail-from"},
	} {
		_, err := NewMail(nil, c.url, c.from, nil)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s, %q: got %v", c.url, c.from, err)
		}
	}
}
