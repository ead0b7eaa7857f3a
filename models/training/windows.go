package training

import (
	"context"
	"math/rand/v2"
)

// window tokenizes one part of the training data. The first is always at hand.
func (r *Run) window(ctx context.Context, i int) (dataset, error) {
	if i == 0 && r.train.groups != nil {
		return r.train, nil
	}
	groups := r.Train
	if i > 0 {
		var err error
		if groups, err = r.More[i-1](); err != nil {
			return dataset{}, err
		}
	}
	return r.measure(ctx, groups)
}

func (r *Run) windows() int { return 1 + len(r.More) }

// stepsOf returns a window's steps in an epoch.
func (r *Run) stepsOf(d dataset, epoch, window int) [][]unit {
	return r.resolved().epoch(d, epoch*r.windows()+window)
}

// mostRounds bounds how often an epoch reads each window.
const mostRounds = 8

// rounds is how often an epoch goes through the windows, taking a share of each
// one's steps. With only one round, all of a query's examples would come close
// together, and a short run would learn a few queries by heart.
func (r *Run) rounds() int {
	if r.windows() == 1 {
		return 1
	}
	return min(max(len(r.shuffledUnits(r.train, 0))/max(len(r.train.groups), 1), 1), mostRounds)
}

// visit is a window's turn in a round.
type visit struct{ window, round int }

// visits returns those of an epoch, in order.
func (r *Run) visits(epoch, rounds int) (all []visit) {
	random := rand.New(rand.NewPCG(uint64(epoch), r.Seed))
	for round := range rounds {
		for _, window := range random.Perm(r.windows()) {
			all = append(all, visit{window, round})
		}
	}
	return all
}

// count extends r.counts to so many epochs, in one pass over the data.
func (r *Run) count(ctx context.Context, epochs int) error {
	first := len(r.counts)
	for len(r.counts) < epochs {
		r.counts = append(r.counts, make([]int, r.windows()))
	}
	for i := 0; i < r.windows() && first < epochs; i++ {
		d, err := r.window(ctx, i)
		if err != nil {
			return err
		}
		for epoch := first; epoch < epochs; epoch++ {
			r.counts[epoch][i] = len(r.stepsOf(d, epoch, i))
		}
	}
	return nil
}

func sum(counts ...[]int) (n int) {
	for _, some := range counts {
		for _, count := range some {
			n += count
		}
	}
	return n
}

// countSteps returns the length of the run.
func (r *Run) countSteps(ctx context.Context) (int, error) {
	if r.counts = nil; r.MaxSteps > 0 {
		return r.MaxSteps, r.count(ctx, 1)
	}
	err := r.count(ctx, r.Epochs)
	return sum(r.counts...), err
}

// produce sends the steps after done, up to total, and so tokenizes each while
// the devices work on the one before. It starts with step done itself, empty.
func (r *Run) produce(ctx context.Context, done, total int, steps chan<- step) error {
	defer close(steps)
	rounds := r.rounds()
	for epoch, number := 0, 0; number < total; epoch++ {
		if err := r.count(ctx, epoch+1); err != nil {
			return err
		}
		before, length := number, sum(r.counts[epoch])
		for _, v := range r.visits(epoch, rounds) {
			count := r.counts[epoch][v.window]
			from, to := count*v.round/rounds, count*(v.round+1)/rounds
			if n := to - from; n == 0 || number+n < done || number >= total {
				number += n
				continue
			}
			d, err := r.window(ctx, v.window)
			if err != nil {
				return err
			}
			for _, units := range r.stepsOf(d, epoch, v.window)[from:to] {
				if number++; number < done || number > total {
					continue
				}
				next := step{number: number, epoch: float64(epoch) + float64(number-before)/float64(length), endsEpoch: number-before == length}
				if number > done {
					if next.work, err = r.microBatches(units, number); err != nil {
						return err
					}
				}
				select {
				case steps <- next:
				case <-ctx.Done():
					return ctx.Err()
				}
			}
		}
	}
	return nil
}
