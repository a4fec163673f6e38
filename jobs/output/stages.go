package output

import (
	"cmp"
	"io"

	"pgexport/jobs/compress"
	"pgexport/jobs/format"
)

// stages turn rows into the bytes of a file, or of a member of one.
type stages struct {
	encoder    format.Encoder
	compressor io.WriteCloser
}

func (s *stages) open(w io.Writer, rows format.Format, compression, entryName string) (err error) {
	if s.compressor, err = compress.NewWriter(w, compression, entryName); err != nil {
		return err
	}
	s.encoder, err = rows.NewEncoder(s.compressor, false)
	return err
}

// close ends whatever is open, and may be repeated.
func (s *stages) close() (warnings format.Warnings, err error) {
	if s.encoder != nil {
		err = s.encoder.Close()
		warnings = s.encoder.Warnings()
	}
	if s.compressor != nil {
		err = cmp.Or(err, s.compressor.Close())
	}
	*s = stages{}
	return warnings, err
}
