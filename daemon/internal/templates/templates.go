// Package templates holds every word that an end user reads: the pages behind
// a link, and the mail. A directory can replace any of the files.
//
// It is not a public interface, but the files' names and the fields of Page
// and Mail are.
package templates

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	html "html/template"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	text "text/template"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

//go:embed default
var defaults embed.FS

// The pages that Set.Page renders.
const (
	Progress    = "progress.html"
	Unavailable = "unavailable.html"
)

const mailFile = "mail.txt"

var files = []string{"layout.html", "script.html", Progress, Unavailable, mailFile}

// Page is what a page may show. It has no place for a job's error text, which
// can quote any row.
type Page struct {
	Nonce     string // lets a <style> or <script> past the content security policy
	Reason    string // why there is no file
	Status    string
	ErrorCode string
	FileName  string
	Rows      int64
	Percent   int // 0 when unknown
	Seconds   int // the time left; 0 when unknown
}

// Mail is what a mail may show.
type Mail struct {
	Status    string // done or failed
	ErrorCode string
	Report    string
	FileName  string
	Rows      int64
	Bytes     int64
	URL       string
	ExpiresAt time.Time // zero while the file has no end date
}

// Set is the parsed templates.
type Set struct {
	pages *html.Template
	mail  *text.Template
}

// Load parses the built-in templates, with the files in dir, if there is one,
// in place of their namesakes.
func Load(dir string) (*Set, error) {
	sources, err := read(dir)
	if err != nil {
		return nil, err
	}
	s := &Set{pages: html.New("").Funcs(functions), mail: text.New(mailFile).Funcs(functions)}
	for _, name := range files {
		if name == mailFile {
			_, err = s.mail.Parse(sources[name])
		} else {
			_, err = s.pages.New(name).Parse(sources[name])
		}
		if err != nil {
			return nil, err
		}
	}
	return s, s.rehearse()
}

func read(dir string) (map[string]string, error) {
	builtIn, err := fs.Sub(defaults, "default")
	if err != nil {
		return nil, err
	}
	layers := []fs.FS{builtIn}
	if dir != "" {
		layers = append(layers, os.DirFS(dir))
	}
	sources := map[string]string{}
	for _, layer := range layers {
		entries, err := fs.ReadDir(layer, ".")
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", dir, errors.Unwrap(err))
		}
		for _, entry := range entries {
			name := entry.Name()
			if strings.HasPrefix(name, ".") { // as in a mounted ConfigMap
				continue
			}
			if !slices.Contains(files, name) {
				return nil, fmt.Errorf("%s holds %s, which is none of %s", dir, name, strings.Join(files, ", "))
			}
			source, err := fs.ReadFile(layer, name)
			if err != nil {
				return nil, err
			}
			sources[name] = string(source)
		}
	}
	return sources, nil
}

// rehearse renders the common cases, so that a misspelt field stops the daemon
// from starting rather than a user from downloading.
func (s *Set) rehearse() error {
	for _, status := range []string{"queued", "running", "done", "failed", "cancelled", "expired"} {
		page := Page{Reason: status, Status: status, Rows: 1, Percent: 1, Seconds: 1}
		_, progress := s.Page(Progress, page)
		_, unavailable := s.Page(Unavailable, page)
		_, _, mail := s.Mail(Mail{Status: status, ExpiresAt: time.Now()})
		if err := errors.Join(progress, unavailable, mail); err != nil {
			return err
		}
	}
	return nil
}

// Page renders Progress or Unavailable.
func (s *Set) Page(name string, page Page) ([]byte, error) {
	var out bytes.Buffer
	err := s.pages.ExecuteTemplate(&out, name, page)
	return out.Bytes(), err
}

// Mail renders a mail. The subject is a single line, whatever the file's name.
func (s *Set) Mail(mail Mail) (subject, body string, err error) {
	var head, rest strings.Builder
	err = errors.Join(s.mail.ExecuteTemplate(&head, "subject", mail), s.mail.Execute(&rest, mail))
	return strings.Join(strings.Fields(head.String()), " "), strings.TrimSpace(rest.String()) + "\n", err
}

var functions = text.FuncMap{"number": number, "size": size, "minutes": minutes}

// number groups digits as the given language does.
func number(lang string, n int64) string {
	return printer(lang).Sprintf("%d", n)
}

// size spells a number of bytes in decimal units.
func size(lang string, bytes int64) string {
	if bytes < 1000 {
		return printer(lang).Sprintf("%d B", bytes)
	}
	value, units := float64(bytes)/1000, []string{"kB", "MB", "GB", "TB"}
	for value >= 999.95 && len(units) > 1 {
		value, units = value/1000, units[1:]
	}
	return printer(lang).Sprintf("%.1f %s", value, units[0])
}

// minutes rounds a number of seconds up to whole minutes.
func minutes(seconds int) int {
	return int(math.Ceil(float64(seconds) / 60))
}

func printer(lang string) *message.Printer {
	return message.NewPrinter(language.Make(lang))
}
