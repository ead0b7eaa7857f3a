// Package plaintext reads the small text files that people write, and makes
// others' text safe to print.
package plaintext

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	bom "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrTooLong matches the refusal of a text past its limit.
var ErrTooLong = errors.New("longer than the limit")

// Read returns up to limit bytes of text, without a byte order mark. UTF-16
// that has one becomes UTF-8. The name is for messages.
func Read(r io.Reader, name string, limit int64) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, bom.BOMOverride(transform.Nop)), limit+1))
	if int64(len(text)) > limit {
		return nil, fmt.Errorf("%s is %w of %d bytes; give less", name, ErrTooLong, limit)
	}
	return text, err
}

// ReadFile is Read for a file.
func ReadFile(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(file, path, limit)
}

// Line keeps text from steering a terminal, or from passing for lines of ours.
func Line(text string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsControl(c) && c != '\t' {
			return unicode.ReplacementChar
		}
		return c
	}, text)
}
