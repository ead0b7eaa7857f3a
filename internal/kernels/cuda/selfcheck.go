//go:build gpu

package cuda

import (
	"cmp"
	"math"
	"math/rand/v2"

	"batchd/internal/core"
)

// twinTolerance is relative to one plus an element's size. Rounding to bfloat16
// stays under a third of it, and a wrong index is far above.
const twinTolerance = 0.03

// twinCases are long enough for two steps of keys, and end in ragged tiles.
var twinCases = []struct {
	causal   bool
	segments []core.Segment
}{
	{true, []core.Segment{{Start: 0, Len: 67, Parent: core.NoParent}, {Start: 67, Len: 9, Parent: 0}, {Start: 76, Len: 4, Parent: 0}}},
	{false, []core.Segment{{Start: 0, Len: 35, Parent: core.NoParent}, {Start: 35, Len: 3, Parent: core.NoParent}}},
}

// checkTuned fills d.tuned with the tensor-core kernels that agree with the
// plain ones on this card, and with the plain ones in place of any that do not.
func (d *device) checkTuned(logf func(string, ...any)) error {
	for _, size := range []int{32, 64, 128} {
		k := tunedAttention(size)
		var forward, backward float64
		for _, c := range twinCases {
			f, b, err := d.compareTwins(k, c.segments, c.causal)
			if err != nil {
				return err
			}
			forward, backward = max(forward, f), max(backward, b)
		}
		const warning = "cuda:%d: %s for heads up to %d differs from its plain twin by %.2g; using the plain kernel, which is much slower"
		// Negated, so that NaN fails too.
		if !(forward <= twinTolerance) {
			logf(warning, d.ordinal, "attention", size, forward)
			k.forward = plainAttention.forward
		}
		if !(backward <= twinTolerance) {
			logf(warning, d.ordinal, "attention's gradient", size, backward)
			k.queries, k.keys = plainAttention.queries, plainAttention.keys
		}
		d.tuned = append(d.tuned, k)
	}
	return nil
}

// compareTwins returns the worst differences between k and the plain kernels.
func (d *device) compareTwins(k attentionKernels, segments []core.Segment, causal bool) (forward, backward float64, err error) {
	heads, last := core.Heads{Query: 2, KV: 1, Size: k.size}, segments[len(segments)-1]
	rows, width := int(last.Start+last.Len), heads.Query*heads.Size
	t := twins{device: d, random: rand.New(rand.NewPCG(1, 2))}
	defer t.free()
	batch, err := d.Stage(&core.Batch{Segments: segments})
	plain := core.Attention{
		QKV: t.noise(rows, heads.Width(), core.Narrow), Heads: heads, Batch: batch, Causal: causal,
		Out: t.noise(rows, width, core.Narrow), LogSumExp: t.noise(rows, heads.Query, core.Wide),
	}
	tuned := plain
	tuned.Out, tuned.LogSumExp = t.noise(rows, width, core.Narrow), t.noise(rows, heads.Query, core.Wide)
	dOut := t.noise(rows, width, core.Narrow)
	dPlain, dTuned := t.noise(rows, heads.Width(), core.Narrow), t.noise(rows, heads.Width(), core.Narrow)
	if err := cmp.Or(err, t.err); err != nil {
		return 0, 0, err
	}
	d.attendForward(plainAttention, plain)
	d.attendForward(k, tuned)
	d.attendBackward(plainAttention, plain, dPlain, dOut)
	d.attendBackward(k, plain, dTuned, dOut)
	forward = max(t.difference(plain.Out, tuned.Out), t.difference(plain.LogSumExp, tuned.LogSumExp))
	backward = t.difference(dPlain, dTuned)
	return forward, backward, t.err
}

// twins holds one comparison's matrices, and its first failure.
type twins struct {
	device *device
	random *rand.Rand
	mats   []core.Mat
	err    error
}

func (t *twins) noise(rows, cols int, p core.Precision) core.Mat {
	m, err := t.device.Alloc(rows, cols, p)
	if t.err = cmp.Or(t.err, err); err != nil {
		return m
	}
	values := make([]float32, rows*cols)
	for i := range values {
		values[i] = float32(t.random.NormFloat64())
	}
	t.device.Write(m, values)
	t.mats = append(t.mats, m)
	return m
}

func (t *twins) values(m core.Mat) []float32 {
	values := make([]float32, m.Rows*m.Cols)
	t.err = cmp.Or(t.err, t.device.Wait(t.device.Read(values, m)))
	return values
}

func (t *twins) difference(want, got core.Mat) (worst float64) {
	g := t.values(got)
	for i, w := range t.values(want) {
		worst = max(worst, math.Abs(float64(g[i]-w))/(1+math.Abs(float64(w))))
	}
	return worst
}

func (t *twins) free() {
	for _, m := range t.mats {
		m.Buffer.Free()
	}
}
