package training

import (
	"math"
	"slices"
)

// objective is a mode with the weights that the training data sets.
type objective struct {
	mode Mode
	// positive multiplies a positive's pointwise loss, and its support too in that mode.
	positive float64
}

func newObjective(s Settings, d dataset) objective {
	var positives, negatives, support float64
	for _, g := range d.groups {
		for _, p := range g.Passages {
			if p.Positive {
				positives, support = positives+1, support+p.Support
			} else {
				negatives++
			}
		}
	}
	o := objective{s.Mode, s.PositiveWeight}
	if o.positive == 0 {
		o.positive = negatives / positives
	}
	if s.Mode == Support { // support moves weight among positives, not between classes
		o.positive *= positives / support
	}
	return o
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

// softplus is log(1 + eˣ), without overflow.
func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }

// loss sums a unit's terms, and adds their slope by each logit to slopes.
func (o objective) loss(u unit, logits, slopes []float64) (sum float64) {
	switch o.mode {
	case Pairwise:
		for _, pair := range u.pairs {
			lag := logits[pair[1]] - logits[pair[0]]
			sum += softplus(lag)
			slopes[pair[0]] -= sigmoid(lag)
			slopes[pair[1]] += sigmoid(lag)
		}
	case Listwise:
		top, total := slices.Max(logits), 0.0
		for _, x := range logits {
			total += math.Exp(x - top)
		}
		for i, x := range logits {
			slopes[i] += math.Exp(x-top) / total
		}
		sum, slopes[0] = top+math.Log(total)-logits[0], slopes[0]-1
	default:
		for i, x := range logits {
			weight, sign := 1.0, 1.0
			if p := u.group.Passages[u.passages[i]]; p.Positive {
				if weight, sign = o.positive, -1; o.mode == Support {
					weight *= p.Support
				}
			}
			sum += weight * softplus(sign*x)
			slopes[i] += weight * sign * sigmoid(sign*x)
		}
	}
	return sum
}

// batchLoss returns a micro-batch's share of the mean over a step's examples,
// and its slope by each of the worker's outputs. Dividing by the step's count
// is what makes any split into micro-batches give the same gradient.
func (o objective) batchLoss(p *packed, outputs []float32, examples int) (loss float64, outputSlopes []float32) {
	logits, slopes, at := p.unsort(outputs), make([]float64, len(outputs)), 0
	for _, u := range p.units {
		end := at + len(u.passages)
		loss, at = loss+o.loss(u, logits[at:end], slopes[at:end]), end
	}
	for _, from := range p.order {
		outputSlopes = append(outputSlopes, float32(slopes[from]/float64(examples)))
	}
	return loss / float64(examples), outputSlopes
}
