// Copies, fills and overlap tests against element-by-element references.
#include <numeric>
#include <set>

#include "expect.h"

using Axes = std::vector<co_axis>;

std::vector<s64> offsets(const Axes& axes) {
  std::vector<s64> all = {0};
  for (const co_axis& axis : axes) {
    std::vector<s64> next;
    for (const s64 offset : all)
      for (s64 i = 0; i < axis.size; ++i) next.push_back(offset + i * axis.stride);
    all.swap(next);
  }
  return all;
}

template <class T>
std::vector<T> noise(const Axes& axes, s64 spare = 0) {
  s64 count = 1 + spare;
  for (const co_axis& axis : axes) count += std::max<s64>(axis.size - 1, 0) * axis.stride;
  std::vector<T> values(count);
  for (T& value : values) value = T(u64(between(0, 1 << 30)) * 0x10000000101u);
  return values;
}

// Nested strides with random gaps, in row-major or a random order.
Axes layout(const std::vector<s64>& sizes, bool shuffled) {
  std::vector<size_t> order;
  for (size_t d = 0; d < sizes.size(); ++d)
    order.insert(order.begin() + (shuffled ? between(0, s64(d)) : 0), d);
  Axes axes(sizes.size());
  s64 stride = between(0, 5) ? 1 : 2;
  for (const size_t d : order) {
    axes[d] = {sizes[d], stride};
    stride = stride * sizes[d] + between(0, 1);
  }
  return axes;
}

template <class T, class Copy>
void expect_copy(const Axes& to, const Axes& from, Copy copy) {
  const std::vector<T> src = noise<T>(from);
  std::vector<T> dst = noise<T>(to), wanted = dst;
  const auto writes = offsets(to), reads = offsets(from);
  for (size_t i = 0; i < writes.size(); ++i) wanted[writes[i]] = src[reads[i]];
  copy(dst.data(), src.data());
  EXPECT(dst == wanted);
}

template <class T, size_t... D>
void random_views(int trials, s64 least, s64 most, std::index_sequence<D...>) {
  for (int trial = 0; trial < trials; ++trial) {
    const std::vector<s64> sizes = {(void(D), between(least, most))...};
    const Axes to = layout(sizes, false);
    Axes from = layout(sizes, trial % 3 != 0);
    if (between(0, 7) == 0) from[between(0, s64(sizes.size()) - 1)].stride = 0;
    expect_copy<T>(to, from, [&](T* dst, const T* src) {
      co_copy(dst, src, co_dim{sizes[D], to[D].stride, from[D].stride}...);
    });

    const auto writes = offsets(to), reads = offsets(from);
    std::vector<T> data = noise<T>(to, s64(noise<T>(from).size()) + 4), wanted = data;
    const s64 dst_start = between(0, 4), src_start = between(0, 4);
    for (size_t i = 0; i < writes.size(); ++i)
      wanted[dst_start + writes[i]] = data[src_start + reads[i]];
    co_move(&data[dst_start], &data[src_start], co_dim{sizes[D], to[D].stride, from[D].stride}...);
    EXPECT(data == wanted);

    const T value = trial % 2 ? T(0x0102030405060708u) : T(0);
    const co_border borders[] = {
        {sizes[D], to[D].stride, between(-2, sizes[D] / 2 + 1), between(0, sizes[D] + 3)}...};
    for (size_t i = 0; i < writes.size(); ++i) {
      bool inside = true;
      for (s64 d = s64(sizes.size()) - 1, rest = s64(i); d >= 0; rest /= sizes[d--]) {
        const s64 index = rest % sizes[d] - borders[d].low;
        inside &= index >= 0 && index < borders[d].count;
      }
      if (!inside) wanted[writes[i]] = value;
    }
    co_fill_outside(data.data(), value, borders[D]...);
    EXPECT(data == wanted);

    for (const s64 offset : writes) wanted[offset] = value;
    co_fill(data.data(), value, to[D]...);
    EXPECT(data == wanted);
  }
}

template <class T, s64 Rows, s64 Columns>
void constant_tile() {
  expect_copy<T>({{Rows, Columns}, {Columns, 1}}, {{Rows, 400}, {Columns, 1}},
                 [](T* dst, const T* src) {
                   co_copy(dst, src, co_dim{Rows, Columns, 400}, co_dim{Columns, 1, 1});
                 });
  expect_copy<T>({{Rows, Columns}, {Columns, 1}}, {{Rows, 1}, {Columns, 50}},
                 [](T* dst, const T* src) {
                   co_copy(dst, src, co_dim{Rows, Columns, 1}, co_dim{Columns, 1, 50});
                 });
}

// Rows of every alignment, and the narrow planes of images.
template <class T>
void streamed_and_narrow() {
  const auto source = noise<T>({{800 * 80, 1}});
  for (int trial = 0; trial < 60; ++trial) {
    const bool whole_lines = trial % 3 == 0, transposed = trial % 2;
    s64 height = between(1, 70), width = whole_lines ? 64 * between(1, 4) : between(500, 700);
    if (trial % 10 == 1) (trial % 20 == 1 ? height : width) = 3;
    const s64 pitch = whole_lines || width == 3 ? width : width + between(0, 9);
    const s64 start = whole_lines ? 0 : between(0, 63);
    const s64 down = transposed ? 1 : width, across = transposed ? height : 1;
    auto got = make_spandata<T>(height * pitch + 128), wanted = make_spandata<T>(got.shape());
    for (s64 i = 0; i < height; ++i)
      for (s64 j = 0; j < width; ++j) wanted[start + i * pitch + j] = source[i * down + j * across];
    co_stream(s64(1) << 40, got.data() + start, source.data(), co_dim{height, pitch, down},
              co_dim{width, 1, across});
    co_stream_fence();
    EXPECT(got == wanted);
  }
}

template <class T>
void all_of_type() {
  random_views<T>(200, 0, 70, std::make_index_sequence<2>());
  random_views<T>(6, 520, 600, std::make_index_sequence<2>());
  streamed_and_narrow<T>();
  constant_tile<T, 4, 4>();
  constant_tile<T, 16, 8>();
  constant_tile<T, 3, 37>();
}

// Large enough to be shared among threads and streamed without being asked.
void huge() {
  const s64 height = 1801, width = 1900, count = height * width;
  std::vector<u32> src(count), dst(count + 2);
  std::iota(src.begin(), src.end(), 0);
  co_copy(&dst[1], src.data(), co_dim{count, 1, 1});
  EXPECT(std::equal(src.begin(), src.end(), &dst[1]));
  co_copy(&dst[1], src.data(), co_dim{height, width, 1}, co_dim{width, 1, height});
  s64 right = 0;
  for (s64 i = 0; i < count; ++i) right += dst[1 + i] == i % width * height + i / width;
  EXPECT(right == count);
  co_fill(&dst[1], 7, co_axis{count, 1});
  EXPECT(std::count(dst.begin(), dst.end(), 7) == count && dst.front() == 0 && dst.back() == 0);
}

void constant_border() {
  f16 tile[3][4] = {};
  co_fill_outside(&tile[0][0], 1, co_border{3, 4, 1, 1}, co_border{4, 1, 1, 5});
  for (int i = 0; i < 12; ++i) EXPECT(tile[i / 4][i % 4] == (i >= 5 && i < 8 ? 0 : 1));
  co_fill(&tile[1][1], 7);
  co_copy(&tile[1][2], &tile[1][1]);
  co_move(&tile[1][3], &tile[1][2]);
  co_fill_outside(&tile[1][3], 9);
  EXPECT(tile[1][3] == 7);
}

void overlaps() {
  const std::vector<s16> memory(1000);
  const auto axis = [] { return co_axis{between(0, 20) ? between(1, 5) : 0, between(-6, 24)}; };
  for (int trial = 0; trial < 20000; ++trial) {
    const Axes a = {axis(), axis(), axis()}, b = {axis(), axis()};
    const s64 distance = between(-60, 60);
    const auto reached = offsets(a);
    const std::set<s64> distinct(reached.begin(), reached.end());
    bool shared = false;
    for (const s64 offset : offsets(b)) shared |= distinct.count(offset + distance) != 0;
    EXPECT(co_overlap(&memory[400], {a[0], a[1], a[2]}, &memory[400 + distance], {b[0], b[1]}) ==
           shared);
    EXPECT(co_coincide({a[0], a[1], a[2]}) == (distinct.size() < reached.size()));
  }
  const s16* start = memory.data();
  EXPECT(co_overlap(start, {}, start, {}) && !co_overlap(start, {}, start + 1, {}));
  EXPECT(!co_coincide({}));
  const u8* bytes = reinterpret_cast<const u8*>(start);
  EXPECT(co_disjoint(start, 2, bytes + 4, 1) && !co_disjoint(start, 2, bytes + 3, 1));
  EXPECT(co_disjoint(start, 0, start, 5));
}

int main() {
  all_of_type<u8>();
  all_of_type<u16>();
  all_of_type<u32>();
  all_of_type<u64>();
  random_views<u8>(300, 0, 300, std::make_index_sequence<1>());
  random_views<u8>(4, 300000, 400000, std::make_index_sequence<1>());
  random_views<u32>(100, 1, 20, std::make_index_sequence<3>());
  random_views<u32>(9, 40, 70, std::make_index_sequence<3>());
  random_views<u16>(30, 1, 3, std::make_index_sequence<8>());
  constant_tile<u32, 2, 300>();
  constant_border();
  huge();
  overlaps();
  return verdict();
}
