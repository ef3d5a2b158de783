// One thread's share of a contraction. A block of `b` stays in the second cache, and a few rows of
// `a` stay in the first while they meet all of it. What need not be packed is read where it lies.
#pragma once

#include "product_pack.h"
#include "product_tile.h"
#include "scratch.h"

namespace choreo::detail::co_impl {

// The first `guards` conditions skip a term where they fail. The others make the element 0.
template <class Factor>
struct ProductOperand {
  ProductOperand() = default;
  template <class T>
  ProductOperand(const T* elements, s64 size, const Forms& chosen_by, int skipping)
      : data(elements),
        count(size),
        forms(chosen_by),
        guards(std::is_integral_v<Factor> ? 0 : skipping),  // There, a zero term is as none.
        packer(pack<Factor, T>),
        holds_factors(is_stored_as<T, Factor>),
        element_bytes(sizeof(T)) {}

  OperandBlock block(const s64* origin, const Tables& outer, const Tables& inner,
                     IndexRange range) const {
    return {data, count, forms.count, origin, outer, inner, range.first, range.end};
  }

  const void* data;
  s64 count;
  Forms forms;
  int guards;
  void (*packer)(const OperandBlock&, const Panels<Factor>&);
  bool holds_factors;
  int element_bytes;
};

// c[batch, row, column] += a[batch, row, depth] * b[batch, depth, column]; lanes take columns.
template <class Sum>
struct Contraction {
  Sum* c;
  Forms c_forms;
  const FactorFor<Sum>* initial;
  ProductOperand<FactorFor<Sum>> a, b;
  AxisGroup batch, rows, columns, depth;
  s64 cache_bytes;
};

template <class Factor>
CHOREO_OUTLINE bool are_finite(const Factor* values, s64 count) {
  using Bits = Word<sizeof(Factor)>;
  const Bits exponent = reinterpret<Bits>(Factor(__builtin_inf()));
  Bits found = 0;
  for (s64 i = 0; i < count; ++i) found |= (reinterpret<Bits>(values[i]) & exponent) == exponent;
  return !found;
}

template <class Factor>
CHOREO_OUTLINE bool has_minus_zero(const Factor* values, s64 count) {
  using Bits = Word<sizeof(Factor)>;
  Bits found = 0;
  for (s64 i = 0; i < count; ++i)
    found |= reinterpret<Bits>(values[i]) == reinterpret<Bits>(-Factor(0));
  return found;
}

// Rows of memory that are asked for a few at a time, while other work goes on.
struct Prefetches {
  std::uintptr_t row;
  s64 row_bytes, stride, rows, share;

  CHOREO_INLINE void fetch_some() {
    for (s64 n = lesser(share, rows); n; --n, --rows, row += u64(stride))
      for (s64 byte = 0; byte < row_bytes + line_bytes; byte += line_bytes)
        __builtin_prefetch(reinterpret_cast<const void*>(row + u64(byte)), 0, 2);
  }
};

// How much of each index is worked on at a time.
template <class Factor>
struct BlockShape {
  static constexpr s64 lanes = lanes_of<Factor>, full_width = tile_vectors * lanes;
  static constexpr s64 most_rows = 32 * tile_rows, most_packed_rows = 8 * tile_rows;
  static constexpr s64 most_depth = 2560 / sizeof(Factor);  // A tile's rows: half a first cache.
  s64 rows, columns, depth, panel_width;

  template <class Sum>
  BlockShape(const Contraction<Sum>& job, s64 all_rows, s64 all_columns) {
    s64 deepest = lesser(most_depth, greater(job.cache_bytes / 512, lanes));
    s64 widest = max_block_side;
    if (all_rows <= tile_rows) {  // Nothing is used twice, so `b` stays near or in place.
      if (runs_of(job.columns, job.b.forms).step != 1)
        widest = full_width, deepest = lesser(deepest, most_depth / 5);
      else if (all_columns > 4 * full_width)
        deepest = 8;
    }
    rows = lesser(all_rows, most_rows);
    depth = evened(greater(job.depth.size, 1), deepest, deepest < lanes ? deepest : lanes);
    panel_width = lesser(padded_to(all_columns, lanes), full_width);
    widest = lesser(widest, job.cache_bytes / 2 / s64(sizeof(Factor)) / depth);
    columns = evened(all_columns, greater(widest / panel_width, 1) * panel_width, panel_width);
  }

  s64 row_pitch() const { return padded_to(depth, lanes); }
  s64 panel_pitch() const { return (depth + lanes) * panel_width; }
  s64 b_count() const { return columns / panel_width * panel_pitch(); }
  s64 a_count() const { return (lesser(rows, most_packed_rows) + lanes) * row_pitch(); }

  // The size of equal parts of `whole`: a multiple of `unit`, and about `most` or less.
  static s64 evened(s64 whole, s64 most, s64 unit) {
    return padded_to(whole <= most ? whole : parts_of(whole, parts_of(whole, most)), unit);
  }
};

template <class Sum, co_step Step>
class BlockWorker {
  using Factor = FactorFor<Sum>;
  static constexpr s64 lanes = lanes_of<Factor>, full_width = tile_vectors * lanes;
  static constexpr bool is_float = std::is_floating_point_v<Factor>;

 public:
  BlockWorker(const Contraction<Sum>& whole, s64 most_rows, s64 most_columns)
      : job(whole),
        shape(job, most_rows, most_columns),
        packed(shape.b_count() + shape.a_count()),
        offsets(Tables::room_for(job.a.forms.count + 1, shape.rows + shape.depth) +
                Tables::room_for(job.b.forms.count + 1, shape.columns + shape.depth)),
        room(offsets.data()),
        a_rows(job.a.forms, job.rows, shape.rows, room),
        a_terms(job.a.forms, job.depth, shape.depth, room),
        b_columns(job.b.forms, job.columns, shape.columns, room),
        b_terms(job.b.forms, job.depth, shape.depth, room),
        c_rows(job.c_forms, job.rows, shape.rows, room),
        c_columns(job.c_forms, job.columns, shape.columns, room) {
    fill_run(room, shape.depth, 0, 1);
    for (s64 i = 0; i < tile_rows; ++i) {
      packed_rows[i] = i * (Step == co_pairs ? shape.row_pitch() / 2 : shape.row_pitch());
      staged_rows[i] = i * full_width;
    }
  }

  CHOREO_OUTLINE void run(s64 batch, IndexRange rows, IndexRange columns) {
    c = job.c + job.c_forms.at(0, job.batch, batch);
    job.a.forms.locate(a_origin, job.batch, batch), job.b.forms.locate(b_origin, job.batch, batch);
    if constexpr (is_float) is_a_finite = !job.b.guards || is_all_of_a_finite(rows);
    for (s64 j = columns.first; j < columns.end; j += shape.columns) {
      width = lesser(shape.columns, columns.end - j);
      b_columns.cover(j, width), c_columns.cover(j, width);
      for (s64 k = 0; k == 0 || k < job.depth.size; k += shape.depth) {
        depth = lesser(shape.depth, job.depth.size - k);
        initial = k ? nullptr : job.initial;
        a_terms.cover(k, depth), b_terms.cover(k, depth);
        tile.depth = Step == co_pairs ? (depth + 1) / 2 : depth;
        prepare_b(rows.size());
        look_ahead(rows.size(), k);
        for (s64 i = rows.first; i < rows.end; i += shape.rows) {
          const s64 height = lesser(shape.rows, rows.end - i);
          a_rows.cover(i, height), c_rows.cover(i, height), a_packed = {};
          for (s64 row = 0, count; row < height; row += count)
            add_rows(row, int(count = next_tile_rows(height - row)));
        }
      }
    }
  }

 private:
  CHOREO_INLINE void prepare_b(s64 rows) {
    const OperandBlock block = job.b.block(b_origin, b_terms, b_columns, {0, depth});
    const Table& terms = b_terms[0];
    const bool is_compact = u64(terms.step) <= 2 * full_width && rows <= 12 * tile_rows;
    const s64 overrun = padded_to(width, lanes) - width;
    if (job.b.holds_factors && !job.a.guards && (rows <= tile_rows || is_compact) && depth &&
        b_columns[0].is_consecutive(0, width) && terms.run(0) == depth && !block.has_zeros() &&
        block.can_read(0, 0, overrun) && block.can_read(depth - 1, 0, overrun)) {
      b = static_cast<const Factor*>(job.b.data) + (block.start(0, 0) + b_columns[0].values[0]);
      tile.b_stride = terms.step, b_pitch = shape.panel_width, is_b_finite = true;
      return;
    }
    b = packed.data(), tile.b_stride = shape.panel_width, b_pitch = shape.panel_pitch();
    job.b.packer(block, {packed.data(), shape.panel_width, b_pitch});
    is_b_finite = true;
    Factor* panel = packed.data();
    for (s64 j = 0; j < width; j += shape.panel_width, panel += b_pitch) {
      if constexpr (Step == co_pairs) pair_rows(panel, depth, shape.panel_width);
      if constexpr (is_float)
        if (job.a.guards) is_b_finite &= are_finite(panel, depth * shape.panel_width);
    }
  }

  CHOREO_OUTLINE bool is_all_of_a_finite(IndexRange rows) {
    for (s64 k = 0; k < job.depth.size; k += shape.depth)
      for (s64 i = rows.first; i < rows.end; i += tile_rows) {
        const s64 count = lesser(rows.end - i, tile_rows);
        a_terms.cover(k, lesser(shape.depth, job.depth.size - k)), a_rows.cover(i, count);
        const OperandBlock block = job.a.block(a_origin, a_rows, a_terms, {0, count});
        job.a.packer(block, {packed_a(), shape.row_pitch(), 0});
        if (!are_finite(packed_a(), count * shape.row_pitch())) return false;
      }
    return true;
  }

  Factor* packed_a() const { return packed.data() + shape.b_count(); }

  // The next block of a matrix is further along its depth, or else to the right. That may be the
  // next contraction's.
  CHOREO_INLINE void look_ahead(s64 rows, s64 k) {
    const Table &terms = b_terms[0], &columns = b_columns[0];
    const Table& along = terms.step == 1 ? terms : columns;
    const Table& across = terms.step == 1 ? columns : terms;
    next_b = {};
    if (b != packed.data() || rows <= tile_rows || job.b.count < job.cache_bytes / 8 ||
        !along.is_consecutive(0, along.size) || across.run(0) < across.size)
      return;
    const bool is_deeper = k + depth < job.depth.size;
    const s64 shift = is_deeper ? depth * terms.step : width * columns.step - k * terms.step;
    const s64 first = b_origin[0] + terms.values[0] + columns.values[0] + shift;
    const s64 bytes = job.b.element_bytes;
    const s64 tiles = parts_of(rows, tile_rows) * parts_of(width, shape.panel_width);
    next_b = {reinterpret_cast<std::uintptr_t>(job.b.data) + u64(first * bytes), along.size * bytes,
              across.step * bytes, across.size, parts_of(across.size, tiles)};
  }

  CHOREO_INLINE void prepare_a(s64 row, int count) {
    OperandBlock block = job.a.block(a_origin, a_rows, a_terms, {row, row + count});
    // Each term of a transposed operand is in another line, and often in another page.
    const bool is_scattered = u64(a_terms[0].step) > 64 && width > 2 * full_width;
    if (!depth || (job.a.holds_factors && !is_scattered && !block.has_zeros())) {
      tile.a = static_cast<const Factor*>(job.a.data) + a_origin[0];
      tile.a_rows = a_rows[0].values + row, tile.a_terms = a_terms[0].values;
      return;
    }
    Factor* const rows = packed_a();
    if (block.end > a_packed.end) {
      if (is_scattered) block.end = lesser(row + shape.most_packed_rows, a_rows[0].size);
      a_packed = {row, block.end};
      job.a.packer(block, {rows, shape.row_pitch(), 0});
      if constexpr (Step == co_pairs) pair_neighbours(rows, a_packed.size() * shape.row_pitch());
    }
    tile.a = rows + (row - a_packed.first) * packed_rows[1];
    tile.a_rows = packed_rows, tile.a_terms = room;
  }

  CHOREO_INLINE void add_rows(s64 row, int count) {
    prepare_a(row, count);
    tile.b = b, tile.initial = initial;
    for (s64 j = count == 1 ? add_long_tiles(row) : 0; j < width;
         j += shape.panel_width, tile.b += b_pitch) {
      const s64 columns = lesser(shape.panel_width, width - j);
      const bool is_staged = !is_stored_as<Sum, Factor> || columns % lanes ||
                             !c_columns[0].is_consecutive(j, columns);
      tile.c = is_staged ? staged : reinterpret_cast<Factor*>(c + c_columns[0].values[j]);
      tile.c_rows = is_staged ? staged_rows : c_rows[0].values + row;
      if (is_staged && !initial) exchange<true>(row, count, j, columns);
      next_b.fetch_some();
      if (must_skip(count, columns))
        add_skipping(row, count, j, columns);
      else
        add_any_tile<Sum, Step>(tile, count, parts_of(columns, lanes));
      if (is_staged) exchange<false>(row, count, j, columns);
    }
  }

  // A single row needs longer tiles to keep busy, which an unpacked `b` allows. Returns their end.
  CHOREO_INLINE s64 add_long_tiles(s64 row) {
    constexpr s64 length = 4 * full_width;
    if (!is_stored_as<Sum, Factor> || b == packed.data() || job.b.guards ||
        !c_columns[0].is_consecutive(0, width))
      return 0;
    tile.c_rows = c_rows[0].values + row;
    s64 j = 0;
    for (; j + length <= width; j += length, tile.b += length) {
      tile.c = reinterpret_cast<Factor*>(c + c_columns[0].values[j]);
      add_tile<Sum, Step, 1, 4 * tile_vectors>(tile);
    }
    return j;
  }

  // Copies sums that the tile cannot work on where they lie into `staged`, or back.
  template <bool Inward>
  CHOREO_OUTLINE void exchange(s64 row, int count, s64 first, s64 columns) {
    const Table& table = c_columns[0];
    const s64* const rows = c_rows[0].values + row;
    const auto move = [](Sum& sum, Factor& own) CHOREO_INLINE_LAMBDA {
      Inward ? void(own = Factor(sum)) : void(sum = Sum(own));
    };
    if (Inward && columns % lanes) std::memset(staged, 0, sizeof staged);
    if (table.step != 1 && count == tile_rows && c_rows[0].is_consecutive(row, count)) {
      for (s64 j = 0; j < columns; ++j) {
        Sum* const sums = c + (rows[0] + table.values[first + j]);
        for (int i = 0; i < tile_rows; ++i) move(sums[i], staged[i * full_width + j]);
      }
      return;
    }
    for (s64 j = 0, run; j < columns; j += run) {
      run = lesser(table.run(first + j), columns - j);
      for (int i = 0; i < count; ++i) {
        Sum* const sums = c + (rows[i] + table.values[first + j]);
        Factor* const own = staged + i * full_width + j;
        if (is_stored_as<Sum, Factor> && table.step == 1)
          std::memcpy(Inward ? static_cast<void*>(own) : sums,
                      Inward ? static_cast<void*>(sums) : own, size_t(run) * sizeof(Sum));
        else
          for (s64 n = 0, step = table.step; n < run; ++n) move(sums[n * step], own[n]);
      }
    }
  }

  // A zero stands for a skipped term, unless it meets an infinity or a NaN, or is added to -0.
  CHOREO_INLINE bool must_skip(int count, s64 columns) const {
    if constexpr (is_float) {
      if (!job.a.guards && !job.b.guards) return false;
      if (!is_a_finite || !is_b_finite) return true;
      if (job.initial) return has_minus_zero(job.initial, 1);
      for (int i = 0; i < count; ++i)
        if (has_minus_zero(tile.c + tile.c_rows[i], columns)) return true;
    }
    return false;
  }

  CHOREO_COLD void add_skipping(s64 row, int count, s64 first, s64 columns) {
    for (int i = 0; i < count; ++i)
      for (s64 j = 0; j < columns; ++j) {
        Factor& stored = tile.c[tile.c_rows[i] + j];
        auto sum = splat(initial ? *initial : stored);
        for (s64 k = 0; k < depth; ++k) {
          s64 signs = 0;
          for (int n = 1; n <= job.a.guards; ++n)
            signs |= a_origin[n] + a_rows[n].values[row + i] + a_terms[n].values[k];
          for (int n = 1; n <= job.b.guards; ++n)
            signs |= b_origin[n] + b_columns[n].values[first + j] + b_terms[n].values[k];
          if (signs >= 0)
            sum = add_term<Sum, Step>(sum, splat(tile.a[tile.a_rows[i] + tile.a_terms[k]]),
                                      splat(tile.b[k * tile.b_stride + j]));
        }
        stored = sum[0];
      }
  }

  const Contraction<Sum>& job;
  const BlockShape<Factor> shape;
  const co_scratch<Factor> packed;
  const co_scratch<s64> offsets;
  s64* room;  // in `offsets`: after the tables, the terms of a packed row
  Tables a_rows, a_terms, b_columns, b_terms, c_rows, c_columns;
  s64 packed_rows[tile_rows], staged_rows[tile_rows];

  // Of the block in hand.
  Sum* c;
  s64 a_origin[1 + max_conditions], b_origin[1 + max_conditions], width, depth, b_pitch;
  const Factor *b, *initial;
  IndexRange a_packed;
  bool is_a_finite, is_b_finite;
  Prefetches next_b;
  Tile<Factor> tile;
  alignas(vector_bytes) Factor staged[tile_rows * full_width];
};

}  // namespace choreo::detail::co_impl
