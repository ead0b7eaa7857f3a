// Package history keeps the results of a suite's runs, and finds what got
// worse between them.
package history

import "time"

// Run is one night of a suite.
type Run struct {
	// ID is unique within a history, and sorts by time.
	ID    string
	Suite string
	// Tick is the scheduled time, or zero for a run that was started by hand.
	Tick              time.Time
	Started, Finished time.Time
	// Skipped says why a tick ran nothing, as when it was missed or overlapped.
	Skipped string
	// Version is batchd's, and Hardware names the CPU, its cores and the GPUs.
	Version, Host, Hardware string
	Cells                   []Cell
}

// Status is how a cell ended.
type Status string

// A Cached cell reused all of its work.
const (
	Computed Status = "computed"
	Cached   Status = "cached"
	Failed   Status = "failed"
)

// Cell is one combination of a suite's matrix. Cells of different runs are
// compared if their Keys are equal.
type Cell struct {
	Key
	Status Status
	Error  string
	// Settings are the resolved options, by flag name.
	Settings map[string]string
	// Seconds, the tokens and Dollars are what this run spent on the cell.
	Seconds                        float64
	PromptTokens, CompletionTokens int64
	Dollars                        float64
	// TokensPerSecond is zero unless a device did the work in this run.
	TokensPerSecond float64
	Instances       []Instance
	Metrics         []Metric
}

// Key places a cell in the matrix.
type Key struct {
	Dataset, Method, Model, Adapter string
	Seed                            int64
}

// Instance is a benchmark instance as one cell met it.
type Instance struct {
	ID string
	// Issue is the start of the issue's text, for the report.
	Issue string
	Error string
}

// Metric is a measure of quality, such as "functions/recall@20".
type Metric struct {
	Name          string
	LowerIsBetter bool
	// Values are by instance id. The figure is their mean.
	Values map[string]float64
}
