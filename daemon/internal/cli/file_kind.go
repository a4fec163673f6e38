package cli

import (
	"cmp"
	"path/filepath"
	"strings"

	"pgexport/jobs/format"
)

// fileKind is what a file's name and the flags say of its content. A field that
// neither decides is empty.
type fileKind struct{ format, compression, delimiter string }

var compressionExtensions = map[string]string{".gz": "gzip", ".zst": "zstd", ".zip": "zip"}

func kindOfExtension(extension string) (fileKind, bool) {
	if extension == ".tsv" {
		return fileKind{format: "csv", delimiter: "tab"}, true
	}
	kind, known := format.Named(strings.TrimPrefix(strings.Replace(extension, ".ndjson", ".jsonl", 1), "."))
	return fileKind{format: kind.Name}, known
}

// fileKindOf refuses flags that would make the name lie.
func fileKindOf(path, format, compression string) (fileKind, error) {
	format, compression = strings.ToLower(strings.TrimSpace(format)), strings.ToLower(strings.TrimSpace(compression))

	name := strings.ToLower(filepath.Base(path))
	packed := compressionExtensions[filepath.Ext(name)]
	if packed != "" {
		name = strings.TrimSuffix(name, filepath.Ext(name))
	}
	extension := filepath.Ext(name)
	kind, known := kindOfExtension(extension)
	if kind.compression = packed; known && packed == "" {
		kind.compression = "none"
	}

	switch {
	case !known && extension != "" && format == "":
		return kind, exitf(exitUsage, "%s names no format: end it in .csv, .tsv, .xlsx, .jsonl or .parquet, or give --format", path)
	case format != "" && known && format != kind.format:
		return kind, exitf(exitUsage, "%s is the name of a file in %s, not %s: change it, or drop --format", path, kind.format, format)
	case compression != "" && kind.compression != "" && compression != kind.compression:
		return kind, exitf(exitUsage, "%s does not fit the compression %s: a compressed file ends in .gz, .zst or .zip", path, compression)
	}
	kind.format, kind.compression = cmp.Or(kind.format, format), cmp.Or(kind.compression, compression)
	return kind, nil
}
