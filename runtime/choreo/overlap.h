// Exact tests of whether strided views share elements.
#pragma once

#include "base.h"

namespace choreo::detail {
namespace co_impl {

using Axes = std::initializer_list<co_axis>;

// Decides whether sum(stride * index) = target has a solution with every index in its range.
class StrideEquation {
 public:
  CHOREO_ANYWHERE explicit StrideEquation(s64 sum) : target(sum) {}

  // Adds a term whose index runs from `low` to `high`, both included.
  CHOREO_ANYWHERE void add(s64 stride, s64 low, s64 high) {
    target -= stride * (stride < 0 ? high : low);
    if (stride == 0 || low == high) return;
    const Term term = {stride < 0 ? -stride : stride, high - low, 0, 0};
    int place = count++;
    for (; place > 0 && terms[place - 1].stride > term.stride; --place)
      terms[place] = terms[place - 1];
    terms[place] = term;
  }

  CHOREO_ANYWHERE bool solvable() {
    merge_dense_terms();
    for (int i = 0; i < count; ++i) {
      terms[i].reach = terms[i].stride * terms[i].most + (i ? terms[i - 1].reach : 0);
      terms[i].divisor = common_divisor(terms[i].stride, i ? terms[i - 1].divisor : 0);
    }
    return reaches(target);
  }

 private:
  // In order of stride. `reach` and `divisor` cover this term and those before it.
  struct Term {
    s64 stride, most, reach, divisor;
  };

  CHOREO_ANYWHERE static s64 common_divisor(s64 a, s64 b) {
    while (const s64 divisor = b) b = a % divisor, a = divisor;
    return a;
  }

  // Two terms that together reach every multiple of the smaller stride act as one.
  CHOREO_ANYWHERE void merge_dense_terms() {
    int kept = 0;
    for (int i = 0; i < count; ++i) {
      const Term term = terms[i];
      int into = 0;
      while (into < kept && (term.stride % terms[into].stride != 0 ||
                             term.stride / terms[into].stride > terms[into].most + 1))
        ++into;
      if (into < kept)
        terms[into].most += term.stride / terms[into].stride * term.most;
      else
        terms[kept++] = term;
    }
    count = kept;
  }

  // A search from the largest stride down. It does not recurse, as a GPU thread has little stack.
  CHOREO_ANYWHERE bool reaches(s64 sum) const {
    if (count == 0) return sum == 0;
    s64 indices[2 * max_rank + 1];
    for (int at = count - 1;; --at) {
      const Term& term = terms[at];
      const bool is_possible = sum >= 0 && sum <= term.reach && sum % term.divisor == 0;
      if (is_possible && at == 0) return true;
      indices[at] = is_possible ? lesser(term.most, sum / term.stride) : -1;
      // Back up while the index has run out, or leaves more than the smaller terms can reach.
      while (indices[at] < 0 || sum - indices[at] * terms[at].stride > terms[at - 1].reach) {
        if (++at == count) return false;
        sum += indices[at]-- * terms[at].stride;
      }
      sum -= indices[at] * terms[at].stride;
    }
  }

  Term terms[2 * max_rank + 1];
  int count = 0;
  s64 target;
};

// The addresses from a view's lowest element to the end of its highest.
struct Footprint {
  std::uintptr_t begin, end;
  bool empty;

  CHOREO_SCALAR bool meets(const Footprint& other) const {
    return !empty && !other.empty && begin < other.end && other.begin < end;
  }
};

template <class T>
CHOREO_SCALAR Footprint footprint(const T* data, Axes axes) {
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  Footprint range = {address, address + sizeof(T), false};
  for (const co_axis& axis : axes) {
    const std::uintptr_t reach = u64(axis.size - 1) * u64(axis.stride) * sizeof(T);
    range.begin += axis.stride < 0 ? reach : 0;
    range.end += axis.stride < 0 ? 0 : reach;
    range.empty |= axis.size <= 0;
  }
  return range;
}

CHOREO_ANYWHERE CHOREO_OUTLINE bool views_meet(s64 byte_distance, s64 element_bytes, Axes a, Axes b) {
  StrideEquation equation(byte_distance / element_bytes);
  // Views that are not a whole number of elements apart touch two neighbours.
  if (const s64 rest = byte_distance % element_bytes) equation.add(rest < 0 ? 1 : -1, 0, 1);
  for (const co_axis& axis : a) equation.add(axis.stride, 0, axis.size - 1);
  for (const co_axis& axis : b) equation.add(-axis.stride, 0, axis.size - 1);
  return equation.solvable();
}

// Looks for a difference of two indices that moves by nothing; its first non-zero part is positive.
CHOREO_ANYWHERE CHOREO_OUTLINE bool view_repeats(Axes axes) {
  for (const co_axis* lead = axes.begin(); lead != axes.end(); ++lead) {
    if (lead->size == 1) continue;
    StrideEquation equation(0);
    equation.add(lead->stride, 1, lead->size - 1);
    for (const co_axis* axis = lead + 1; axis != axes.end(); ++axis)
      equation.add(axis->stride, 1 - axis->size, axis->size - 1);
    if (equation.solvable()) return true;
  }
  return false;
}

}  // namespace co_impl

template <class T>
CHOREO_SCALAR bool co_overlap(const T* a, co_impl::Axes a_axes, const T* b, co_impl::Axes b_axes) {
  if (CHOREO_LIKELY(!co_impl::footprint(a, a_axes).meets(co_impl::footprint(b, b_axes))))
    return false;
  const s64 distance =
      s64(reinterpret_cast<std::uintptr_t>(b) - reinterpret_cast<std::uintptr_t>(a));
  return co_impl::views_meet(distance, sizeof(T), a_axes, b_axes);
}

// Whether two indices of one view reach the same element.
CHOREO_SCALAR bool co_coincide(co_impl::Axes axes) {
  bool nested = true;  // Each stride steps over all that the later ones reach.
  s64 reach = 0;
  for (const co_axis* axis = axes.end(); axis != axes.begin();) {
    --axis;
    if (axis->size <= 0) return false;
    nested &= axis->size == 1 || axis->stride > reach;
    reach += (axis->size - 1) * axis->stride;
  }
  return !nested && co_impl::view_repeats(axes);
}

// So many elements from `data` on, or with a negative count, before it.
template <class T>
CHOREO_SCALAR co_impl::Footprint co_range(const T* data, s64 count) {
  if (count < 0) return co_impl::footprint(data + count, {{-count, 1}});
  return co_impl::footprint(data, {{count, 1}});
}

template <class A, class B>
CHOREO_SCALAR bool co_disjoint(const A* a, s64 a_count, const B* b, s64 b_count) {
  return !detail::co_range(a, a_count).meets(detail::co_range(b, b_count));
}

// Whether each of the first `written` ranges is apart from all the others.
CHOREO_ANYWHERE CHOREO_OUTLINE bool co_all_disjoint(
    s64 written, std::initializer_list<co_impl::Footprint> ranges) {
  for (auto a = ranges.begin(); a != ranges.begin() + written; ++a)
    for (auto b = a + 1; b != ranges.end(); ++b)
      if (a->meets(*b)) return false;
  return true;
}

}  // namespace choreo::detail
