package training

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"batchd/internal/core"
	"batchd/internal/models"
	"batchd/internal/models/internal/learner"
)

// ErrNotFinite means that training diverged.
var ErrNotFinite = errors.New("not finite")

func finite(x float64) bool { return math.Abs(x) < math.Inf(1) }

// Run is one fine-tuning. Set its fields, call Prepare, then Fit, then Export.
type Run struct {
	Settings
	Model             *models.Model
	Train, Validation []Group
	// Measure turns the logits of Validation's passages into metrics, of which
	// more is better. The run adds "loss".
	Measure func(logits [][]float64) map[string]float64
	// Dir holds the checkpoint. It is this run's alone.
	Dir string
	// CheckpointSteps, if not 0, saves that often, as well as by the clock.
	CheckpointSteps int
	// MemoryBudget is the bytes for activations on each device; 0 means half of
	// what is free. NoSharing computes a query again for each passage.
	MemoryBudget int64
	NoSharing    bool
	Logf         func(format string, args ...any)

	train, validation dataset
	objective         objective
	team              team
	state             state
	nextSave          time.Time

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

// Prepare checks the settings and tokenizes the data, with no device. It
// returns how many training inputs are truncated.
func (r *Run) Prepare(ctx context.Context) (truncated int, err error) {
	if err := r.Check(); err != nil {
		return 0, err
	}
	if err := r.adopt(); err != nil {
		return 0, err
	}
	pairs, err := r.Model.Pairs(r.Instruction)
	if err != nil {
		return 0, err
	}
	if r.train, err = measure(ctx, pairs, r.Model.Spec.Shares(), r.Train); err != nil {
		return 0, err
	}
	if r.validation, err = measure(ctx, pairs, r.Model.Spec.Shares(), r.Validation); err != nil {
		return 0, err
	}
	steps := 0
	for epoch := range r.Epochs {
		steps += len(r.epoch(r.train, epoch))
	}
	if r.objective = newObjective(r.Settings, r.train); steps == 0 || !finite(r.objective.positive) {
		return 0, fmt.Errorf("%s training has nothing to learn from: it needs a positive, with support above 0, and a negative"+
			" (of the same query, unless the mode is pointwise)", r.Mode)
	}
	if r.MaxSteps > 0 {
		steps = min(steps, r.MaxSteps)
	}
	r.report(func(p *Progress) { p.Steps = steps })
	return r.train.truncated, nil
}

// Fit trains on workers that have just loaded the model, from the checkpoint if
// there is one. If it is cancelled, it saves one. If it ends with
// [ErrNotFinite], the run goes back to the last checkpoint, for Export.
func (r *Run) Fit(ctx context.Context, workers []Worker) error {
	r.team, r.nextSave = workers, time.Now().Add(time.Minute)
	begin := learner.Begin{Rank: r.Rank, Alpha: r.Alpha, Dropout: r.Dropout, Targets: r.Targets, Seed: r.Seed, Budget: r.MemoryBudget}
	if _, err := r.team.all(ctx, begin); err != nil {
		return err
	}
	if err := r.team.join(ctx); err != nil {
		return err
	}
	if found, err := r.restore(ctx); err != nil {
		return err
	} else if found {
		r.Logf("resuming from step %d of %d", r.state.Step, r.Progress().Steps)
	}
	r.report(func(p *Progress) {
		p.Step, p.Resumed, p.Losses = r.state.Step, r.state.Step, nil
		for _, entry := range r.state.Log {
			if entry.Train != nil {
				p.Losses = append(p.Losses, entry.Train.Loss)
			}
		}
	})

	err := r.loop(ctx)
	if err == nil {
		err = r.probe(ctx)
	}
	switch {
	case errors.Is(err, ErrNotFinite):
		_, restoreErr := r.restore(ctx)
		return errors.Join(err, restoreErr)
	case ctx.Err() != nil && r.state.Step > r.Progress().Resumed:
		return errors.Join(err, r.save(context.WithoutCancel(ctx)))
	}
	return err
}

// Checkpointed returns the step that the run stands at, and Export would write.
func (r *Run) Checkpointed() int { return r.state.Step }

func (r *Run) loop(ctx context.Context) error {
	total, step := r.Progress().Steps, 0
	if r.state.Step == 0 {
		if err := r.validate(ctx); err != nil {
			return err
		}
	}
	for epoch := range r.Epochs {
		steps := r.epoch(r.train, epoch)
		for i, units := range steps {
			if step++; step < r.state.Step {
				continue
			}
			if step > r.state.Step {
				if err := r.step(ctx, units, total, float64(epoch)+float64(i+1)/float64(len(steps))); err != nil {
					return err
				}
			}
			// A resumed run gets here too: it may have stopped while validating.
			if err := r.afterStep(ctx, i == len(steps)-1 || step == total); err != nil || step == total {
				return err
			}
			if r.Patience > 0 && r.state.Stale >= r.Patience {
				r.Logf("stopping early: no better %s in %d validations", r.Best, r.Patience)
				return nil
			}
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

// accumulate leaves on the workers the gradient of the units' mean loss.
func (r *Run) accumulate(ctx context.Context, units []unit) (loss float64, err error) {
	batches, examples := r.microBatches(units), 0
	for _, u := range units {
		examples += r.examples(u)
	}
	losses := make([]float64, len(batches))
	stepSeed := core.Mix(core.Mix(uint32(r.Seed)^uint32(r.Seed>>32)) + uint32(r.state.Step))
	err = r.team.spread(ctx, batches, r.shares(), func(ctx context.Context, i int, w Worker, p *packed) error {
		logits, err := w.Train(ctx, learner.Forward{Batch: &p.batch, Train: true, Seed: core.Mix(stepSeed + uint32(i))})
		if err != nil {
			return err
		}
		var slopes []float32
		losses[i], slopes = r.objective.batchLoss(p, logits, examples)
		_, err = w.Train(ctx, learner.Backward{Slopes: slopes})
		r.report(func(progress *Progress) {
			progress.Examples += int64(len(logits))
			progress.InputTokens += int64(p.inputTokens)
			progress.ComputedTokens += int64(len(p.batch.Tokens))
		})
		return err
	})
	for _, part := range losses {
		loss += part
	}
	return loss, err
}

func (r *Run) step(ctx context.Context, units []unit, total int, epoch float64) error {
	began, number := time.Now(), r.state.Step+1
	loss, err := r.accumulate(ctx, units)
	if err != nil {
		return err
	}
	if !finite(loss) {
		return fmt.Errorf("step %d: the loss is %w", number, ErrNotFinite)
	}
	// Not cancellable, so that the workers and the state agree on whether it happened.
	rate := r.rate(r.state.Step, total)
	norm, err := r.team.step(context.WithoutCancel(ctx), learner.Step{Number: number, Rate: rate, Decay: r.Decay, Clip: r.Clip})
	if err != nil {
		return err
	}
	if !finite(norm) {
		return fmt.Errorf("step %d: the gradient is %w", number, ErrNotFinite)
	}
	entry := &stepRecord{Epoch: epoch, Loss: loss, Rate: rate, Norm: norm, Seconds: time.Since(began).Seconds()}
	for _, u := range units {
		entry.Passages += len(u.passages)
	}
	r.state.Step, r.state.Log = number, append(r.state.Log, record{Version: logVersion, Step: number, Train: entry})
	r.report(func(p *Progress) { p.Step, p.Losses = number, append(p.Losses, loss) })
	return nil
}
