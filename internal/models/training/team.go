package training

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sync/errgroup"

	"batchd/internal/core"
	"batchd/internal/models"
	"batchd/internal/models/internal/learner"
)

// Worker is a device with the model loaded, on this host.
type Worker interface {
	Train(ctx context.Context, r models.TrainRequest) ([]float32, error)
}

// team is workers that hold the same adapter.
type team []Worker

// each calls f for every worker at once.
func (t team) each(ctx context.Context, f func(ctx context.Context, i int, w Worker) error) error {
	tasks, ctx := errgroup.WithContext(ctx)
	for i, w := range t {
		tasks.Go(func() error { return f(ctx, i, w) })
	}
	return tasks.Wait()
}

// all makes one request of every worker, and returns the first's reply.
func (t team) all(ctx context.Context, r models.TrainRequest) (first []float32, err error) {
	err = t.each(ctx, func(ctx context.Context, i int, w Worker) error {
		reply, err := w.Train(ctx, r)
		if i == 0 {
			first = reply
		}
		return err
	})
	return first, err
}

// join gives the workers memory to sum gradients in. Containers often have
// little in /dev/shm, and then a temporary file serves.
func (t team) join(ctx context.Context) (err error) {
	if len(t) == 1 {
		return nil
	}
	for _, dir := range []string{"/dev/shm", ""} {
		var f *os.File
		if f, err = os.CreateTemp(dir, "batchd-gradients-"); err != nil {
			continue
		}
		f.Close()
		err = t.each(ctx, func(ctx context.Context, i int, w Worker) error {
			_, err := w.Train(ctx, learner.Join{Path: f.Name(), Slot: i, Slots: len(t)})
			return err
		})
		if os.Remove(f.Name()); err == nil {
			break
		}
	}
	return err
}

// step sums the workers' gradients, and has each take the same step.
func (t team) step(ctx context.Context, r learner.Step) (norm float64, err error) {
	if len(t) > 1 {
		for _, phase := range []models.TrainRequest{learner.Share{}, learner.Reduce{}} {
			if _, err := t.all(ctx, phase); err != nil {
				return 0, err
			}
		}
	}
	reply, err := t.all(ctx, r)
	if err != nil {
		return 0, err
	}
	return float64(reply[0]), nil
}

// spread gives micro-batch i to worker i mod n, always, so that sums keep their
// order. A worker's next batch is tokenized while its device is busy.
func (t team) spread(ctx context.Context, batches [][]unit, share bool, run func(ctx context.Context, i int, w Worker, p *packed) error) error {
	return t.each(ctx, func(ctx context.Context, first int, w Worker) error {
		tasks, ctx := errgroup.WithContext(ctx)
		tasks.SetLimit(1)
		for i := first; i < len(batches) && ctx.Err() == nil; i += len(t) {
			p, err := pack(batches[i], share)
			tasks.Go(func() error {
				if err == nil {
					err = run(ctx, i, w, p)
				}
				if errors.Is(err, core.ErrOutOfMemory) {
					return fmt.Errorf("a micro-batch of %d tokens: %w; lower --micro-tokens, --group-size or --max-tokens", len(p.batch.Tokens), err)
				}
				return err
			})
		}
		stopped := context.Cause(ctx)
		if err := tasks.Wait(); err != nil {
			return err
		}
		return stopped
	})
}
