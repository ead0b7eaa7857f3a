package records

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
)

// Format is a file format, named by its usual extension.
type Format string

// The formats. All can be read; JSONL, Parquet and Arrow can be written.
const (
	JSONL   Format = "jsonl"
	JSON    Format = "json"
	CSV     Format = "csv"
	TSV     Format = "tsv"
	Parquet Format = "parquet"
	Arrow   Format = "arrow"
	// ArrowStream is for writing Arrow without a footer. It is read as Arrow.
	ArrowStream Format = "arrows"
)

var extensions = map[string]Format{
	".jsonl": JSONL, ".ndjson": JSONL, ".json": JSON,
	".csv": CSV, ".tsv": TSV,
	".parquet": Parquet, ".pq": Parquet,
	".arrow": Arrow, ".arrows": Arrow, ".feather": Arrow, ".ipc": Arrow,
}

// The first bytes of the binary formats.
var (
	gzipMagic        = []byte("\x1f\x8b")
	parquetMagic     = []byte("PAR1")
	arrowFileMagic   = []byte("ARROW1")
	arrowStreamMagic = []byte("\xff\xff\xff\xff")
)

// OutputFormat returns the format that a path's extension asks for. Standard
// output, "" or "-", is JSONL.
func OutputFormat(path string) (Format, error) {
	if path == "" || path == "-" {
		return JSONL, nil
	}
	switch f := extensions[strings.ToLower(filepath.Ext(path))]; f {
	case JSONL, Parquet, Arrow:
		return f, nil
	}
	return "", fmt.Errorf("cannot tell which format to write to %s; end its name in .parquet, .arrow or .jsonl", path)
}

// inputFormat goes by the name, and failing that by the first bytes.
func inputFormat(name string, head []byte) Format {
	name = strings.TrimSuffix(strings.ToLower(name), ".gz")
	if f, ok := extensions[filepath.Ext(name)]; ok {
		return f
	}
	switch {
	case bytes.HasPrefix(head, parquetMagic):
		return Parquet
	case bytes.HasPrefix(head, arrowFileMagic), bytes.HasPrefix(head, arrowStreamMagic):
		return Arrow
	}
	return "" // text, which shows its format once decoded
}
