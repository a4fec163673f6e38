package attach

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"pgexport/jobs/compress"
	"pgexport/jobs/internal/scratch"
	"pgexport/jobs/store"
)

// fetchesAtOnce hides a bucket's wait for each first byte.
const fetchesAtOnce = 32

// copyFiles adds the files to the zip in the order that the rows first named them, while those after them are fetched.
func (z *zipper) copyFiles(zip *compress.Zip) error {
	ctx, stop := context.WithCancel(z.ctx)
	ring := make([]fetch, fetchesAtOnce)
	defer func() {
		stop()
		for i := range ring {
			ring[i].running.Wait()
			ring[i].close()
		}
	}()

	total, files, taken := int(z.used.files), z.files.Reader(), &names{taken: newIndex()}
	z.memberEnds, taken.clashes = make([]uint32, 1, total+1), make([]uint32, 0, total)
	for i := range total + len(ring) {
		f := &ring[i%len(ring)]
		if i >= len(ring) {
			f.running.Wait()
			if err := z.add(ctx, zip, f, taken); err != nil {
				return err
			}
			f.close()
			z.memberEnds = append(z.memberEnds, uint32(z.members.Size()))
			z.Tally.Done.Add(1)
		}
		if i < total {
			body, err := scratch.ReadRecord(files, nil)
			if err == nil {
				f.reference, err = parseReference(body, len(z.columns))
			}
			if err != nil {
				return err
			}
			f.origin = z.origins[z.columns[f.column].place]
			f.running.Go(func() { f.err = f.begin(ctx) })
		}
	}
	return nil
}

// add puts a fetched file in the zip, or among those that are missing.
func (z *zipper) add(ctx context.Context, zip *compress.Zip, f *fetch, taken *names) error {
	c := z.columns[f.column]
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(f.err, fs.ErrNotExist):
		return z.noteMissing(c.name, f.name)
	case f.err != nil:
		return z.unreadable(c, f.err)
	}
	if err := z.count(c.table, usage{bytes: f.size}); err != nil {
		return err
	}
	z.found++
	name := taken.take(f.reference)
	if _, err := io.WriteString(z.members, name); err != nil {
		return err
	}
	if f.isWhole() {
		return zip.Add(name, &f.packed)
	}

	member, err := zip.Create(name, f.level)
	for err == nil {
		if _, err = member.Write(f.chunk); err != nil || f.isWhole() {
			break
		}
		if err = f.next(ctx); err != nil {
			return z.unreadable(c, err)
		}
	}
	return err
}

func (z *zipper) noteMissing(column, name string) error {
	entry, err := json.Marshal(struct {
		Column string `json:"column"`
		Name   string `json:"name"`
	}{column, name})
	lead := ",\n"
	if z.missing.Size() == 0 {
		lead = "\n"
	}
	if err == nil {
		_, err = fmt.Fprintf(z.missing, "%s%s", lead, entry)
	}
	return err
}

// unreadable keeps only the root cause. The errors around it have the file's name, which is a row's value and not for the log.
func (z *zipper) unreadable(c column, err error) error {
	if cause := context.Cause(z.ctx); cause != nil {
		return cause
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return &store.Error{Op: "read an attachment from", Location: z.places[c.place].URL, Err: err}
}
