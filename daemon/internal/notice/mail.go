package notice

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	netmail "net/mail"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/wneessen/go-mail"

	"pgexport/daemon/internal/templates"
	"pgexport/jobs"
)

// Mail sends each job's notify_email a link to its file, or word that it failed.
type Mail struct {
	db        *jobs.DB
	server    smtpServer
	from      *netmail.Address
	templates *templates.Set
}

// NewMail checks the two flags. It does not connect.
func NewMail(db *jobs.DB, smtpURL, from string, set *templates.Set) (*Mail, error) {
	server, err := parseSMTP(smtpURL)
	if err != nil {
		return nil, fmt.Errorf("--smtp-url: %w", err)
	}
	address, err := netmail.ParseAddress(from)
	if err != nil {
		return nil, fmt.Errorf(`--mail-from is %q, but must be an address such as "Shop <exports@shop.example>"`, from)
	}
	return &Mail{db: db, server: server, from: address, templates: set}, nil
}

// Kind implements Channel.
func (*Mail) Kind() string { return "mail" }

// Send implements Channel.
func (m *Mail) Send(ctx context.Context, notice jobs.Notice) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	client, err := m.server.dial(ctx)
	if err != nil {
		return fmt.Errorf("connect to the mail server: %w", err)
	}
	defer client.Close()

	// Only now, so that a server that is down costs no link.
	message, err := m.compose(ctx, notice)
	if err != nil {
		return err
	}
	if err := client.Send(message); err != nil {
		// A server's words, and the library's, tend to repeat the address.
		if refusal, ok := errors.AsType[*mail.SendError](err); ok {
			return fmt.Errorf("%s: reply %d %s", refusal.Reason, refusal.ErrorCode(), refusal.EnhancedStatusCode())
		}
		return err
	}
	return nil
}

func (m *Mail) compose(ctx context.Context, notice jobs.Notice) (*mail.Msg, error) {
	found, err := m.db.PrepareMail(ctx, notice)
	if err != nil {
		return nil, fmt.Errorf("prepare mail: %w", err)
	}
	if len(found) == 0 {
		return nil, errMoot
	}
	job := found[0]
	content := templates.Mail{
		Status: job.Status, ErrorCode: job.ErrorCode, Report: job.Report,
		FileName: job.FileName, Rows: job.Rows, Bytes: job.Bytes, URL: job.URL,
	}
	if job.ExpiresAt != nil {
		content.ExpiresAt = *job.ExpiresAt
	}
	subject, body, err := m.templates.Mail(content)
	if err != nil {
		return nil, err
	}

	message := mail.NewMsg(mail.WithNoDefaultUserAgent())
	message.FromMailAddress(m.from)
	if err := message.To(job.Recipient); err != nil {
		return nil, errors.New("notify_email is not an address")
	}
	// The attempt is in the id because each has its own link.
	domain := m.from.Address[strings.LastIndex(m.from.Address, "@"):]
	message.SetMessageIDWithValue(fmt.Sprintf("%s.%d%s", notice.ID, notice.Attempt, domain))
	message.SetGenHeader("Auto-Submitted", "auto-generated") // no out-of-office replies
	message.Subject(subject)
	message.SetBodyString(mail.TypeTextPlain, body)
	return message, nil
}

// smtpServer is a parsed --smtp-url.
type smtpServer struct {
	host        string
	port        int
	user        *url.Userinfo
	tls         *tls.Config // nil: plain text
	implicitTLS bool
}

// parseSMTP never quotes the URL, which holds a password.
func parseSMTP(raw string) (smtpServer, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Hostname() == "" || (u.Scheme != "smtp" && u.Scheme != "smtps") ||
		strings.Trim(u.Path, "/") != "" || u.Fragment != "" || strings.Contains(u.RawQuery, "@") {
		return smtpServer{}, errors.New("must be smtp://user:password@host:587 or smtps://user:password@host:465, " +
			"with / ? # and % in the password percent-encoded")
	}
	server := smtpServer{
		host:        u.Hostname(),
		port:        587,
		user:        u.User,
		tls:         &tls.Config{ServerName: u.Hostname(), MinVersion: tls.VersionTLS12},
		implicitTLS: u.Scheme == "smtps",
	}
	if server.implicitTLS {
		server.port = 465
	}
	if u.Port() != "" {
		port, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil || port == 0 {
			return smtpServer{}, errors.New("the port must be from 1 to 65535")
		}
		server.port = int(port)
	}

	query := u.Query()
	switch {
	case len(query) == 0:
	case len(query) == 1 && query.Has("ca"):
		server.tls.RootCAs, err = readCertificates(query.Get("ca"))
	case len(query) == 1 && query.Get("tls") == "off" && !server.implicitTLS:
		server.tls = nil
	default:
		err = errors.New("it may end in ?ca=FILE or, for smtp://, in ?tls=off, and in nothing else")
	}
	return server, err
}

func readCertificates(file string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(file) //nolint:gosec // the operator's own choice
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", file)
	}
	return pool, nil
}

// dial opens a session that ends with ctx. The library alone would heed ctx
// only while connecting, and leave the socket open after a refused login.
func (s smtpServer) dial(ctx context.Context) (*mail.Client, error) {
	options := []mail.Option{
		mail.WithPort(s.port),
		mail.WithTimeout(sendTimeout),
		mail.WithoutNoop(),
		mail.WithoutRset(),
		mail.WithDialContextFunc(func(_ context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			if s.implicitTLS {
				return tls.Client(conn, s.tls), nil
			}
			return conn, nil
		}),
	}
	if s.tls == nil || s.implicitTLS {
		options = append(options, mail.WithTLSPolicy(mail.NoTLS)) // that is, no STARTTLS
	} else {
		options = append(options, mail.WithTLSPolicy(mail.TLSMandatory), mail.WithTLSConfig(s.tls))
	}
	if s.user != nil {
		password, _ := s.user.Password()
		options = append(options, mail.WithUsername(s.user.Username()), mail.WithPassword(password),
			mail.WithOpportunisticSMTPAuth(mail.SMTPAuthPlain, mail.SMTPAuthLogin, mail.SMTPAuthSCRAMSHA256, mail.SMTPAuthCramMD5))
	}
	client, err := mail.NewClient(s.host, options...)
	if err != nil {
		return nil, err
	}
	return client, client.DialWithContext(ctx)
}
