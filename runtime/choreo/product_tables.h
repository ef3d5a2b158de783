// A contraction's indices. Several axes count as one index, whose offsets are kept in a table.
#pragma once

#include "product_vectors.h"

namespace choreo::detail::co_impl {

constexpr int max_axes = 16, max_conditions = 8, table_slack = lanes_of<s64>;

constexpr s64 parts_of(s64 whole, s64 part) { return (whole + part - 1) / part; }
constexpr s64 padded_to(s64 count, s64 unit) { return parts_of(count, unit) * unit; }

struct IndexRange {
  s64 first, end;
  s64 size() const { return end - first; }
};

// The axes from `first` to before `end`, counted through in row-major order.
struct AxisGroup {
  const s64* extents;
  int first, end;
  s64 size;
};

// Linear forms in the axes, each a constant and then a coefficient for each axis. The first is an
// element's offset. The others are conditions, which hold where they are not negative.
struct Forms {
  const s64* numbers;
  int width, count;

  const s64* coefficients(int form) const { return numbers + form * width + 1; }

  // The constant, plus what the axes of `group` add at `index`.
  s64 at(int form, const AxisGroup& group, s64 index) const {
    s64 value = numbers[form * width];
    for (int axis = group.end - 1; index; index /= group.extents[axis--])
      value += index % group.extents[axis] * coefficients(form)[axis];
    return value;
  }
  CHOREO_OUTLINE void locate(s64* values, const AxisGroup& group, s64 index) const {
    CHOREO_UNROLL(1)
    for (int form = 0; form < count; ++form) values[form] = at(form, group, index);
  }
};

// What one group adds to a form, over a range of its index. The values come in runs of `period`,
// in which they are `step` apart.
struct Table {
  s64* values;
  s64 size, step, period, first_run, least, most;

  // How many values from this one on are in its run.
  s64 run(s64 index) const {
    const s64 left = index < first_run ? first_run - index : period - (index - first_run) % period;
    return lesser(left, size - index);
  }
  bool is_consecutive(s64 index, s64 count) const {
    return count == 1 || (step == 1 && run(index) >= count);
  }
};

// Sets the `step` and `period` of `table`, and gives the end of the axes that are outside a run.
inline int find_runs(Table& table, const AxisGroup& group, const s64* coefficients) {
  int end = group.end;
  table.step = table.period = 1;
  for (; end > group.first; table.period *= group.extents[--end]) {
    if (table.period == 1) table.step = coefficients[end - 1];
    if (group.extents[end - 1] > 1 && coefficients[end - 1] != table.step * table.period) break;
  }
  return end;
}

// Only its `step` and `period` are set: those of the offsets.
inline Table runs_of(const AxisGroup& group, const Forms& forms) {
  Table table{};
  find_runs(table, group, forms.coefficients(0));
  return table;
}

// Fills whole vectors, so `values` needs `table_slack` more entries.
CHOREO_INLINE void fill_run(s64* values, s64 count, s64 low, s64 step) {
  static constexpr s64 numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
  Register<s64> run = load_vector<s64>(numbers) * step + low;
  for (s64 i = 0; i < count; i += table_slack, run += table_slack * step)
    store_vector(values + i, run);
}

CHOREO_OUTLINE void tabulate(Table& table, const AxisGroup& group, const s64* coefficients,
                             s64 first, s64 size) {
  const int end = find_runs(table, group, coefficients);
  const s64 step = table.step, period = table.period;
  s64 position[max_axes], start = 0, skipped = first, rest = 0;
  if (first >= period) skipped = first % period, rest = first / period;
  for (int axis = end - 1; axis >= group.first; --axis) {
    position[axis] = rest ? rest % group.extents[axis] : 0;
    rest = rest ? rest / group.extents[axis] : 0;
    start += position[axis] * coefficients[axis];
  }
  s64 least = start + skipped * step, most = least, *values = table.values;
  table.size = size, table.first_run = period - skipped;
  for (; size > 0; skipped = 0) {
    const s64 count = lesser(period - skipped, size), low = start + skipped * step;
    const s64 high = low + (count - 1) * step;
    fill_run(values, count, low, step);
    values += count, size -= count;
    least = lesser(least, lesser(low, high)), most = greater(most, greater(low, high));
    for (int axis = end - 1; axis >= group.first; position[axis--] = 0) {
      start += coefficients[axis];
      if (++position[axis] < group.extents[axis]) break;
      start -= position[axis] * coefficients[axis];
    }
  }
  table.least = least, table.most = most;
}

// The tables of all the forms of one buffer, for one group.
class Tables {
 public:
  // Enough for `count` forms to have two tables each, with `entries` between the two.
  static s64 room_for(int count, s64 entries) { return count * (entries + 2 * table_slack); }

  // Takes its memory from the start of `room`.
  CHOREO_OUTLINE Tables(const Forms& of_buffer, const AxisGroup& of_axes, s64 capacity,
                        s64*& room)
      : forms(of_buffer), group(of_axes) {
    CHOREO_UNROLL(1)
    for (int form = 0; form < forms.count; ++form, room += capacity + table_slack)
      tables[form].values = room;
  }

  CHOREO_OUTLINE void cover(s64 first, s64 size) {
    if (first == covered && size == tables[0].size) return;
    covered = first;
    for (int form = 0; form < forms.count; ++form)
      tabulate(tables[form], group, forms.coefficients(form), first, size);
  }

  const Table& operator[](int form) const { return tables[form]; }

 private:
  const Forms& forms;
  const AxisGroup& group;
  s64 covered = -1;
  Table tables[1 + max_conditions];
};

}  // namespace choreo::detail::co_impl
