// Products with very few columns whose sums may be reordered: lanes take the terms of one sum.
#pragma once

#include "product_blocks.h"

namespace choreo::detail::co_impl {

constexpr int most_dot_columns = 3, dot_rows = 4;

template <class Sum>
bool suits_dots(const Contraction<Sum>& job) {
  const Table terms = runs_of(job.depth, job.a.forms);
  const bool has_runs = terms.step == 1 && terms.period >= 2 * lanes_of<FactorFor<Sum>>;
  const bool is_thin = job.columns.size <= lesser(job.rows.size, most_dot_columns);
  return has_runs && is_thin && !job.a.guards && !job.b.guards;
}

// `depth` is a multiple of the lanes.
template <class Factor>
CHOREO_OUTLINE void dot_products(Factor (&totals)[dot_rows], const Factor* const (&a)[dot_rows],
                                 const Factor* b, s64 depth) {
  Register<Factor> sums[dot_rows] = {};
  for (s64 k = 0; k < depth; k += lanes_of<Factor>) {
    CHOREO_UNROLL(4)
    for (int i = 0; i < dot_rows; ++i)
      sums[i] += load_vector<Factor>(a[i] + k) * load_vector<Factor>(b + k);
  }
  for (int i = 0; i < dot_rows; ++i) {
    Factor parts[lanes_of<Factor>];
    store_vector(parts, sums[i]);
    CHOREO_UNROLL(4)
    for (int half = lanes_of<Factor> / 2; half; half /= 2)
      for (int lane = 0; lane < half; ++lane) parts[lane] += parts[half + lane];
    totals[i] = parts[0];
  }
}

template <class Sum>
CHOREO_OUTLINE void add_dots(const Contraction<Sum>& job, s64 batch, IndexRange rows) {
  using Factor = FactorFor<Sum>;
  constexpr s64 lanes = lanes_of<Factor>, strip = 64 * dot_rows, deepest = max_block_side;
  const co_scratch<Factor> packed((dot_rows + most_dot_columns + lanes) * deepest);
  const co_scratch<s64> offsets(
      Tables::room_for(job.a.forms.count + job.b.forms.count + 2, strip + deepest));
  s64 *room = offsets.data(), a_origin[1 + max_conditions], b_origin[1 + max_conditions];
  Tables a_rows(job.a.forms, job.rows, strip, room), c_rows(job.c_forms, job.rows, strip, room);
  Tables a_terms(job.a.forms, job.depth, deepest, room);
  Tables b_terms(job.b.forms, job.depth, deepest, room);
  Tables b_columns(job.b.forms, job.columns, strip, room);
  Tables c_columns(job.c_forms, job.columns, strip, room);
  const s64 columns = job.columns.size;
  job.a.forms.locate(a_origin, job.batch, batch), job.b.forms.locate(b_origin, job.batch, batch);
  b_columns.cover(0, columns), c_columns.cover(0, columns);
  Sum* const c = job.c + job.c_forms.at(0, job.batch, batch);
  Factor *const b = packed.data(), *const own_rows = b + most_dot_columns * deepest;
  for (s64 first = rows.first; first < rows.end; first += strip) {
    const s64 height = lesser(strip, rows.end - first);
    a_rows.cover(first, height), c_rows.cover(first, height);
    for (s64 k = 0; k < job.depth.size; k += deepest) {
      const s64 depth = lesser(deepest, job.depth.size - k), width = padded_to(depth, lanes);
      a_terms.cover(k, depth), b_terms.cover(k, depth);
      job.b.packer(job.b.block(b_origin, b_columns, b_terms, {0, columns}), {b, width, 0});
      const bool is_plain =
          job.a.holds_factors && depth == width && a_terms[0].is_consecutive(0, depth);
      for (s64 row = 0; row < height; row += dot_rows) {
        const s64 count = lesser(height - row, dot_rows);
        const OperandBlock block = job.a.block(a_origin, a_rows, a_terms, {row, row + count});
        const bool is_packed = !is_plain || block.has_zeros();
        if (is_packed) job.a.packer(block, {own_rows, width, 0});
        const Factor* a[dot_rows];
        for (s64 i = 0; i < dot_rows; ++i)
          a[i] = is_packed ? own_rows + lesser(i, count - 1) * width
                           : static_cast<const Factor*>(job.a.data) +
                                 (block.start(0, row + lesser(i, count - 1)) + a_terms[0].least);
        for (s64 j = 0; j < columns; ++j) {
          Factor totals[dot_rows];
          dot_products(totals, a, b + j * width, width);
          for (s64 i = 0; i < count; ++i) {
            Sum& sum = c[c_rows[0].values[row + i] + c_columns[0].values[j]];
            sum = Sum((job.initial && !k ? *job.initial : Factor(sum)) + totals[i]);
          }
        }
      }
    }
  }
}

}  // namespace choreo::detail::co_impl
