// What all attention kernels share.
//
// The host cuts each segment into tiles of TileRows rows. No tile crosses a
// segment's edge, and rows past the edge are read as zeros, so a NaN cannot
// leave its tree.
#pragma once
#include "common.cuh"

constexpr int TileRows = 128;

// Segment and Tile are laid out as in package cudaplan.
struct alignas(16) Segment {
  int start, end;
  // Rows from end to reach are the descendants: segments are listed depth first.
  int reach;
  int parent;  // negative at a root
};

struct alignas(8) Tile {
  int segment, row;
};

// The operands of attention, forward and backward.
struct Attention {
  Mat qkv, out;
  Mat log_sum;  // optional going forward
  const Segment* segments;
  const Tile* tiles;
  int query_heads, kv_heads, size, causal;

  DEVICE int group() const { return query_heads / kv_heads; }
  DEVICE int key_col(int kv) const { return (query_heads + kv) * size; }
  DEVICE int value_col(int kv) const { return (query_heads + kv_heads + kv) * size; }
  DEVICE float scale() const { return fast_rsqrt(size); }
};

// The parameters that open every attention kernel, and their gathering.
#define ATTENTION_PARAMETERS                                                                  \
  Mat qkv, Mat out, Mat log_sum, const Segment *segments, const Tile *tiles, int query_heads, \
      int kv_heads, int size, int causal
#define ATTENTION_OPERANDS \
  Attention { qkv, out, log_sum, segments, tiles, query_heads, kv_heads, size, causal }

// Walks the keys that queries up to `last` see, Step rows at a time: their own
// segment from its start, then each ancestor.
template <int Step> struct KeyWalk {
  int row, end, parent;

  DEVICE KeyWalk(const Attention& a, const Segment& s, int last)
      : row(s.start), end(a.causal ? last + 1 : s.end), parent(s.parent) {}
  DEVICE bool more() const { return row < end; }
  DEVICE void advance(const Attention& a) {
    row += Step;
    if (row < end || parent < 0) return;
    Segment s = load(a.segments + parent);
    row = s.start, end = s.end, parent = s.parent;
  }
};

// The run of queries that see a key of segment s. Under causal attention it is
// the rest of the segment and all the descendants.
struct Viewers {
  int first, end;

  DEVICE Viewers(const Attention& a, const Segment& s, int key)
      : first(a.causal ? key : s.start), end(a.causal ? s.reach : s.end) {}
};
