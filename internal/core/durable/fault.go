package durable

import (
	"os"
	"sync/atomic"
)

var interceptor atomic.Pointer[func(op, path string) error]

// Intercept is for tests. Until restore is called, every step that can fail on
// a full disk first calls fail, perhaps concurrently, and returns its error if
// it gives one. The steps are "create", "write", "sync", "name", "mkdir" and
// "syncdir"; path is the file's final name.
func Intercept(fail func(op, path string) error) (restore func()) {
	previous := interceptor.Swap(&fail)
	return func() { interceptor.Store(previous) }
}

func step(op, path string, do func() error) error {
	if fail := interceptor.Load(); fail != nil {
		if err := (*fail)(op, path); err != nil {
			return err
		}
	}
	return do()
}

type checkedWriter struct {
	file *os.File
	path string
	// The disk has been asked for the bytes before started.
	started, written int64
}

// writebackBytes bounds what a large file's last sync has left to write.
const writebackBytes = 8 << 20

func (w *checkedWriter) Write(p []byte) (n int, err error) {
	err = step("write", w.path, func() error {
		n, err = w.file.Write(p)
		return err
	})
	if w.written += int64(n); w.written-w.started >= writebackBytes {
		startWriteback(w.file, w.started, w.written-w.started)
		w.started = w.written
	}
	return n, err
}
