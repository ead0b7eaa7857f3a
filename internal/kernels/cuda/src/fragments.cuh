// Tensor-core building blocks, for blocks of four warps working in bf16.
//
// D is the head size that a kernel is compiled for: 32, 64 or 128. A smaller
// head is padded with zeros on its way into shared memory.
#pragma once
#include "attention.cuh"

constexpr int Warps = 4, Threads = Warps * Lanes;

// `count` heads of a matrix, to be treated as the rows of a tile. They run through
// `group` neighbouring heads of one row and then on to the next, starting `skip`
// in, so that query heads that share keys also share a tile.
struct HeadRun {
  int row, col, size, count;
  unsigned group = 1, skip = 0;
  // A product with this divides by group: exactly, for groups of up to 256.
  unsigned reciprocal = (1 << 24) / group + 1;

  DEVICE unsigned rows_before(int i) const { return (skip + i) * reciprocal >> 24; }
  DEVICE int row_of(int i) const { return row + rows_before(i); }
  DEVICE int head_of(int i) const { return skip + i - rows_before(i) * group; }
  DEVICE int col_of(int i) const { return col + head_of(i) * size; }
  // Whether row_of(i) >= r, with no division.
  DEVICE bool reaches(int i, int r) const { return int(skip) + i >= (r - row) * int(group); }
  DEVICE bool has(int i, int c) const { return i < count && c < size; }
};

// Rows of D elements in shared memory. Sixteen bytes of padding put any eight
// neighbouring rows in different banks.
template <int D> struct Panel {
  static constexpr int Stride = D + 8, PerRow = D / 8;
  bf16* data;

  DEVICE bf16* at(int row, int col) const { return data + row * Stride + col; }
  DEVICE Panel from(int row) const { return {at(row, 0)}; }

  // The whole block starts filling Rows rows.
  template <int Rows> DEVICE void fetch(const Mat& m, const HeadRun& run) const {
    int c = thread_index() % PerRow * 8;
    UNROLL for (int base = 0; base < Rows; base += Threads / PerRow) {
      int i = base + thread_index() / PerRow;
      copy16_async(at(i, c), m.at<bf16>(run.row_of(i), run.col_of(i) + c), run.has(i, c));
    }
  }

  // The same for a run with no groups, cheaply enough for an inner loop.
  template <int Rows> DEVICE void fetch_ungrouped(const Mat& m, const HeadRun& run) const {
    int i = thread_index() / PerRow, c = thread_index() % PerRow * 8;
    int left = c < run.size ? run.count - i : 0;
    const bf16* from = m.at<bf16>(run.row + i, run.col + c);
    UNROLL for (int base = 0; base < Rows; base += Threads / PerRow) {
      copy16_async(at(i + base, c), from, base < left);
      from += m.stride * (Threads / PerRow);
    }
  }
};

// A warp's M × K matrix of bf16, in the layout of mma's left operand. Accumulators
// round to it without leaving their lanes.
template <int M, int K> struct Operand {
  unsigned a[K / 16][M / 16][4];
};

// A warp's M × N matrix of f32, in the layout of mma's accumulators. A lane has
// M / 8 rows, each shared with the three other lanes of its quad, and N / 4 columns.
template <int M, int N> struct Fragment {
  static constexpr int Rows = M / 8, Cols = N / 4;
  float c[M / 16][N / 8][4] = {};

  DEVICE float& operator()(int r, int j) { return c[r / 2][j / 2][r % 2 * 2 + j % 2]; }
  // Where this lane's row r and column j are in the whole matrix.
  static DEVICE int row(int r) { return 8 * r + lane_index() / 4; }
  static DEVICE int col(int j) { return lane_index() % 4 * 2 + from_first_col(j); }
  static DEVICE int from_first_col(int j) { return j / 2 * 8 + j % 2; }

  template <class F> DEVICE void each(F f) {
    UNROLL for (int r = 0; r < Rows; r++) {
      UNROLL for (int j = 0; j < Cols; j++) f(r, j, (*this)(r, j));
    }
  }

  // Adds a · bᵀ, where a has M rows and b has N.
  template <int D> DEVICE void add_dots(const Panel<D>& a, const Panel<D>& b) {
    int lane = lane_index();
    UNROLL for (int k = 0; k < D; k += 16) {
      unsigned left[M / 16][4], right[4];
      UNROLL for (int m = 0; m < M / 16; m++) {
        load_matrices(left[m], a.at(16 * m + lane % 16, k + lane / 16 * 8));
      }
      UNROLL for (int n = 0; n < N / 16; n++) {
        load_matrices(right, b.at(16 * n + lane / 16 * 8 + lane % 8, k + lane / 8 % 2 * 8));
        add_column_pair(n, left, right);
      }
    }
  }

  DEVICE Operand<M, N> rounded() const {
    Operand<M, N> out;
    UNROLL for (int m = 0; m < M / 16; m++) {
      UNROLL for (int n = 0; n < N / 8; n++) {
        out.a[n / 2][m][n % 2 * 2] = pack_bf16(c[m][n][0], c[m][n][1]);
        out.a[n / 2][m][n % 2 * 2 + 1] = pack_bf16(c[m][n][2], c[m][n][3]);
      }
    }
    return out;
  }

  // Adds weights · b, where b has K rows.
  template <int K> DEVICE void add_weighted(const Operand<M, K>& weights, const Panel<N>& b) {
    int lane = lane_index();
    UNROLL for (int k = 0; k < K / 16; k++) {
      unsigned right[4];
      UNROLL for (int n = 0; n < N / 16; n++) {
        load_matrices_transposed(right, b.at(16 * k + lane % 16, 16 * n + lane / 16 * 8));
        add_column_pair(n, weights.a[k], right);
      }
    }
  }

  // Rounds to heads first to first + M of the run. They pass through `own`, M rows
  // that no other warp is using, so that global stores are 16 bytes each.
  DEVICE void write(const Mat& m, const HeadRun& run, int first, const Panel<N>& own) {
    sync_warp();
    each([&](int r, int j, float x) {
      if (j % 2 == 0) store((unsigned*)own.at(row(r), col(j)), pack_bf16(x, (*this)(r, j + 1)));
    });
    sync_warp();
    int c = lane_index() % own.PerRow * 8;
    UNROLL for (int base = 0; base < M; base += Lanes / own.PerRow) {
      int r = base + lane_index() / own.PerRow, i = first + r;
      if (!run.has(i, c)) continue;
      store((Bits*)m.at<bf16>(run.row_of(i), run.col_of(i) + c), load((const Bits*)own.at(r, c)));
    }
  }

 private:
  DEVICE void add_column_pair(int n, const unsigned (&left)[M / 16][4], const unsigned (&right)[4]) {
    UNROLL for (int m = 0; m < M / 16; m++) {
      mma(c[m][2 * n], left[m], right[0], right[1]);
      mma(c[m][2 * n + 1], left[m], right[2], right[3]);
    }
  }
};

// A block's queries, M for each warp, all of one key head. A tile has
// query_heads × TileRows / (Warps × M) such blocks, some perhaps empty.
template <int M> struct QueryBlock {
  static constexpr int Count = Warps * M;
  Segment segment;
  HeadRun run;
  int kv;
  int first;  // this warp's first query in the run

  DEVICE explicit QueryBlock(const Attention& a) {
    unsigned group = a.group(), parts = group * (TileRows / Count), index = block_index() / parts;
    Tile tile = load(a.tiles + index / a.kv_heads);
    segment = load(a.segments + tile.segment);
    kv = index % a.kv_heads, first = warp_index() * M;
    unsigned skip = block_index() % parts * Count;
    int left = min(segment.end - tile.row, TileRows) * int(group) - int(skip);
    run = {tile.row, kv * int(group) * a.size, a.size, min(left, Count), group, skip};
  }
  DEVICE bool empty() const { return run.count <= 0; }
  DEVICE int last_row() const { return run.row_of(run.count - 1); }
  DEVICE float* statistic(const Mat& m, int i) const {
    return m.at<float>(run.row_of(i), kv * run.group + run.head_of(i));
  }

  // Whether any of this warp's queries sees any of these keys.
  template <int N> DEVICE bool sees(const Attention& a, const KeyWalk<N>& keys) const {
    return first < run.count && (!a.causal || run.reaches(first + M - 1, keys.row));
  }

  // Hides the scores of keys that a query does not see. Ancestors come before
  // it, so one causal rule serves for all. Most steps need nothing.
  template <int N> DEVICE void mask(Fragment<M, N>& f, const Attention& a, const KeyWalk<N>& keys) const {
    if (keys.row + N <= keys.end && (!a.causal || run.reaches(first, keys.row + N - 1))) return;
    UNROLL for (int r = 0; r < f.Rows; r++) {
      int end = a.causal ? min(keys.end, run.row_of(first + f.row(r)) + 1) : keys.end;
      int seen = end - keys.row - f.col(0);
      UNROLL for (int j = 0; j < f.Cols; j++) {
        if (f.from_first_col(j) >= seen) f(r, j) = minus_infinity();
      }
    }
  }
};

// Starts fetching a step's keys, or its values, from column `col`.
template <int D, int N>
DEVICE void fetch_step(const Panel<D>& to, const Attention& a, const KeyWalk<N>& keys, int col) {
  to.template fetch_ungrouped<N>(a.qkv, {keys.row, col, a.size, keys.end - keys.row});
}

// Finishes the block's fetches. It also keeps any warp from starting the next
// one while another still reads the panel that it will fill.
DEVICE void finish_fetches() {
  wait_copies();
  sync_block();
}
