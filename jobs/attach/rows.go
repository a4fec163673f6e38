package attach

import (
	"context"
	"encoding/binary"
	"io"
	"strconv"

	"pgexport/jobs/format/table"
	"pgexport/jobs/internal/scratch"
)

// WriteRow keeps the row, and after it the file's number for each of its tokens.
func (z *zipper) WriteRow(row []byte) error {
	z.tables[z.current].rows++
	if err := z.rows.WriteRecord(row); err != nil {
		return err
	}
	for t, found := nextToken(row, z.mark, 0); found; t, found = nextToken(row, z.mark, t.end) {
		r, err := parseReference(t.body, len(z.columns))
		if err != nil {
			return err
		}
		c := z.columns[r.column]
		number, isNew := z.known.number(strconv.Itoa(c.place) + "/" + r.name)
		if isNew {
			z.Tally.Named.Add(1)
			if err := z.count(c.table, usage{files: 1}); err != nil {
				return err
			}
			if err := z.files.WriteRecord(t.body); err != nil {
				return err
			}
		}
		if err := z.rows.WriteNumber(uint64(number)); err != nil {
			return err
		}
	}
	return nil
}

// writeRows gives the archive the rows that have waited.
func (z *zipper) writeRows() (err error) {
	var row []byte
	rows := z.rows.Reader()
	for _, t := range z.tables {
		for range t.rows {
			if err := context.Cause(z.ctx); err != nil {
				return err
			}
			if row, err = scratch.ReadRecord(rows, row); err != nil {
				return err
			}
			if row, err = z.fill(row, t.Format.(table.Editor), rows); err != nil {
				return err
			}
			if err := z.Archive.WriteRow(row); err != nil {
				return err
			}
		}
		warnings, err := z.Bundle.Next()
		if err != nil {
			return err
		}
		for column, counts := range warnings {
			z.warnings.Merge(table.Warnings{t.Prefix + column: counts})
		}
	}
	return nil
}

// fill replaces each token with its member's name, or with NULL.
func (z *zipper) fill(row []byte, editor table.Editor, numbers io.ByteReader) ([]byte, error) {
	for t, found := nextToken(row, z.mark, 0); found; {
		number, err := binary.ReadUvarint(numbers)
		if err != nil {
			return nil, err
		}
		var member []byte
		if start, end := z.memberEnds[number], z.memberEnds[number+1]; start < end {
			member = make([]byte, end-start)
			_, err = z.members.ReadAt(member, int64(start))
		} else {
			var r reference
			r, err = parseReference(t.body, len(z.columns))
			z.warnings.Add(z.columns[r.column].name, table.FileMissing)
		}
		if err != nil {
			return nil, err
		}
		after := len(row) - t.end
		row = editor.SetText(row, t.start, t.end, member)
		t, found = nextToken(row, z.mark, len(row)-after)
	}
	return row, nil
}
