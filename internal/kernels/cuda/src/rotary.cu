// The RMS norm of query and key heads, with their rotation.
#include "common.cuh"

// Eight of a head's pairs: element i goes with element i + size / 2.
struct Pairs {
  Octet first, second;

  DEVICE Pairs operator*(const Pairs& p) const { return {first * p.first, second * p.second}; }
  DEVICE Pairs operator*(float s) const { return {first * s, second * s}; }
  DEVICE Pairs operator-(const Pairs& p) const { return {first - p.first, second - p.second}; }
  DEVICE Pairs rotated(const Octet& cos, const Octet& sin) const {
    return {first * cos - second * sin, second * cos + first * sin};
  }
};

// A thread's share of a head. Each of the first `heads` heads of a row gets
// `lanes` lanes, a power of two. Spare lanes hold zeros, and stay for the shuffles.
struct HeadShare {
  int row, head, col, size, lanes;
  bool active;

  DEVICE HeadShare(int rows, unsigned heads, int size, unsigned lanes) : size(size), lanes(lanes) {
    unsigned index = grid_thread() / lanes;
    row = index / heads, head = index % heads, col = 8 * (thread_index() & (lanes - 1));
    active = row < rows && col < size / 2;
  }
  DEVICE Pairs read(const Mat& m, int r, int h) const {
    if (!active) return {};
    return {load8(m, r, h * size + col), load8(m, r, h * size + col + size / 2)};
  }
  DEVICE void write(const Mat& m, const Pairs& p) const {
    if (!active) return;
    store8(m, row, head * size + col, p.first);
    store8(m, row, head * size + col + size / 2, p.second);
  }
  DEVICE Pairs gain(Mat query_gain, const Mat& key_gain, int queries) const {
    if (head >= queries) query_gain.data = key_gain.data;
    return read(as_f32(query_gain), 0, 0);
  }
  DEVICE float mean(const Pairs& p) const {
    return fast_divide(lane_sum(sum(p.first + p.second), lanes), size);
  }
};

// Heads from `turned` on are copied: the values, unless out is in.
KERNEL(rotary, 256, 3, Mat out, Mat in, Mat angles, Mat query_gain, Mat key_gain, float eps,
       int queries, int turned, int heads, int size, int lanes) {
  HeadShare at(in.rows, heads, size, lanes);
  Pairs x = at.read(in, at.row, at.head), angle = at.read(as_f32(angles), at.row, 0);
  Pairs y = x;
  if (query_gain.present()) {
    y = x * fast_rsqrt(at.mean(x * x) + eps) * at.gain(query_gain, key_gain, queries);
  }
  if (at.head < turned) x = y.rotated(angle.first, angle.second);
  at.write(out, x);
}

KERNEL(rotary_backward, 256, 3, Mat d, Mat in, Mat angles, Mat query_gain, Mat key_gain, float eps,
       int queries, int turned, int size, int lanes) {
  HeadShare at(d.rows, turned, size, lanes);
  Pairs angle = at.read(as_f32(angles), at.row, 0);
  Pairs g = at.read(d, at.row, at.head).rotated(angle.first, angle.second * -1.f);
  if (query_gain.present()) {
    Pairs x = at.read(in, at.row, at.head);
    float scale = fast_rsqrt(at.mean(x * x) + eps);
    x = x * scale;
    g = g * at.gain(query_gain, key_gain, queries);
    g = (g - x * at.mean(g * x)) * scale;
  }
  at.write(d, g);
}
