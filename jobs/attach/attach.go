// Package attach puts the files that rows name into their job's zip.
//
// A cell cannot be written before its file has been found, and no snapshot is to last while files
// are copied. So the rows wait in a temporary file, as COPY sent them, with a token in each such
// cell. When the source has been left, the files are copied, and then the rows follow them.
package attach

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync/atomic"

	"pgexport/jobs/format"
	"pgexport/jobs/format/table"
	"pgexport/jobs/internal/scratch"
	"pgexport/jobs/output"
	"pgexport/jobs/source"
	"pgexport/jobs/store"
)

// Opener connects to a place. If that is a folder which is not there, the error matches fs.ErrNotExist.
type Opener func(context.Context, Place) (store.Origin, error)

// Tally counts the files that the rows have named, and those that were copied or found missing.
type Tally struct{ Named, Done atomic.Int64 }

// Table is the rows of one report.
type Table struct {
	format.Format // fitted to Spec.Shown
	Spec
	Selected []source.Column
	Prefix   string // of its columns in warnings
}

// Job is what a zip with attachments is made of.
type Job struct {
	Tables  []Table
	Archive *output.Archive
	Bundle  format.Bundle // the archive, or the workbook that is its one member
	Open    Opener
	Tally   *Tally
}

// zipper is the format of such a zip. It has one encoder: itself.
type zipper struct {
	Job
	ctx     context.Context
	mark    []byte // starts each token, and is in no value since nobody can guess it
	tables  []*spooled
	current int
	columns []column // of all tables
	places  []Place
	origins []store.Origin // by place; nil for a tenant's that is not there

	out      io.Writer
	known    *index // the files, by place and name
	used     usage
	found    int64
	warnings format.Warnings

	rows, files, members, missing, directory *scratch.File
	memberEnds                               []uint32 // in members, by file; a missing one has no name there
}

// spooled is a table, and how much of it waits.
type spooled struct {
	Table
	cells table.Projection
	rows  int64
	used  usage
}

// column is a Column of one table.
type column struct {
	name  string // as in warnings
	table *spooled
	place int
}

// New returns the format of the job's zip. Closing its encoder copies the files, unless ctx has ended.
func New(ctx context.Context, job Job) format.Bundle {
	z := &zipper{Job: job, ctx: ctx, mark: []byte(rand.Text()), known: newIndex()}
	for _, t := range job.Tables {
		s := &spooled{Table: t}
		for i, c := range t.shown(t.Selected) {
			cell := table.Ref(i)
			if files, hasFiles := t.Columns[c.Name]; hasFiles {
				title := "NULL"
				if files.NameColumn != "" {
					title = table.Ref(position(t.Selected, files.NameColumn))
				}
				if !slices.Contains(z.places, files.Place) {
					z.places = append(z.places, files.Place)
				}
				cell = tokenSQL(string(z.mark), len(z.columns), cell, title)
				z.columns = append(z.columns, column{t.Prefix + c.Name, s, slices.Index(z.places, files.Place)})
			}
			s.cells = append(s.cells, cell)
		}
		z.tables = append(z.tables, s)
	}
	return z
}

func (z *zipper) Copy(rows string) string {
	t := z.tables[z.current]
	return t.Copy(t.cells.OverAll(rows, len(t.Selected)))
}

func (z *zipper) Binary() bool              { return z.tables[z.current].Binary() }
func (*zipper) Appendable() bool            { return false }
func (z *zipper) Warnings() format.Warnings { return z.warnings }

// NewEncoder opens the places, so that a wrong one costs no reading.
func (z *zipper) NewEncoder(w io.Writer, _ bool) (_ format.Encoder, err error) {
	z.out = w
	for _, file := range z.scratchFiles() {
		if *file, err = scratch.New(); err != nil {
			z.release()
			return nil, err
		}
	}
	for _, place := range z.places {
		origin, err := z.Open(z.ctx, place)
		if err != nil && (!place.PerTenant || !errors.Is(err, fs.ErrNotExist)) {
			z.release()
			return nil, &store.Error{Op: "read attachments from", Location: place.URL, Err: err}
		}
		z.origins = append(z.origins, origin)
	}
	return z, nil
}

func (z *zipper) scratchFiles() []**scratch.File {
	return []**scratch.File{&z.rows, &z.files, &z.members, &z.missing, &z.directory}
}

func (z *zipper) release() {
	for _, file := range z.scratchFiles() {
		if *file != nil {
			_ = (*file).Close()
		}
	}
	for _, origin := range z.origins {
		if origin != nil {
			_ = origin.Close()
		}
	}
}

// Next has no warnings yet.
func (z *zipper) Next() (format.Warnings, error) {
	z.current = min(z.current+1, len(z.tables)-1)
	return nil, nil
}

func (z *zipper) Close() error {
	defer z.release()
	if err := context.Cause(z.ctx); err != nil {
		return err
	}
	z.known = nil // the members' names need its room
	zip := z.Archive.NewZip(z.out, z.directory)
	defer zip.Abandon()
	if err := z.copyFiles(zip); err != nil {
		return err
	}
	err := z.Archive.Continue(zip, z.writeManifest)
	if err == nil {
		err = z.writeRows()
	}
	if err != nil {
		z.Archive.Abandon()
		return err
	}
	return z.Archive.Close()
}

// writeManifest writes the manifest's keys for attachments.
func (z *zipper) writeManifest(w io.Writer) error {
	if _, err := fmt.Fprintf(w, `"attachments": {"files": %d, "bytes": %d, "missing": [`, z.found, z.used.bytes); err != nil {
		return err
	}
	if _, err := z.missing.WriteTo(w); err != nil {
		return err
	}
	_, err := io.WriteString(w, "]}, ")
	return err
}
