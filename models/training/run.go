package training

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"batchd/internal/core"
	"batchd/models"
	"batchd/models/internal/learner"
)

// ErrNotFinite means that training diverged.
var ErrNotFinite = errors.New("not finite")

func finite(x float64) bool { return math.Abs(x) < math.Inf(1) }

// Run is one fine-tuning. Set its fields, call Prepare, then Fit, then Export.
type Run struct {
	Settings
	Model             *models.Model
	Train, Validation []Group
	// More, if any, read the rest of the training data. Like Train, each is a window:
	// a random sample of the queries, which is shuffled by itself, and shares no step with another.
	More []func() ([]Group, error)
	// DataDigest identifies all of these, for the settings on record.
	DataDigest string
	// Measure turns the logits of Validation's passages into metrics, of which
	// more is better. The run adds "loss".
	Measure func(logits [][]float64) map[string]float64
	// Dir holds the checkpoint. It is this run's alone. Origin identifies the
	// model, the rows and the settings, and a checkpoint with another is refused.
	Dir, Origin string
	// LogDir, if set, receives the log and TensorBoard's events as the run goes.
	LogDir string
	// CheckpointSteps, if not 0, saves that often, as well as by the clock.
	CheckpointSteps int
	// MemoryBudget is the bytes for activations on each device; 0 means half of
	// what is free. NoSharing computes a query again for each passage.
	MemoryBudget int64
	NoSharing    bool
	Logf         func(format string, args ...any)

	train, validation dataset
	census            census
	// counts has, for each epoch so far, the steps of each window.
	counts       [][]int
	live         live
	measureGroup func(*group) error
	sides        sides
	objective    objective
	team         team
	sum          method
	// sumFailures counts the sums on the devices that failed since the last checkpoint.
	sumFailures int
	state       state
	nextSave    time.Time

	mu       sync.Mutex
	progress Progress
}

// Progress is how a run stands. Its counts are of this process's work.
type Progress struct {
	// Resumed is the step that this process started from.
	Step, Steps, Resumed        int
	Examples                    int64
	InputTokens, ComputedTokens int64
	Validating                  bool
	// Losses has one for each step so far, earlier processes' too. Do not change it.
	Losses []float64
	// Validations has each so far, likewise.
	Validations []Validation
}

// Validation has the loss and the metrics of the validation rows after a step.
type Validation struct {
	Step    int
	Metrics map[string]float64
}

// Progress may be called at any time.
func (r *Run) Progress() Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.progress
}

func (r *Run) report(change func(*Progress)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.progress)
}

// Omitted counts what a run cannot use of its data.
type Omitted struct {
	// These count the inputs that are cut to the model's limit.
	Truncated, ValidationTruncated int
	// Queries counts those with one class only, in a mode that compares two, or with no positive for an embedder.
	Queries int
}

// Prepare checks the settings and tokenizes all the data, with no device, so that a
// bad input is refused before training.
func (r *Run) Prepare(ctx context.Context) (o Omitted, err error) {
	if err := r.Check(); err != nil {
		return o, err
	}
	if err := r.adopt(); err != nil {
		return o, err
	}
	prepare := r.prepareReranker
	if r.embeds() {
		prepare = r.prepareEmbedder
	}
	if err := prepare(); err != nil {
		return o, err
	}
	r.train, r.census = dataset{}, census{}
	for i := range r.windows() {
		d, err := r.window(ctx, i)
		if err != nil {
			return o, err
		}
		if i == 0 {
			r.train = d
		}
		if r.embeds() && len(r.epoch(d, i)) == 0 {
			return o, r.noNegatives()
		}
		r.census.add(d)
		o.Truncated += d.truncated
		for _, g := range d.groups {
			if len(r.units(g, fixedOrder())) == 0 {
				o.Queries++
			}
		}
	}
	r.objective = newObjective(r.Settings, r.census)
	if !r.embeds() && (len(r.shuffledUnits(r.train, 0)) == 0 || !finite(r.objective.positive)) {
		return o, fmt.Errorf("%s training has nothing to learn from: it needs a positive, with support above 0, and a negative"+
			" (of the same query, unless the mode is pointwise)", r.Mode)
	}
	r.validation, err = r.measure(ctx, r.Validation)
	o.ValidationTruncated = r.validation.truncated
	return o, err
}

func (r *Run) prepareReranker() error {
	pairs, err := r.Model.Pairs(r.Instruction)
	r.measureGroup = func(g *group) error { return g.measure(pairs, r.Model.Spec.Shares()) }
	return err
}

// Fit trains on workers that have just loaded the model, from the checkpoint if
// there is one. If it is cancelled, it saves one. If it ends with
// [ErrNotFinite], the run goes back to the last checkpoint, for Export.
func (r *Run) Fit(ctx context.Context, workers []Worker) error {
	if len(workers) != len(r.team) {
		r.sumFailures = 0
	}
	r.team, r.nextSave = workers, time.Now().Add(time.Minute)
	if err := r.begin(ctx); err != nil {
		return err
	}
	if r.LogDir != "" {
		defer r.live.close()
		if err := r.live.open(r.LogDir, fmt.Sprintf("%.8s", r.Origin), &r.state); err != nil {
			return err
		}
	}
	err := r.loop(ctx)
	if err == nil {
		err = r.probe(ctx)
	}
	switch {
	case errors.Is(err, ErrNotFinite):
		_, restoreErr := r.restore(ctx)
		return errors.Join(err, restoreErr)
	case errors.Is(err, core.ErrReduction):
		r.sumFailures++
		r.Logf("step %d: %v; going back to the last checkpoint", r.state.Step+1, err)
	case ctx.Err() != nil && r.state.Step > r.Progress().Resumed:
		return errors.Join(err, r.save(context.WithoutCancel(ctx)))
	}
	return err
}

// begin brings the workers to the checkpoint, or to the start.
func (r *Run) begin(ctx context.Context) error {
	begin := learner.Begin{Rank: r.Rank, Alpha: r.Alpha, Dropout: r.Dropout, Targets: r.Targets, Seed: r.Seed, Budget: r.MemoryBudget}
	if _, err := r.team.all(ctx, begin); err != nil {
		return err
	}
	hiding, err := r.join(ctx)
	if err != nil {
		return err
	}
	found, err := r.restore(ctx)
	if err != nil {
		return err
	}
	if r.state.Sizes == (sizes{}) {
		room, err := r.team.room(ctx)
		if err != nil {
			return err
		}
		s := r.Settings
		s.Epochs *= r.windows() // each about as large as the first
		r.state.Sizes = s.choose(r.train, len(r.team), room, hiding)
	}
	steps, err := r.countSteps(ctx)
	if err != nil {
		return err
	}
	r.announce(steps)
	if found {
		r.Logf("resuming from step %d of %d", r.state.Step, steps)
	}
	r.report(func(p *Progress) {
		p.Step, p.Steps, p.Resumed, p.Losses, p.Validations = r.state.Step, steps, r.state.Step, nil, nil
		for _, entry := range r.state.Log {
			if entry.Train != nil {
				p.Losses = append(p.Losses, entry.Train.Loss)
			} else {
				p.Validations = append(p.Validations, Validation{entry.Step, entry.Validation})
			}
		}
	})
	return nil
}

func (r *Run) announce(steps int) {
	s := r.resolved()
	size := ""
	if s.StepTokens > 0 {
		size = fmt.Sprintf(" of up to %d tokens", s.StepTokens)
	} else if s.embeds() {
		size = fmt.Sprintf(" of up to %d examples, each with up to %d hard negatives", s.StepExamples, s.Contrast.Negatives)
	}
	r.Logf("%s training on %d passages of %d queries, in %d steps%s, %d to an epoch",
		r.Mode, int(r.census.positives+r.census.negatives), r.census.queries, steps, size, sum(r.counts[0]))
}

// Checkpointed returns the step that the run stands at, and Export would write.
func (r *Run) Checkpointed() int { return r.state.Step }

func (r *Run) loop(ctx context.Context) (err error) {
	done, total := r.state.Step, r.Progress().Steps
	if done == 0 {
		if err := r.validate(ctx); err != nil {
			return err
		}
	}
	// The steps in hand hide the reading of the next window.
	steps, produced := make(chan step, 4), make(chan error)
	producing, stop := context.WithCancel(context.WithoutCancel(ctx))
	go func() { produced <- r.produce(producing, done, total, steps) }()
	defer func() {
		stop()
		if failure := <-produced; !errors.Is(failure, context.Canceled) {
			err = cmp.Or(err, failure)
		}
	}()
	for s := range steps {
		if s.number > done {
			if err := r.take(ctx, s, total); err != nil {
				return err
			}
		}
		// A resumed run gets here too: it may have stopped while validating.
		if err := r.afterStep(ctx, s.endsEpoch || s.number == total); err != nil {
			return err
		}
		if r.Patience > 0 && r.state.Stale >= r.Patience && s.number < total {
			r.Logf("stopping early: no better %s in %d validations", r.Best, r.Patience)
			break
		}
	}
	return nil
}

func (r *Run) afterStep(ctx context.Context, endsEpoch bool) error {
	every := func(n int) bool { return n > 0 && r.state.Step%n == 0 }
	if endsEpoch || every(r.EvalSteps) {
		if err := r.validate(ctx); err != nil {
			return err
		}
	}
	if every(r.CheckpointSteps) || time.Now().After(r.nextSave) {
		return r.save(ctx)
	}
	return nil
}

func (r *Run) shares() bool { return r.Model.Spec.Shares() && !r.NoSharing }
