package notice

import (
	"context"
	"errors"
	"fmt"
	netmail "net/mail"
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
