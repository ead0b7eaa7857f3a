package durable

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteback asks for a range of f to be written, and does not wait. A
// failure is left for Sync to report.
func startWriteback(f *os.File, offset, n int64) {
	_ = unix.SyncFileRange(int(f.Fd()), offset, n, unix.SYNC_FILE_RANGE_WRITE)
}
