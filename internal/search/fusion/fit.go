package fusion

import (
	"context"
	"errors"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"batchd/internal/search/fusion/internal/evidence"
)

const (
	// penalty is the precision of a normal prior on each weight.
	penalty = 2
	steps   = 400
	rate    = 0.05
)

// Fit returns the weights that best explain the samples. If embedder is set,
// it names the model behind their Dense scores.
func Fit(ctx context.Context, samples []*Sample, embedder string) (w *Weights, err error) {
	w = &Weights{Version: Version, Embedder: embedder}
	for _, s := range samples {
		w.TrainedOn = append(w.TrainedOn, s.ID)
	}
	if w.Plain, err = fitModel(ctx, samples, false); err != nil || embedder == "" {
		return w, err
	}
	m, err := fitModel(ctx, samples, true)
	w.WithEmbedder = &m
	return w, err
}

func fitModel(ctx context.Context, samples []*Sample, dense bool) (m Model, err error) {
	pools := make([]pool, len(samples))
	for i, s := range samples {
		pools[i] = s.Files
	}
	if m.Files, err = fitPools(ctx, pools, dense); err != nil {
		return m, err
	}
	for i, s := range samples {
		pools[i] = s.Functions
		pools[i].Table = withFiles(s.Functions.Table, s.FileOf, score(s.Files.Table, m.Files).scores, crowding(s.Files.Table))
	}
	m.Functions, err = fitPools(ctx, pools, dense)
	return m, err
}

// fitPools minimizes the cross-entropy of a softmax over each pool. The problem
// is convex, so there is no seed and no stopping early.
func fitPools(ctx context.Context, pools []pool, dense bool) (map[string]float32, error) {
	if pools = slices.DeleteFunc(slices.Clone(pools), func(p pool) bool { return p.Answers == 0 }); len(pools) == 0 {
		return nil, errors.New("no instance's patch changes an existing function outside the tests, so there is nothing to learn from")
	}
	table, g := pools[0].Table, G.NewGraph()
	w := G.NewVector(g, G.Float32, G.WithShape(len(table.Names)), G.WithName("w"), G.WithInit(G.Zeroes()))
	loss := lossOf(pools, w)
	gradient, err := G.Grad(loss, w)
	if err != nil {
		return nil, err
	}
	// The whole graph would also compute the gradient of the evidence.
	machine := G.NewTapeMachine(g.SubgraphRoots(loss, gradient[0]), G.BindDualValues(w))
	defer machine.Close()
	solver := G.NewAdamSolver(G.WithLearnRate(rate))
	for step := range steps {
		G.WithLearnRate(rate * min(1, 3*float64(steps-step)/steps))(solver)
		machine.Reset()
		if err := errors.Join(ctx.Err(), machine.RunAll()); err != nil {
			return nil, err
		}
		if err := solver.Step([]G.ValueGrad{w}); err != nil {
			return nil, err
		}
		values := w.Value().Data().([]float32)
		for c, sort := range table.Sorts {
			if sort == evidence.Embedder && !dense || sort != evidence.Prior && values[c] < 0 {
				values[c] = 0
			}
		}
	}
	weights := map[string]float32{}
	for c, value := range w.Value().Data().([]float32) {
		if value = float32(math.Round(float64(value)*1000) / 1000); value != 0 {
			weights[table.Names[c]] = value
		}
	}
	return weights, nil
}

// lossOf pads the pools to one length, with rows that stand for nothing.
func lossOf(pools []pool, w *G.Node) *G.Node {
	columns, length := w.Shape()[0], 2 // gorgonia takes a matrix of one row or column for a vector
	for _, p := range pools {
		length = max(length, len(p.Stands))
	}
	if len(pools) == 1 {
		pools = append(pools, pools[0])
	}
	values, stands := make([]float32, len(pools)*length*columns), make([]float32, len(pools)*length)
	for i, p := range pools {
		copy(stands[i*length:], p.Stands)
		for c, column := range p.Table.Columns {
			// Scores are relative to the answers' mean, which is then 0 in the loss.
			var mean float32
			for _, value := range column[:p.Answers] {
				mean += value / float32(p.Answers)
			}
			for row, value := range column[:len(p.Stands)] {
				values[(i*length+row)*columns+c] = value - mean
			}
		}
	}
	matrix := func(name string, data []float32, shape ...int) *G.Node {
		return G.NewMatrix(w.Graph(), G.Float32, G.WithName(name), G.WithValue(tensor.New(tensor.WithShape(shape...), tensor.WithBacking(data))))
	}
	scores := G.Must(G.Reshape(G.Must(G.Mul(matrix("evidence", values, len(stands), columns), w)), tensor.Shape{len(pools), length}))
	mass := G.Must(G.Sum(G.Must(G.HadamardProd(G.Must(G.Exp(scores)), matrix("stands", stands, len(pools), length))), 1))
	prior := G.Must(G.Mul(G.Must(G.Sum(G.Must(G.Square(w)))), G.NewConstant(float32(penalty)/2)))
	return G.Must(G.Add(G.Must(G.Sum(G.Must(G.Log(mass)))), prior))
}
