package onnx

import (
	"fmt"
	"math"
	"slices"

	ort "github.com/yalue/onnxruntime_go"

	"batchd/internal/core"
	"batchd/internal/models"
	"batchd/internal/models/internal/weights"
)

// pooledOutput is the finished vector, in an export of a whole sentence-transformers model.
const pooledOutput = "sentence_embedding"

// chooseOutput names the logits, the tokens' states, or a pooled vector.
func chooseOutput(spec *models.Spec, outputs []ort.InputOutputInfo) (string, error) {
	wanted, kind := []string{"last_hidden_state", "token_embeddings", pooledOutput}, "an embedding model"
	if spec.Rerank {
		wanted, kind = []string{"logits"}, "a reranker"
	} else if spec.PoolingGuessed {
		wanted = append([]string{pooledOutput}, wanted[:2]...)
	}
	var names []string
	for _, out := range outputs {
		names = append(names, out.Name)
	}
	if len(names) == 1 && (spec.Rerank || names[0] != "logits") {
		wanted = append(wanted, names[0])
	}
	for _, name := range wanted {
		if i := slices.Index(names, name); i >= 0 && outputs[i].DataType == ort.TensorElementDataTypeFloat {
			return name, nil
		}
	}
	return "", fmt.Errorf("its outputs are %q, and %s needs one of %q in float32", names, kind, wanted)
}

// result turns one input's part of the output into its logit or vector. That
// part is a row of width values for each token, or else one in all.
func (s *Session) result(values []float32, width int, perToken bool, span core.Span) ([]float32, error) {
	if perToken {
		values = values[int(span.Start)*width:][:int(span.Len)*width]
	}
	switch spec := &s.spec; {
	case !spec.Rerank:
		if perToken {
			values = pool(values, width, spec.Reduction())
			for _, layer := range s.dense {
				if len(values) != layer.inputs {
					return nil, fmt.Errorf("a Dense layer takes %d values, and gets %d", layer.inputs, len(values))
				}
				values = layer.apply(values)
			}
		}
		if len(values) < spec.Dimensions {
			return nil, fmt.Errorf("its vectors have %d values, not %d; pass --dimensions %d", len(values), spec.Dimensions, len(values))
		}
		return spec.Finish(values, span), nil
	case perToken && spec.Yes >= 0 && int(max(spec.Yes, spec.No)) < width:
		return []float32{values[spec.Yes] - values[spec.No]}, nil
	case !perToken && width == 1:
		return values, nil
	case !perToken && width == 2: // the softmax of two logits is the sigmoid of their difference
		return []float32{values[1] - values[0]}, nil
	}
	return nil, fmt.Errorf("its output %q is %d wide; a reranker has one or two labels, or is a chat model that answers yes or no", s.output, width)
}

func pool(rows []float32, width int, how core.Reduction) []float32 {
	pooled := slices.Clone(rows[:width])
	weight, total := float32(1), float32(1)
	for row := range slices.Chunk(rows[width:], width) {
		if how == core.Max {
			for i, v := range row {
				pooled[i] = max(pooled[i], v)
			}
			continue
		}
		if how == core.WeightedMean {
			weight++
		}
		total += weight
		for i, v := range row {
			pooled[i] += weight * v
		}
	}
	for i := range pooled {
		pooled[i] /= total
	}
	return pooled
}

// dense is a sentence-transformers layer after the pooling, which exports leave out.
type dense struct {
	inputs       int
	weight, bias []float32
	act          core.Activation
}

func loadDense(path string, act core.Activation) (dense, error) {
	file, err := weights.Open(path)
	if err != nil {
		return dense{}, err
	}
	defer file.Close()
	weight, err := file.Get("linear.weight", weights.Any, weights.Any)
	bias := core.NewTensor(1, weight.Rows, nil)
	if err == nil && file.Has("linear.bias") {
		bias, err = file.Get("linear.bias", 1, weight.Rows)
	}
	return dense{weight.Cols, weight.Floats(), bias.Floats(), act}, err
}

func (d dense) apply(in []float32) []float32 {
	out := make([]float32, len(d.bias))
	for r := range out {
		x := float64(d.bias[r])
		for i, w := range d.weight[r*d.inputs:][:d.inputs] {
			x += float64(w * in[i])
		}
		switch d.act {
		case core.Tanh:
			x = math.Tanh(x)
		case core.ReLU:
			x = max(x, 0)
		case core.GELU:
			x *= (1 + math.Erf(x/math.Sqrt2)) / 2
		case core.SiLU:
			x /= 1 + math.Exp(-x)
		}
		out[r] = float32(x)
	}
	return out
}
