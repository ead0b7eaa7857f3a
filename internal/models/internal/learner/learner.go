// Package learner is the worker's half of training. It keeps an adapter, its
// gradient and AdamW's state on the device, and answers the requests of package
// training, which owns the data, the loss and the checkpoints.
//
// Requests are plain data, registered with encoding/gob, so that they can
// cross to another process.
package learner

import (
	"encoding/gob"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"batchd/internal/core"
	"batchd/internal/models/internal/peft"
	"batchd/internal/models/internal/transformer"
	"batchd/internal/models/internal/weights"
)

// Request is one call of training. Begin comes first.
type Request interface {
	apply(*Learner) ([]float32, error)
}

func init() {
	for _, r := range []Request{Begin{}, Forward{}, Backward{}, Join{}, Share{}, Reduce{}, Step{}, Get{}, Set{}, Export{}} {
		gob.Register(r)
	}
}

// Head is a reranker's last row, which runs on the host in full precision.
type Head struct {
	// Row is the weights, then the bias.
	Row []float32
	// Name, Labels and HasBias describe the checkpoint's classifier.
	Name    string
	Labels  int
	HasBias bool
	// Frozen is any other part of the head that the adapter must hold whole.
	Frozen map[string]weights.Entry
}

// Logit scores a pooled state.
func (h *Head) Logit(state []float32) float32 {
	sum := float64(h.Row[len(state)])
	for i, v := range state {
		sum += float64(v) * float64(h.Row[i])
	}
	return float32(sum)
}

// Learner trains one network.
type Learner struct {
	Device core.Device
	Net    *transformer.Network
	Head   *Head
	// Body is what transformers' classifier puts before the names of the modules.
	Body string
	// Adapter and Config are set from the start if training continues an adapter.
	// The head's row follows the factors in its parameters.
	Adapter *transformer.Adapter
	Config  peft.Config

	// state has a row for each Part but the parameters.
	state        core.Mat
	scalar       core.Mat
	headGradient []float32
	budget       int64
	exchange     exchange
	// batch and states are those of the last training Forward.
	batch  *core.Batch
	states []float32
}

// Do answers a request.
func (l *Learner) Do(r Request) ([]float32, error) {
	if _, begins := r.(Begin); begins != l.state.Absent() {
		return nil, errors.New("training must begin once, before any other request")
	}
	return r.apply(l)
}

// Free releases what Begin and Join took.
func (l *Learner) Free() {
	for _, m := range []core.Mat{l.state, l.scalar} {
		if !m.Absent() {
			m.Buffer.Free()
		}
	}
	l.exchange.close()
}

// AllLinear targets every linear module of the layers.
const AllLinear = "all-linear"

// Begin starts an adapter as PEFT does, with A uniform and B zero, unless the
// network has one already. The reply is empty.
type Begin struct {
	Rank           int
	Alpha, Dropout float64
	// Targets are the ends of module names, or AllLinear.
	Targets []string
	Seed    uint64
	// Budget is the bytes for activations; 0 means half of the free memory.
	Budget int64
}

func (r Begin) apply(l *Learner) (_ []float32, err error) {
	if l.Adapter == nil {
		if err := r.adapt(l); err != nil {
			return nil, err
		}
	}
	l.Config.Dropout, l.headGradient = r.Dropout, make([]float32, len(l.Head.Row))
	l.Device.Write(l.headOf(Params), l.Head.Row)
	if l.scalar, err = l.Device.Alloc(1, 1, core.Wide); err != nil {
		return nil, err
	}
	if l.state, err = l.Device.Alloc(int(Params), (l.Adapter.Params.Cols+7)/8*8, core.Wide); err != nil {
		return nil, err
	}
	l.Device.Zero(l.state)
	if l.budget = r.Budget; l.budget == 0 {
		l.budget = (l.Device.Info().FreeBytes - 4*int64(l.state.Rows*l.state.Cols)) / 2
	}
	return nil, nil
}

func (r Begin) adapt(l *Learner) (err error) {
	targets, err := r.resolveTargets(l)
	if err != nil {
		return err
	}
	l.Config = peft.Config{Rank: r.Rank, Alpha: r.Alpha, TargetModules: targets}
	targeted := func(m transformer.Module) bool {
		return slices.ContainsFunc(targets, func(target string) bool { return l.matches(m, target) })
	}
	if l.Adapter, err = l.Net.Adapt(targeted, r.Rank, l.Config.Scale(), len(l.Head.Row)); err != nil {
		return err
	}
	params, random := make([]float32, l.Adapter.Params.Cols), rand.New(rand.NewPCG(r.Seed, 0))
	for _, f := range l.Adapter.Factors {
		bound := float32(1 / math.Sqrt(float64(f.In)))
		for i := range f.Rank * f.In {
			params[f.A+i] = bound * (2*random.Float32() - 1)
		}
	}
	l.Device.Write(l.Adapter.Params, params)
	return nil
}

// matches is PEFT's rule, under which the classifier is saved whole instead.
func (l *Learner) matches(m transformer.Module, target string) bool {
	return strings.HasSuffix("."+l.Body+m.Name, "."+target) && !strings.HasPrefix(m.Name, "classifier.")
}

func (r Begin) resolveTargets(l *Learner) ([]string, error) {
	var all []string
	for _, m := range l.Net.Modules() {
		if _, name, ok := strings.Cut(m.Name, ".0."); ok {
			all = append(all, name)
		}
	}
	if slices.Contains(r.Targets, AllLinear) {
		return all, nil
	}
	for _, target := range r.Targets {
		if !slices.ContainsFunc(l.Net.Modules(), func(m transformer.Module) bool { return l.matches(m, target) }) {
			return nil, fmt.Errorf("no module of this model is called %q; choose %s, or among %s", target, AllLinear, strings.Join(all, ", "))
		}
	}
	return r.Targets, nil
}

// Forward replies with the logit of each output. With Train set, dropout is
// on, and Backward may follow.
type Forward struct {
	Batch *core.Batch
	Train bool
	Seed  uint32
}

func (r Forward) apply(l *Learner) (logits []float32, err error) {
	width := l.Net.Width()
	l.batch, l.states = nil, make([]float32, len(r.Batch.Outputs)*width)
	var ticket core.Ticket
	if r.Train {
		ticket, err = l.Net.StartTraining(r.Batch, l.states, transformer.Training{
			Gradients: l.part(Gradient), Dropout: float32(l.Config.Dropout), Seed: r.Seed, Budget: l.budget,
		})
	} else {
		ticket, err = l.Net.Start(r.Batch, l.states)
	}
	if err == nil {
		err = l.Device.Wait(ticket)
	}
	if err == nil && r.Train {
		l.batch = r.Batch
	}
	for state := range slices.Chunk(l.states, width) {
		logits = append(logits, l.Head.Logit(state))
	}
	return logits, err
}

// Backward adds to the gradient, given that of the loss by the last logits.
type Backward struct{ Slopes []float32 }

func (r Backward) apply(l *Learner) ([]float32, error) {
	if l.batch == nil || len(r.Slopes) != len(l.batch.Outputs) {
		return nil, errors.New("backward does not follow a training pass of the same batch")
	}
	width := l.Net.Width()
	for i, slope := range r.Slopes {
		for k, v := range l.states[i*width:][:width] {
			l.headGradient[k] += slope * v
			l.states[i*width+k] = slope * l.Head.Row[k]
		}
		if l.Head.HasBias {
			l.headGradient[width] += slope
		}
	}
	l.Device.Write(l.headOf(Gradient), l.headGradient)
	batch := l.batch
	l.batch = nil
	return nil, l.Net.Backward(batch, l.states)
}
