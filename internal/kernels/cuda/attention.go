//go:build gpu

package cuda

import (
	"fmt"

	"gorgonia.org/cu"

	"batchd/internal/core"
	"batchd/internal/kernels/internal/cudaplan"
)

// attentionKernel is a kernel, and how to launch it.
type attentionKernel struct {
	name string
	// blocks is how many it has for each tile and head.
	blocks      int
	sharedBytes int
}

// attentionKernels serves heads up to a size.
type attentionKernels struct {
	size                   int
	forward, queries, keys attentionKernel
}

var plainAttention = attentionKernels{
	size:    core.MaxHeadSize,
	forward: attentionKernel{name: "attention_plain", blocks: 1},
	queries: attentionKernel{name: "query_gradient_plain", blocks: 1},
	keys:    attentionKernel{name: "key_gradient_plain", blocks: 2},
}

// tunedAttention describes the tensor-core kernels for heads up to size. Each
// has 256 padded rows in shared memory, and the last 128 floats besides.
func tunedAttention(size int) attentionKernels {
	panels := 256 * (size + octet) * core.BF16.Size()
	return attentionKernels{
		size:    size,
		forward: attentionKernel{fmt.Sprint("attention_", size), 1, panels},
		queries: attentionKernel{fmt.Sprint("query_gradient_", size), 2, panels},
		keys:    attentionKernel{fmt.Sprint("key_gradient_", size), 2, panels + 128*core.F32.Size()},
	}
}

// largestGroup is the most query heads to a key head that the tuned kernels can count.
const largestGroup = 256

func (d *device) attentionFor(h core.Heads) attentionKernels {
	for _, k := range d.tuned {
		if h.Size <= k.size && h.Query <= largestGroup*h.KV {
			return k
		}
	}
	return plainAttention
}

// attend launches k over tiles and heads. Backward kernels take more operands.
func (d *device) attend(k attentionKernel, op core.Attention, tiles cu.DevicePtr, heads int, more ...any) {
	b, h := op.Batch.(*staged), op.Heads
	g := grid{Blocks: len(b.plan.Queries) * heads * k.blocks, Threads: cudaplan.TileRows, SharedBytes: k.sharedBytes}
	operands := []any{op.QKV, op.Out, op.LogSumExp, b.segments, tiles, h.Query, h.KV, h.Size, op.Causal}
	d.launch(k.name, g, append(operands, more...)...)
}

func (d *device) Attention(op core.Attention) { d.attendForward(d.attentionFor(op.Heads), op) }

func (d *device) attendForward(k attentionKernels, op core.Attention) {
	d.attend(k.forward, op, op.Batch.(*staged).queryTiles, op.Heads.Query)
}

func (d *device) AttentionBackward(op core.Attention, dQKV, dOut core.Mat) {
	d.attendBackward(d.attentionFor(op.Heads), op, dQKV, dOut)
}

func (d *device) attendBackward(k attentionKernels, op core.Attention, dQKV, dOut core.Mat) {
	b, means := op.Batch.(*staged), dense(op.QKV.Rows, op.Heads.Query, core.F32)
	if !d.scratch(&means) {
		return
	}
	defer d.release(means)
	d.attend(k.queries, op, b.queryTiles, op.Heads.Query, dQKV, dOut, means)
	d.attend(k.keys, op, b.keyTiles, op.Heads.KV, dQKV, dOut, means)
}
