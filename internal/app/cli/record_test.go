package cli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"batchd/internal/core/testenv"
)

// TestRecord holds each public surface to its list in release/record: see docs/compatibility.md.
func TestRecord(t *testing.T) {
	for name, list := range surfaces {
		t.Run(name, func(t *testing.T) {
			var today lines
			list(t, &today)
			if err := keep(filepath.Join(testenv.Root(t), "release", "record", name+".txt"), today, testenv.Recording()); err != nil {
				t.Error(err)
			}
		})
	}
}

// keep compares today's lines with a file's. It may extend the file, but never drops a line.
func keep(path string, today []string, extend bool) error {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	recorded := slices.Sorted(strings.FieldsFuncSeq(string(text), func(c rune) bool { return c == '\n' || c == '\r' }))
	today = slices.Compact(slices.Sorted(slices.Values(today)))
	gone, added := missing(recorded, today), missing(today, recorded)
	switch {
	case gone != "":
		return errors.New("users rely on these, which are gone or changed; put them back:" + gone)
	case added == "":
		return nil
	case !extend:
		return errors.New("these are new; if they are to stay for good, run `make record`:" + added)
	}
	return os.WriteFile(path, []byte(strings.Join(today, "\n")+"\n"), 0o666)
}

func missing(some, sorted []string) (list string) {
	for _, line := range some {
		if _, found := slices.BinarySearch(sorted, line); !found {
			list += "\n" + line
		}
	}
	return list
}

func TestTheRecordOnlyGrows(t *testing.T) {
	path := filepath.Join(t.TempDir(), "list.txt")
	for _, step := range []struct {
		today      string
		extend     bool
		says, file string
	}{
		{"b a a", true, "", "a\nb\n"},
		{"a b", false, "", "a\nb\n"},
		{"a b c", false, "`make record`:\nc", "a\nb\n"},
		{"a c", false, "put them back:\nb", "a\nb\n"},
		{"a c", true, "put them back:\nb", "a\nb\n"},
		{"c a b", true, "", "a\nb\nc\n"},
	} {
		err := keep(path, strings.Fields(step.today), step.extend)
		file, _ := os.ReadFile(path)
		if (err == nil) != (step.says == "") || err != nil && !strings.HasSuffix(err.Error(), step.says) || string(file) != step.file {
			t.Errorf("%+v: got %v and %q", step, err, file)
		}
	}
}
