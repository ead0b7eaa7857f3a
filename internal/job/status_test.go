package job

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAnOverdueStageGivesNoTimeLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Monitor
		m.start(&Job{}, Shard{})
		m.planned(Counts{}, []task{{weight: 1}, {weight: 1}, {weight: 2}})
		m.began()
		after := func(wait time.Duration, finished int64, want time.Duration) {
			t.Helper()
			if time.Sleep(wait); finished > 0 {
				m.finished(Counts{}, finished, false)
			}
			if got := m.Status().Left; got != want {
				t.Errorf("%v is left, and %v was expected", got, want)
			}
		}
		after(time.Second, 0, 0)
		after(time.Second, 1, 6*time.Second)
		after(4*time.Second, 0, 2*time.Second)
		after(time.Minute, 0, 0)
		after(4*time.Second, 1, 70*time.Second)
	})
}
