package worker

import (
	"errors"
	"testing"
)

func TestTheUsualWaysToHideEveryGPU(t *testing.T) {
	t.Setenv("BATCHD_CUDA_WORKER", "/missing/batchd-cuda")
	for visible, hidden := range map[string]bool{"": true, "-1": true, "NoDevFiles": true, "0,-1": false} {
		t.Setenv("CUDA_VISIBLE_DEVICES", visible)
		if _, err := FindGPUs(t.Context()); errors.Is(err, ErrHidden) != hidden {
			t.Errorf("%q: %v", visible, err)
		}
	}
}
