package models

import (
	"fmt"
	"math"
	"strings"

	"batchd/internal/core"
	"batchd/internal/models/internal/transformer"
)

const (
	poolFirst    = "cls"
	poolLast     = "last"
	poolMean     = "mean"
	poolMax      = "max"
	poolWeighted = "weightedmean"
	poolRootMean = "mean_sqrt_len_tokens"
)

// parsePooling also takes the spellings of sentence-transformers' files.
func parsePooling(name string) (string, error) {
	stem := func(s string) string {
		return strings.TrimRight(strings.TrimSuffix(strings.TrimSuffix(s, "s"), "token"), "_")
	}
	modes := []string{poolFirst, poolLast, poolMean, poolMax, poolWeighted, poolRootMean}
	for _, mode := range modes {
		if lower := strings.ToLower(name); lower == mode || stem(lower) == mode {
			return mode, nil
		}
	}
	return "", fmt.Errorf("unknown pooling %q; choose %s", name, strings.Join(modes, ", "))
}

// span is the tokens to pool, of n, if the first skip are left out.
func (s *Spec) span(n, skip int) core.Span {
	skip = min(skip, n-1)
	switch s.Pooling {
	case poolFirst:
		return core.Span{Start: int32(skip), Len: 1}
	case poolLast:
		return core.Span{Start: int32(n - 1), Len: 1}
	}
	return core.Span{Start: int32(skip), Len: int32(n - skip)}
}

// Reduction is how the rows of a span become one.
func (s *Spec) Reduction() core.Reduction {
	return map[string]core.Reduction{poolMax: core.Max, poolWeighted: core.WeightedMean}[s.Pooling]
}

func (s *Spec) pooling() transformer.Pooling {
	return transformer.Pooling{Reduction: s.Reduction(), OneRow: s.Pooling == poolFirst || s.Pooling == poolLast}
}

// Finish turns the state pooled from a span into a vector, in place: it
// shortens, then normalizes.
func (s *Spec) Finish(state []float32, span core.Span) []float32 {
	vector, scale := state[:s.Dimensions], 1.0
	if s.Normalize {
		var squares float64
		for _, v := range vector {
			squares += float64(v) * float64(v)
		}
		scale = 1 / max(math.Sqrt(squares), 1e-12)
	} else if s.Pooling == poolRootMean {
		scale = math.Sqrt(float64(span.Len))
	}
	for i, v := range vector {
		vector[i] = float32(float64(v) * scale)
	}
	return vector
}
