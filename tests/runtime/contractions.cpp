// co_contract against a loop over all terms, bit for bit, on random axes, strides and conditions.
#ifdef __clang__
#pragma clang fp contract(off)
#else
#pragma GCC optimize("fp-contract=off")
#endif

#include "expect.h"

using Numbers = std::vector<s64>;

// The number of axes varies, so this enters below co_contract, whose lists have fixed lengths.
template <class Sum, co_step Step, class A, class B>
class Trial {
  using Factor = co_impl::FactorFor<Sum>;

  template <class T>
  struct Operand {
    std::vector<T> elements;
    Numbers forms;
    int guards;
  };

 public:
  void run(const Numbers& shape, const int (&counts)[3], bool has_conditions) {
    extents = shape;
    for (int group = 0; group < 4; ++group)
      groups.resize(group < 3 ? groups.size() + size_t(counts[group]) : extents.size(), group);
    s64 count;
    const Numbers c_form = address(3, true, count);
    std::vector<Sum> c = values<Sum>(count), wanted = c;
    const Operand<A> a = operand<A>(2, has_conditions);
    const Operand<B> b = operand<B>(1, has_conditions);
    const Factor initial = Factor(Sum(between(0, 1) ? -0.0f : 3.0f));
    const bool has_initial = between(0, 1);
    if (has_initial)
      each_index(3, [&](const Numbers& at) { wanted[value(c_form, 0, at)] = Sum(initial); });
    each_index(4, [&](const Numbers& at) {
      Factor x, y;
      if (!element(a, at, x) || !element(b, at, y)) return;
      Sum& sum = wanted[value(c_form, 0, at)];
      if constexpr (Step == co_fused)
        sum = Sum(std::fma(x, y, Factor(sum)));
      else
        sum = Sum(Factor(sum) + x * y);
    });

    co_impl::Contraction<Sum> job;
    job.c = c.data(), job.c_forms = {c_form.data(), width(), 1};
    job.initial = has_initial ? &initial : nullptr;
    job.a = described(a), job.b = described(b);
    job.cache_bytes = between(0, 1) ? 1 << 20 : 1 << 13;
    co_impl::contract<Sum, Step, std::is_integral_v<Sum>>(job, extents.data(), counts);
    int wrong = 0;
    for (size_t n = 0; n < c.size(); ++n) {
      const bool are_nan = std::isnan(double(c[n])) && std::isnan(double(wanted[n]));
      wrong += !are_nan && std::memcmp(&c[n], &wanted[n], sizeof(Sum));
    }
    EXPECT(wrong == 0);
  }

 private:
  int width() const { return int(extents.size()) + 1; }

  size_t value(const Numbers& forms, int form, const Numbers& at) const {
    s64 total = forms[form * width()];
    for (size_t axis = 0; axis < at.size(); ++axis)
      total += at[axis] * forms[form * width() + 1 + axis];
    return size_t(total);
  }

  // Over the axes of the groups below `end`.
  template <class Action>
  void each_index(int end, Action action) const {
    Numbers at(size_t(std::count_if(groups.begin(), groups.end(), [&](int g) { return g < end; })));
    if (std::count(extents.begin(), extents.begin() + at.size(), 0)) return;
    for (size_t axis = 1; axis;) {
      action(at);
      for (axis = at.size(); axis && ++at[axis - 1] == extents[axis - 1];) at[--axis] = 0;
    }
  }

  // A layout in any order of the axes, with gaps, reversals and, for operands, overlaps.
  Numbers address(int unused_group, bool is_injective, s64& count) const {
    Numbers form(width()), order;
    for (size_t axis = extents.size(); axis--;)
      if (groups[axis] != unused_group) order.push_back(s64(axis));
    for (s64 swaps = order.empty() ? 0 : between(0, 2); swaps--;)
      std::swap(order[0], order[between(0, order.size() - 1)]);
    s64 stride = between(0, 5) ? 1 : between(2, 3);
    count = 1;
    for (const s64 axis : order) {
      const s64 reach = stride * std::max<s64>(extents[axis] - 1, 0);
      form[1 + axis] = between(0, 11) ? stride : -stride;
      form[0] += form[1 + axis] < 0 ? reach : 0, count += reach;
      if (is_injective || between(0, 5)) stride += reach + (between(0, 2) ? 0 : between(1, 3));
    }
    return form;
  }

  template <class T>
  std::vector<T> values(s64 count) const {
    std::vector<T> all(count);
    const bool is_special = !between(0, 3), is_zero = !between(0, 7);
    for (T& each : all)
      if constexpr (std::is_integral_v<T>)
        each = T(between(INT32_MIN, INT32_MAX));
      else
        each = T(is_zero ? -0.0f : float(between(is_special ? 0 : -40, 40)) / 7);
    if constexpr (!std::is_integral_v<T>)
      if (is_special) all[between(0, count - 1)] = T(between(0, 1) ? INFINITY : NAN);
    return all;
  }

  // The buffer has only the elements whose conditions hold, so AddressSanitizer sees other reads.
  template <class T>
  Operand<T> operand(int unused_group, bool has_conditions) const {
    s64 count;
    Numbers forms = address(unused_group, false, count);
    const int conditions = has_conditions ? int(between(0, 3)) : 0;
    for (int n = 0; n < conditions; ++n) {
      const s64 sign = between(0, 1) ? 1 : -1;
      Numbers form(width());
      for (size_t axis = 0; axis < extents.size(); ++axis)
        if (groups[axis] != unused_group && between(0, 1))
          form[1 + axis] = sign, form[0] += sign < 0 ? extents[axis] - 1 : 0;
      form[0] -= between(0, 2);
      forms.insert(forms.end(), form.begin(), form.end());
    }
    s64 least = count - 1, most = 0;
    each_index(4, [&](const Numbers& at) {
      for (int form = 1; form <= conditions; ++form)
        if (s64(value(forms, form, at)) < 0) return;
      const s64 offset = s64(value(forms, 0, at));
      least = std::min(least, offset), most = std::max(most, offset);
    });
    forms[0] -= least;
    return {values<T>(std::max<s64>(most - least, 0) + 1), forms, int(between(0, conditions))};
  }

  // Returns false if the term is skipped.
  template <class T>
  bool element(const Operand<T>& of, const Numbers& at, Factor& factor) const {
    factor = 0;
    for (int form = 1; form < int(of.forms.size()) / width(); ++form)
      if (s64(value(of.forms, form, at)) < 0) return form > of.guards;
    factor = Factor(of.elements[value(of.forms, 0, at)]);
    return true;
  }

  template <class T>
  co_impl::ProductOperand<Factor> described(const Operand<T>& of) const {
    const co_impl::Forms forms{of.forms.data(), width(), int(of.forms.size()) / width()};
    return {of.elements.data(), s64(of.elements.size()), forms, of.guards};
  }

  Numbers extents;
  std::vector<int> groups;
};

template <class Sum, class A, class B = A, co_step Step = co_plain>
void try_many(int trials) {
  for (int trial = 0; trial < trials; ++trial) {
    const int counts[] = {int(between(0, 3) == 0), int(between(0, 2)), int(between(0, 2))};
    Numbers extents(size_t(counts[0] + counts[1] + counts[2] + between(1, 3)));
    s64 terms = 1;
    for (s64& extent : extents) terms *= extent = between(!!between(0, 60), 3);
    for (int longer = 0; longer < 4; ++longer) {
      s64& extent = extents[between(0, extents.size() - 1)];
      const s64 factor = between(0, 1) ? 16 : between(2, between(0, 9) ? 23 : 400);
      if (terms * factor < (trial % 50 ? 40000 : 1500000)) terms *= factor, extent *= factor;
    }
    Trial<Sum, Step, A, B>().run(extents, counts, between(0, 1));
  }
}

int main() {
  constexpr int trials = 800;
  try_many<f32, f32>(trials);
  try_many<f32, f16, s8>(trials / 4);
  try_many<f32, bf16, f32, co_fused>(trials / 8);
  try_many<f64, f64, f16>(trials / 8);
  try_many<f16, f16>(trials / 8);
  try_many<bf16, bf16>(trials / 8);
  try_many<s32, u8, s16, co_impl::multiplies_pairs ? co_pairs : co_plain>(trials / 4);
  try_many<s8, s32, u16>(trials / 8);
  try_many<s64, s32, u64>(trials / 8);
  return verdict();
}
