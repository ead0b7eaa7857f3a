// Attention's gradient on tensor cores, in the two kernels that attention_plain.cu
// describes. Both recompute the softmax from log_sum. That costs seven products
// where atomics would need five, and gives the same bits every time.
#include "fragments.cuh"

// Rows that a warp keeps, and rows streamed past them at each step.
constexpr int BackwardRows = 16, BackwardKeys = 64, BackwardQueries = 32;

// d_out · out for query i of a run, shared out over a quad.
DEVICE float output_mean(const Attention& a, const Mat& d_out, const HeadRun& run, int i) {
  Octet total = {};
  for (int c = lane_index() % 4 * 8; run.has(i, c); c += 32) {
    int row = run.row_of(i), col = run.col_of(i) + c;
    total = total + load8(d_out, row, col) * load8(a.out, row, col);
  }
  return lane_sum(sum(total), 4);
}

// A block keeps 64 queries, and streams the values and keys that they see.
template <int D>
DEVICE void query_gradient(const Attention& a, const Mat& d_qkv, const Mat& d_out, const Mat& means) {
  constexpr int M = BackwardRows, N = BackwardKeys;
  QueryBlock<M> block(a);
  if (block.empty()) return;
  Panel<D> queries{shared_memory<bf16>()}, d_outs = queries.from(block.Count);
  Panel<D> keys = d_outs.from(block.Count), values = keys.from(N);

  KeyWalk<N> step(a, block.segment, block.last_row());
  queries.template fetch<Warps * M>(a.qkv, block.run);
  d_outs.template fetch<Warps * M>(d_out, block.run);
  fetch_step(values, a, step, a.value_col(block.kv));
  Fragment<M, D> result;
  float mean[M / 8], log_sum[M / 8], scale = a.scale();
  UNROLL for (int r = 0; r < result.Rows; r++) {
    int i = block.first + result.row(r);
    bool inside = i < block.run.count;
    mean[r] = output_mean(a, d_out, block.run, i);
    log_sum[r] = inside ? load(block.statistic(a.log_sum, i)) * Log2E : 0;
    if (inside && lane_index() % 4 == 0) store(block.statistic(means, i), mean[r]);
  }
  do {
    finish_fetches();
    fetch_step(keys, a, step, a.key_col(block.kv));
    KeyWalk<N> current = step;
    bool busy = block.sees(a, current);
    Fragment<M, N> d_weights, scores;
    if (busy) d_weights.add_dots(d_outs.from(block.first), values);
    step.advance(a);

    finish_fetches();
    if (step.more()) fetch_step(values, a, step, a.value_col(block.kv));
    if (busy) {
      scores.add_dots(queries.from(block.first), keys);
      block.mask(scores, a, current);
      scores.each([&](int r, int j, float& x) {
        x = fast_exp2(x * (scale * Log2E) - log_sum[r]) * (d_weights(r, j) - mean[r]);
      });
      result.add_weighted(scores.rounded(), keys);
    }
  } while (step.more());

  result.each([&](int, int, float& x) { x *= scale; });
  result.write(d_qkv, block.run, block.first, queries.from(block.first));
}

// One step of queries in shared memory. Those past the end are all zeros, and
// so add nothing to any gradient.
template <int D> struct QueryStep {
  static constexpr int N = BackwardQueries;
  Panel<D> queries, d_outs;
  float *log_sums, *means;

  // There are two of these, after `panels`: one fills while the other is read.
  DEVICE QueryStep(const Panel<D>& panels, int which)
      : queries(panels.from(which * 2 * N)), d_outs(queries.from(N)),
        log_sums((float*)panels.from(4 * N).data + which * 2 * N), means(log_sums + N) {}

  DEVICE void fetch(const Attention& a, const Mat& d_out, const Mat& all_means, int row, int end,
                    int head) const {
    HeadRun run{row, head * a.size, a.size, end - row};
    queries.template fetch_ungrouped<N>(a.qkv, run);
    d_outs.template fetch_ungrouped<N>(d_out, run);
    int i = thread_index();
    if (i >= N) return;
    copy4_async(log_sums + i, a.log_sum.at<float>(row + i, head), i < run.count);
    copy4_async(means + i, all_means.at<float>(row + i, head), i < run.count);
  }
};

// A block keeps 64 keys and values, and streams every query that sees them, a
// head of the group at a time. Scores are computed transposed, with a row for
// each key, which is the form that the last two products need.
template <int D>
DEVICE void key_gradient(const Attention& a, const Mat& d_qkv, const Mat& d_out, const Mat& means) {
  constexpr int M = BackwardRows, N = BackwardQueries, Count = Warps * M, Parts = TileRows / Count;
  Tile tile = load(a.tiles + block_index() / Parts / a.kv_heads);
  Segment segment = load(a.segments + tile.segment);
  int kv = block_index() / Parts % a.kv_heads, start = tile.row + block_index() % Parts * Count;
  if (start >= segment.end) return;
  HeadRun key_run{start, a.key_col(kv), a.size, segment.end - start};
  HeadRun value_run{start, a.value_col(kv), a.size, key_run.count};
  Panel<D> keys{shared_memory<bf16>()}, values = keys.from(Count), steps = values.from(Count);
  int first = warp_index() * M, first_key = start + first;

  Viewers viewers(a, segment, start);
  int head = kv * a.group(), end_head = head + a.group(), next = viewers.first;
  keys.template fetch_ungrouped<Count>(a.qkv, key_run);
  values.template fetch_ungrouped<Count>(a.qkv, value_run);
  QueryStep<D>(steps, 0).fetch(a, d_out, means, next, viewers.end, head);
  Fragment<M, D> d_keys, d_values;
  float scale = a.scale();
  for (int which = 0; head < end_head; which ^= 1) {
    int row = next;
    next += N;
    if (next >= viewers.end) next = viewers.first, head++;
    finish_fetches();
    if (head < end_head) QueryStep<D>(steps, which ^ 1).fetch(a, d_out, means, next, viewers.end, head);
    if (first >= key_run.count || (a.causal && row + N <= first_key)) continue;

    QueryStep<D> step(steps, which);
    Fragment<M, N> weights, d_scores;
    weights.add_dots(keys.from(first), step.queries);
    d_scores.add_dots(values.from(first), step.d_outs);
    int lane_query = weights.col(0), lane_key = first_key + weights.row(0);
    weights.each([&](int r, int j, float& x) {
      int query = lane_query + weights.from_first_col(j);
      x = fast_exp2(x * (scale * Log2E) - load(step.log_sums + query) * Log2E);
      if (a.causal && row + query < lane_key + 8 * r) x = 0;
      d_scores(r, j) = x * (d_scores(r, j) - load(step.means + query));
    });
    d_values.add_weighted(weights.rounded(), step.d_outs);
    d_keys.add_weighted(d_scores.rounded(), step.queries);
  }

  d_keys.each([&](int, int, float& x) { x *= scale; });
  d_keys.write(d_qkv, key_run, first, keys.from(first));
  d_values.write(d_qkv, value_run, first, values.from(first));
}

#define GRADIENT_KERNEL(name, D)                                                        \
  KERNEL(name##_##D, Threads, 2, ATTENTION_PARAMETERS, Mat d_qkv, Mat d_out, Mat means) { \
    name<D>(ATTENTION_OPERANDS, d_qkv, d_out, means);                                   \
  }
GRADIENT_KERNEL(query_gradient, 32)
GRADIENT_KERNEL(query_gradient, 64)
GRADIENT_KERNEL(query_gradient, 128)
GRADIENT_KERNEL(key_gradient, 32)
GRADIENT_KERNEL(key_gradient, 64)
GRADIENT_KERNEL(key_gradient, 128)
