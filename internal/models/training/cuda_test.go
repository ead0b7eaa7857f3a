//go:build gpu

package training

import (
	"testing"

	"batchd/internal/core"
	"batchd/internal/kernels/cuda"
)

func init() {
	openDevice = func(t *testing.T, dtype core.DType) (core.Device, error) { return cuda.Open(0, dtype, t.Errorf) }
}
