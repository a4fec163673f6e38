package rig

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"
)

func FirstSheet(t testing.TB, file []byte) [][]string {
	t.Helper()
	workbook, err := excelize.OpenReader(bytes.NewReader(file))
	Must(t, err)
	defer workbook.Close()
	rows, err := workbook.GetRows(workbook.GetSheetName(0))
	Must(t, err)
	return rows
}

// ExportData exports a request in the data profile.
func (s *Site) ExportData(request string) []byte {
	s.T.Helper()
	return s.Export(`{"options": {"profile": "data"}, ` + request + `}`)
}

// WantCopyOf compares a file with what psql gives for a query.
func (s *Site) WantCopyOf(query string, file []byte) {
	s.T.Helper()
	want := s.Exporter.Psql(s.T, "-c", "SET TimeZone = UTC", "-c", "COPY ("+query+") TO STDOUT (FORMAT csv, HEADER)")
	if !bytes.Equal(file, want) {
		s.T.Errorf("the file has %d bytes, and differs from the %d of psql's COPY (%s)", len(file), len(want), query)
	}
}

// OnlyMember unpacks a gzip file as the readers do that stop after its first member.
func OnlyMember(t testing.TB, file []byte) []byte {
	t.Helper()
	rest := bytes.NewReader(file)
	member, err := gzip.NewReader(rest)
	Must(t, err)
	member.Multistream(false)
	content, err := io.ReadAll(member)
	Must(t, err)
	if rest.Len() > 0 {
		t.Fatalf("%d bytes follow the first gzip member", rest.Len())
	}
	return content
}

// CopyOut returns what the profile data must give for a query.
func (s *Site) CopyOut(query string) []byte {
	s.T.Helper()
	return s.DBA.Psql(s.T, "-c", "SET TimeZone = UTC", "-c", "COPY ("+query+") TO STDOUT (FORMAT csv, HEADER)")
}

// File reads a done job's file from disk, and checks it against the row.
func (s *Site) File(j Job) []byte {
	s.T.Helper()
	location, err := url.Parse(j.FileLocation)
	Must(s.T, err)
	content, err := os.ReadFile(location.Path)
	Must(s.T, err)
	if hash := fmt.Sprintf("%x", sha256.Sum256(content)); hash != j.FileSHA256 || int64(len(content)) != j.BytesDone {
		s.T.Fatalf("the file has %d bytes and the hash %s, and its row is %+v", len(content), hash, j)
	}
	return content
}

// Stored returns the paths of the files in the directory, without the store's marker.
func (s *Site) Stored() []string {
	s.T.Helper()
	var paths []string
	Must(s.T, filepath.WalkDir(s.Storage, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".pgexport") {
			paths = append(paths, path)
		}
		return nil // the janitor may be removing a directory
	}))
	return paths
}
