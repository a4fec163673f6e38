package run

import (
	"cmp"
	"path/filepath"
	"strings"

	"pgexport/daemon/internal/exit"
	"pgexport/jobs/format"
)

// FileKind is what a file's name and the flags say of its content. A field that
// neither decides is empty.
type FileKind struct{ Format, Compression, Delimiter string }

var compressionExtensions = map[string]string{".gz": "gzip", ".zst": "zstd", ".zip": "zip"}

func kindOfExtension(extension string) (FileKind, bool) {
	if extension == ".tsv" {
		return FileKind{Format: "csv", Delimiter: "tab"}, true
	}
	kind, known := format.Named(strings.TrimPrefix(strings.Replace(extension, ".ndjson", ".jsonl", 1), "."))
	return FileKind{Format: kind.Name}, known
}

// FileKindOf refuses flags that would make the name lie.
func FileKindOf(path, format, compression string) (FileKind, error) {
	format, compression = strings.ToLower(strings.TrimSpace(format)), strings.ToLower(strings.TrimSpace(compression))

	name := strings.ToLower(filepath.Base(path))
	packed := compressionExtensions[filepath.Ext(name)]
	if packed != "" {
		name = strings.TrimSuffix(name, filepath.Ext(name))
	}
	extension := filepath.Ext(name)
	kind, known := kindOfExtension(extension)
	if kind.Compression = packed; known && packed == "" {
		kind.Compression = "none"
	}

	switch {
	case !known && extension != "" && format == "":
		return kind, exit.Errorf(exit.Usage, "%s names no format: end it in .csv, .tsv, .xlsx, .jsonl or .parquet, or give --format", path)
	case format != "" && known && format != kind.Format:
		return kind, exit.Errorf(exit.Usage, "%s is the name of a file in %s, not %s: change it, or drop --format", path, kind.Format, format)
	case compression != "" && kind.Compression != "" && compression != kind.Compression:
		return kind, exit.Errorf(exit.Usage, "%s does not fit the compression %s: a compressed file ends in .gz, .zst or .zip", path, compression)
	}
	kind.Format, kind.Compression = cmp.Or(kind.Format, format), cmp.Or(kind.Compression, compression)
	return kind, nil
}
