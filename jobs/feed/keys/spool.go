package keys

import "pgexport/jobs/internal/scratch"

// Spool is lists in a temporary file.
type Spool struct {
	*Writer
	file *scratch.File
}

func NewSpool() (*Spool, error) {
	file, err := scratch.New()
	if err != nil {
		return nil, err
	}
	return &Spool{NewWriter(file), file}, nil
}

// Reread ends the list, and returns a reader of the spool from its start.
func (s *Spool) Reread() (*Reader, error) {
	err := s.End()
	return NewReader(s.file.Reader(), 64<<10), err
}

func (s *Spool) Close() error { return s.file.Close() }
