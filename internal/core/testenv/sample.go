package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Recording reports whether `make record` runs the tests, to extend the compatibility record.
func Recording() bool { return os.Getenv("BATCHD_TEST_RECORD") != "" }

// Sample returns a folder with a copy of a frozen sample of a stored format.
// Only if there is none, `make record` packs the folder that create returns.
func Sample(t *testing.T, name string, create func() string) string {
	t.Helper()
	tar := func(args ...string) {
		if out, err := exec.CommandContext(t.Context(), "tar", args...).CombinedOutput(); err != nil {
			t.Fatalf("tar: %v: %s", err, out)
		}
	}
	archive := filepath.Join(Root(t), "release", "samples", name+".tar.gz")
	if _, err := os.Stat(archive); err != nil {
		if !Recording() {
			t.Fatalf("%v; `make record` makes a new sample", err)
		}
		from := create()
		if t.Failed() {
			t.FailNow()
		}
		tar("-czf", archive, "--exclude=./.tmp", "-C", from, ".")
	}
	dir := t.TempDir()
	tar("-xzf", archive, "--no-same-owner", "-C", dir)
	return dir
}
