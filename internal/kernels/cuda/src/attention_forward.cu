// Flash attention on tensor cores. A block keeps 128 queries and streams keys and
// values past them. Values arrive while weights are computed, and the next keys
// while the values are used.
#include "fragments.cuh"

// With two 16-row tiles a warp, each load from shared memory feeds four products.
constexpr int ForwardQueries = 32, ForwardKeys = 64;

// A softmax taken a piece at a time, in base 2, for each of a lane's rows.
template <int Rows> struct RunningSoftmax {
  float top[Rows];
  float total[Rows];  // of this lane's columns alone

  DEVICE RunningSoftmax() {
    UNROLL for (int r = 0; r < Rows; r++) top[r] = minus_infinity(), total[r] = 0;
  }

  // Turns scores into weights, and rescales the result so far to match. A row's
  // first piece has a key that it sees, so `top` is finite from then on.
  template <class Scores, class Result> DEVICE void update(Scores& s, Result& result, float scale) {
    UNROLL for (int r = 0; r < Rows; r++) {
      float best = s(r, 0);
      UNROLL for (int j = 1; j < s.Cols; j++) best = fmaxf(best, s(r, j));
      best = fmaxf(best, shuffle_xor(best, 1));
      best = fmaxf(best, shuffle_xor(best, 2));
      best = fmaxf(best * scale, top[r]);
      float keep = fast_exp2(top[r] - best);
      top[r] = best, total[r] *= keep;
      UNROLL for (int j = 0; j < s.Cols; j++) total[r] += s(r, j) = fast_exp2(s(r, j) * scale - best);
      UNROLL for (int j = 0; j < result.Cols; j++) result(r, j) *= keep;
    }
  }
};

template <int D> DEVICE void attend(const Attention& a) {
  constexpr int M = ForwardQueries, N = ForwardKeys;
  QueryBlock<M> block(a);
  if (block.empty()) return;
  Panel<D> queries{shared_memory<bf16>()}, keys = queries.from(block.Count), values = keys.from(N);
  Panel<D> own = queries.from(block.first);

  KeyWalk<N> step(a, block.segment, block.last_row());
  queries.template fetch<Warps * M>(a.qkv, block.run);
  fetch_step(keys, a, step, a.key_col(block.kv));
  Fragment<M, D> result;
  RunningSoftmax<M / 8> softmax;
  float scale = a.scale() * Log2E;
  do {
    finish_fetches();
    fetch_step(values, a, step, a.value_col(block.kv));
    bool busy = block.sees(a, step);
    Fragment<M, N> scores;
    if (busy) {
      scores.add_dots(own, keys);
      block.mask(scores, a, step);
      softmax.update(scores, result, scale);
    }
    Operand<M, N> weights = scores.rounded();
    step.advance(a);

    finish_fetches();
    if (step.more()) fetch_step(keys, a, step, a.key_col(block.kv));
    if (busy) result.add_weighted(weights, values);
  } while (step.more());

  UNROLL for (int r = 0; r < result.Rows; r++) {
    float total = lane_sum(softmax.total[r], 4), inverse = fast_divide(1, total);
    UNROLL for (int j = 0; j < result.Cols; j++) result(r, j) *= inverse;
    int i = block.first + result.row(r);
    if (a.log_sum.present() && lane_index() % 4 == 0 && i < block.run.count) {
      store(block.statistic(a.log_sum, i), softmax.top[r] * Ln2 + logf(total));
    }
  }
  result.write(a.out, block.run, block.first, own);
}

KERNEL(attention_32, Threads, 3, ATTENTION_PARAMETERS) { attend<32>(ATTENTION_OPERANDS); }
KERNEL(attention_64, Threads, 2, ATTENTION_PARAMETERS) { attend<64>(ATTENTION_OPERANDS); }
KERNEL(attention_128, Threads, 2, ATTENTION_PARAMETERS) { attend<128>(ATTENTION_OPERANDS); }
