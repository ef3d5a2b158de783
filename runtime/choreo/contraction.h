// Sums of products over any number of axes: matrix products, batches of them, and convolutions.
#pragma once

#include <initializer_list>
#include <utility>

#include "parallel.h"
#include "product_dots.h"

namespace choreo::detail {

// A buffer of `count` elements, with the `Forms` that choose them. The first `guards` conditions
// skip a term where they fail, and the others make the element 0.
template <class T>
struct co_factors {
  const T* data;
  s64 count;
  std::initializer_list<s64> forms;
  int guards = 0;
};

// The extents of the axes, and how many of them are batch, row and column axes. The rest are summed
// over, in row-major order.
struct co_space {
  std::initializer_list<s64> extents;
  int batch, rows, columns;
};

namespace co_impl {

constexpr s64 usual_cache_bytes = 1 << 20;

// The time for each term, in multiply-adds of one lane. The weights are from measurements.
template <class Sum>
CHOREO_OUTLINE double cost_of(const Contraction<Sum>& job, bool is_transposed) {
  using Shape = BlockShape<FactorFor<Sum>>;
  constexpr double lanes = Shape::lanes;
  const auto &a = is_transposed ? job.b : job.a, &b = is_transposed ? job.a : job.b;
  const AxisGroup& rows = is_transposed ? job.columns : job.rows;
  const AxisGroup& columns = is_transposed ? job.rows : job.columns;
  const auto per_move = [](const AxisGroup& group, const Forms& forms) {
    const Table runs = runs_of(group, forms);
    return runs.step == 1 ? lesser(double(runs.period), lanes) : runs.step == 2 ? lanes / 2 : 1;
  };
  const auto packing = [&](const Forms& forms, const AxisGroup& along, const AxisGroup& across) {
    return 8 * lanes / greater(per_move(along, forms), per_move(across, forms) / 2);
  };
  const double depth = lesser(double(job.depth.size + 1), Shape::most_depth);
  const double staging = per_move(columns, job.c_forms) < lanes ? 2 * lanes / depth : 0;
  const double packed_share = !a.holds_factors ? 1 : a.forms.count > 1 ? 0.25 : 0;
  // A tile of one vector has too few sums to hide the latency of each step.
  const double width = greater(double(padded_to(columns.size, Shape::lanes)), 1.5 * lanes);
  return double(rows.size) * width * (1 + staging) +
         double(rows.size) * packed_share * packing(a.forms, job.depth, rows) +
         double(columns.size) * packing(b.forms, columns, job.depth);
}

// Cuts the sums of each batch into a grid of tasks. Each packs its own operands.
struct TaskGrid {
  s64 all_rows, all_columns, height, width, down = 1, across = 1;

  CHOREO_OUTLINE TaskGrid(s64 batches, s64 sums_down, s64 sums_across, s64 panel, s64 threads)
      : all_rows(sums_down), all_columns(sums_across), height(sums_down), width(sums_across) {
    double least = __builtin_inf();
    for (s64 cuts = 1; cuts <= 2 * threads && batches < 8 * threads && threads > 1; ++cuts)
      for (const s64 tasks : {s64(1), threads, 2 * threads}) {
        const s64 w = lesser(padded_to(parts_of(all_columns, cuts), panel), all_columns);
        const s64 row_cuts = greater(tasks / parts_of(all_columns, w), 1);
        const s64 h = lesser(padded_to(parts_of(all_rows, row_cuts), tile_rows), all_rows);
        const s64 count = batches * parts_of(all_rows, h) * parts_of(all_columns, w);
        // Fetching a column of `b` or a row of `a` costs as much as some more rows or columns.
        const double time = double(parts_of(count, threads)) * double(h + 24) * double(w + 12);
        if (time < least) least = time, height = h, width = w;
      }
    if (threads > 1) down = parts_of(all_rows, height), across = parts_of(all_columns, width);
  }

  s64 batch(s64 task) const { return down * across == 1 ? task : task / (down * across); }
  IndexRange rows(s64 task) const { return part(down == 1 ? 0 : task % down, height, all_rows); }
  IndexRange columns(s64 task) const {
    return part(across == 1 ? 0 : task / down % across, width, all_columns);
  }
  static IndexRange part(s64 number, s64 size, s64 all) {
    return {number * size, lesser((number + 1) * size, all)};
  }
};

template <class Sum, co_step Step, bool IsUnordered>
CHOREO_OUTLINE void contract(Contraction<Sum>& job, const s64* extents, const int (&counts)[3]) {
  AxisGroup* const groups[] = {&job.batch, &job.rows, &job.columns, &job.depth};
  for (int n = 0, axis = 0; n < 4; ++n) {
    const int end = n < 3 ? axis + counts[n] : job.c_forms.width - 1;
    AxisGroup& group = *groups[n] = {extents, axis, end, 1};
    for (; axis < end; ++axis) group.size *= greater(group.extents[axis], 0);
  }
  if (!job.batch.size || !job.rows.size || !job.columns.size) return;
  if (!job.depth.size) job.depth.end = job.depth.first;
  const auto transpose = [&] { std::swap(job.a, job.b), std::swap(job.rows, job.columns); };
  bool as_dots = false;
  if (IsUnordered && job.depth.size) {
    if (job.rows.size < job.columns.size) transpose();
    as_dots = suits_dots(job);
  }
  if (!as_dots && cost_of(job, true) < cost_of(job, false)) transpose();

  const s64 rows = job.rows.size, columns = job.columns.size;
  // An operand that is used only once is as slow as memory.
  const double work = double(job.batch.size) * double(rows + 8) * double(columns + 8) *
                      double(job.depth.size + 8) / 8;
  const s64 threads = s64(lesser(double(free_threads()), 1 + work / min_fork_work));
  const TaskGrid grid(job.batch.size, rows, columns, tile_vectors * lanes_of<FactorFor<Sum>>,
                      threads);
  co_parallel(job.batch.size * grid.down * grid.across, work, [&](s64 begin, s64 end) {
    if (IsUnordered && as_dots) {
      for (s64 task = begin; task < end; ++task) add_dots(job, grid.batch(task), grid.rows(task));
      return;
    }
    BlockWorker<Sum, Step> worker(job, grid.height, grid.width);
    for (s64 task = begin; task < end; ++task)
      worker.run(grid.batch(task), grid.rows(task), grid.columns(task));
  });
}

template <class Factor, class T>
CHOREO_INLINE ProductOperand<Factor> product_operand(const co_factors<T>& given, int width) {
  const Forms forms{given.forms.begin(), width, int(given.forms.size()) / width};
  return {given.data, given.count, forms, given.guards};
}

}  // namespace co_impl

// Adds to each sum the products of its elements of `a` and `b`, in order. The sums start from
// `*initial`, if that is given. They are distinct, and share no memory with `a` or `b`.
template <co_step Step = co_plain, bool MayReorder = false, class Sum, class A, class B>
CHOREO_INLINE void co_contract(const co_space& space, Sum* sums, std::initializer_list<s64> form,
                               const co_factors<A>& a, const co_factors<B>& b,
                               std::initializer_list<co_impl::NonDeduced<Sum>> initial = {},
                               s64 cache_bytes = co_impl::usual_cache_bytes) {
  using namespace co_impl;
  using Factor = FactorFor<Sum>;
  constexpr co_step step = takes_pairs<Sum, A, B> ? co_pairs : Step;
  const int width = int(form.size());
  const Factor start = initial.size() ? Factor(*initial.begin()) : 0;
  Contraction<Sum> job;
  job.c = sums, job.c_forms = {form.begin(), width, 1};
  job.initial = initial.size() ? &start : nullptr;
  job.a = product_operand<Factor>(a, width), job.b = product_operand<Factor>(b, width);
  job.cache_bytes = cache_bytes;
  constexpr bool is_unordered = std::is_integral_v<Sum> || (MayReorder && !is_narrow<Sum>);
  const int counts[] = {space.batch, space.rows, space.columns};
  contract<Sum, step, is_unordered>(job, space.extents.begin(), counts);
}

}  // namespace choreo::detail
