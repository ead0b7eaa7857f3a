package durable

import (
	"os"
	"syscall"
)

// Unlock lets go of a file's flock, and closes it. Closing alone would leave the
// lock with any child process that is between its fork and its exec.
func Unlock(f *os.File) {
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN)
	f.Close()
}
