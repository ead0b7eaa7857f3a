package job

import (
	"fmt"
	"maps"
	"sync"
	"time"
)

// Summary describes a run, so far or in the end. Its JSON form is documented
// in docs/jobs.md.
type Summary struct {
	Version int    `json:"version"`
	Kind    string `json:"kind"`
	Output  string `json:"output,omitempty"`
	Shard   string `json:"shard,omitempty"`
	// Complete says that the output has been written.
	Complete bool `json:"complete"`
	Counts
	// ComputedTokens is less than InputTokens by the reused tokens, and by
	// the prefixes that inputs shared.
	ComputedTokens int64 `json:"computed_tokens"`
	// TokensPerSecond counts the input tokens that were not reused, over the
	// time spent running tasks.
	TokensPerSecond float64 `json:"tokens_per_second"`
	Seconds         float64 `json:"seconds"`
	TaskSeconds     float64 `json:"task_seconds"`
	// Parts counts the finished tasks, and ResumedParts those of them that an
	// earlier run or a shard had finished.
	Parts        int `json:"parts"`
	ResumedParts int `json:"resumed_parts"`
}

// Phase is what a run is doing.
type Phase string

// The phases. Planning and Running recur for each stage.
const (
	Planning   Phase = "planning"
	Running    Phase = "running"
	Assembling Phase = "assembling"
)

// Status is a Summary with the progress of the current stage.
type Status struct {
	Summary
	Stage string
	Phase Phase
	// Fraction is the share of the stage's weight that is done.
	Fraction float64
	// Left estimates the time left in the stage. It is 0 while unknown.
	Left time.Duration
	// Note is from Job.Progress or Job.Note.
	Note string
}

// Monitor follows a run. Its zero value is ready, and Status may be called at
// any time from any goroutine.
type Monitor struct {
	mu      sync.Mutex
	status  Status
	job     *Job
	started time.Time
	stage   stageProgress
}

type stageProgress struct {
	total, resumed, ran      int64 // weights
	firstBegan, lastFinished time.Time
}

func (p stageProgress) seconds() float64 {
	if p.firstBegan.IsZero() {
		return 0
	}
	return time.Since(p.firstBegan).Seconds()
}

func (m *Monitor) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

func (m *Monitor) start(j *Job, shard Shard) {
	m.update(func() {
		m.status.Summary = Summary{Version: version, Kind: j.Kind, Output: j.Output, Shard: shard.String()}
		m.job, m.started = j, time.Now()
	})
}

// enter begins a stage or the assembly, and returns a status to rewind to.
func (m *Monitor) enter(stage string, phase Phase) (before Status) {
	m.update(func() {
		m.status.TaskSeconds += m.stage.seconds()
		m.status.Stage, m.status.Phase, m.stage = stage, phase, stageProgress{}
		before = m.status
		before.Other = maps.Clone(before.Other)
	})
	return before
}

func (m *Monitor) rewind(before Status) {
	m.update(func() { m.status, m.stage = before, stageProgress{firstBegan: m.stage.firstBegan} })
}

func (m *Monitor) count(c Counts) { m.update(func() { m.status.Add(c) }) }

func (m *Monitor) planned(c Counts, tasks []task) {
	m.update(func() {
		m.status.Add(c)
		m.status.Phase = Running
		for _, t := range tasks {
			m.stage.total += t.weight
		}
	})
}

func (m *Monitor) began() {
	m.update(func() {
		if m.stage.firstBegan.IsZero() {
			m.stage.firstBegan = time.Now()
		}
	})
}

func (m *Monitor) finished(c Counts, weight int64, resumed bool) {
	m.update(func() {
		if resumed {
			c.ReusedTokens = c.InputTokens
			m.status.ResumedParts++
			m.stage.resumed += weight
		} else {
			m.stage.ran, m.stage.lastFinished = m.stage.ran+weight, time.Now()
		}
		m.status.Parts++
		m.status.Add(c)
	})
}

// Status returns the state of the run.
func (m *Monitor) Status() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, p := m.status, m.stage
	if m.started.IsZero() {
		return s
	}
	s.Other = maps.Clone(s.Other)
	s.Seconds = time.Since(m.started).Seconds()
	s.TaskSeconds += p.seconds()
	if m.job.Tokens != nil && s.TaskSeconds > 0 {
		input, computed := m.job.Tokens()
		s.ComputedTokens, s.TokensPerSecond = computed, float64(input)/s.TaskSeconds
	}
	if m.job.Note != nil {
		s.Note = fmt.Sprintf("%d rows, %s", s.Rows, m.job.Note())
	}
	resumed, asOf := 0.0, p.lastFinished
	switch {
	case m.job.Progress != nil:
		s.Fraction, resumed, s.Note = m.job.Progress()
		asOf = time.Now()
	case p.total > 0:
		s.Fraction, resumed = float64(p.resumed+p.ran)/float64(p.total), float64(p.resumed)/float64(p.total)
	}
	if s.Fraction > resumed && !p.firstBegan.IsZero() {
		pace := float64(asOf.Sub(p.firstBegan)) / (s.Fraction - resumed)
		// An overdue stage has slowed, as when it runs out of cached results, so its pace says nothing.
		if left := time.Until(p.firstBegan.Add(time.Duration(pace * (1 - resumed)))); left > 0 {
			s.Left = max(left, time.Second)
		}
	}
	return s
}
