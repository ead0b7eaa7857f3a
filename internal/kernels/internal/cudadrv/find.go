//go:build gpu

package cudadrv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// blasPaths yields the copies of cuBLAS to try, best first.
func blasPaths(yield func(string) bool) {
	if path := os.Getenv("BATCHD_CUBLAS"); path != "" {
		yield(path)
		return
	}
	in := func(dir string) bool {
		found, _ := filepath.Glob(filepath.Join(dir, "libcublas.so.1[23]"))
		for _, path := range found {
			if !yield(path) {
				return false
			}
		}
		return true
	}
	if !yield("libcublas.so.12") || !yield("libcublas.so.13") || !in("/usr/local/cuda/lib64") {
		return
	}
	// Many hosts have no toolkit, only the copy that came with PyTorch.
	python := exec.Command("python3", "-c", "import sys; print(*sys.path, sep='\\n')")
	python.Dir = "/" // not the user's folder, whose files Python could import
	dirs, _ := python.Output()
	for dir := range strings.Lines(string(dirs)) {
		if dir = strings.TrimSpace(dir); filepath.IsAbs(dir) && !in(filepath.Join(dir, "nvidia", "*", "lib")) {
			return
		}
	}
}

// siblingLt names the cuBLASLt beside a cuBLAS, to be loaded first. The loader
// could otherwise take another release's from LD_LIBRARY_PATH, and such a pair
// starts well but refuses products in bfloat16.
func siblingLt(path string) string {
	dir, name := filepath.Split(path)
	if dir == "" {
		return ""
	}
	return dir + strings.Replace(name, "libcublas.", "libcublasLt.", 1)
}
