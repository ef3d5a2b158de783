// Joins C++ to the C interface of functions that were lowered through MLIR.
#pragma once

#include "../choreo.h"

namespace choreo::detail {

// How the descriptor of every memref begins.
template <class co_T>
struct co_memref {
  co_T* co_allocated;
  co_T* co_aligned;
  s64 co_offset;
};

template <class co_T, std::size_t co_rank>
struct co_descriptor {
  co_memref<co_T> co_start;
  s64 co_sizes[co_rank];
  s64 co_strides[co_rank];
};

// LLVM passes a 16-bit float in the low half of a float's register.
template <class co_T>
using co_passed = std::conditional_t<std::is_arithmetic_v<co_T>, co_T, float>;

template <class co_T>
co_passed<co_T> co_to_mlir(co_T co_value) {
  co_passed<co_T> co_bits{};
  std::memcpy(&co_bits, &co_value, sizeof co_value);
  return co_bits;
}

template <class co_T>
co_T co_from_mlir(co_passed<co_T> co_bits) {
  co_T co_value;
  std::memcpy(static_cast<void*>(&co_value), &co_bits, sizeof co_value);
  return co_value;
}

template <class co_T>
co_T* co_from_mlir(const co_memref<co_T>* co_view) {
  return co_view->co_aligned + co_view->co_offset;
}

// The result of a call, whose type the translation took from a declaration in the file.
template <class co_T, class co_Actual>
co_T co_declared(co_Actual co_value) {
  static_assert(std::is_same_v<co_T, co_Actual> ||
                    (std::is_integral_v<co_T> && std::is_integral_v<co_Actual> &&
                     sizeof(co_T) == sizeof(co_Actual) &&
                     std::is_signed_v<co_T> == std::is_signed_v<co_Actual>),
                "this call reaches an overload whose result has another type");
  return co_value;
}

// Holds an argument for the length of a call.
template <class co_T>
struct co_argument {
  co_T co_value;
  co_passed<co_T> co_get() const { return co_to_mlir(co_value); }
};

template <class co_T, std::size_t co_rank>
struct co_argument<spanned_view<co_T, co_rank>> {
  co_descriptor<co_T, co_rank> co_value;

  co_argument(const spanned_view<co_T, co_rank>& co_view)
      : co_value{{co_data(co_view), co_data(co_view), 0}, {}, {}} {
    u64 co_stride = 1;
    for (int co_d = co_rank; co_d--; co_stride *= co_value.co_sizes[co_d]) {
      co_value.co_sizes[co_d] = co_extent(co_view, co_d);
      co_value.co_strides[co_d] = s64(co_stride);
    }
  }
  const void* co_get() const { return &co_value; }
};

template <class co_Result, class... co_Passed>
co_Result co_invoke(void (*co_entry)(), co_Passed... co_values) {
  co_Result (*co_typed)(co_Passed...);
  std::memcpy(&co_typed, &co_entry, sizeof co_typed);
  return co_typed(co_values...);
}

template <class co_T, std::size_t co_rank>
void co_adopt(spanned_data<co_T, co_rank>& co_into, const co_descriptor<co_T, co_rank>& co_given) {
  mdspan<co_rank> co_shape;
  for (std::size_t co_d = 0; co_d < co_rank; ++co_d) co_shape[co_d] = co_given.co_sizes[co_d];
  const co_memref<co_T>& co_start = co_given.co_start;
  co_into = {co_from_malloc(), co_start.co_allocated, co_from_mlir(&co_start), co_shape};
}

template <class co_T, std::size_t co_rank, class... co_Passed>
void co_receive(spanned_data<co_T, co_rank>& co_into, void (*co_entry)(), co_Passed... co_values) {
  co_descriptor<co_T, co_rank> co_given;
  co_invoke<void>(co_entry, &co_given, co_values...);
  co_adopt(co_into, co_given);
}

// Several results come in a struct, whose fields this reads in turn.
struct co_fields {
  const u8* co_struct;
  std::size_t co_offset;

  template <class co_T>
  void co_read(co_T& co_into) {
    co_offset = co_alignup(co_offset, alignof(co_T));
    std::memcpy(static_cast<void*>(&co_into), co_struct + co_offset, sizeof co_into);
    co_offset += sizeof co_into;
  }
  template <class co_T, std::size_t co_rank>
  void co_read(spanned_data<co_T, co_rank>& co_into) {
    co_descriptor<co_T, co_rank> co_given;
    co_read(co_given);
    co_adopt(co_into, co_given);
  }
};

template <class... co_T, class... co_Passed>
void co_receive(std::tuple<co_T...>& co_into, void (*co_entry)(), co_Passed... co_values) {
  co_descriptor<u8, 8> co_room[sizeof...(co_T)];  // No field is larger.
  co_invoke<void>(co_entry, +co_room, co_values...);
  co_fields co_given{reinterpret_cast<const u8*>(co_room), 0};
  (std::apply)([&](co_T&... co_each) { (co_given.co_read(co_each), ...); }, co_into);
}

template <class co_T, class... co_Passed>
void co_receive(co_T& co_into, void (*co_entry)(), co_Passed... co_values) {
  co_into = co_from_mlir<co_T>(co_invoke<co_passed<co_T>>(co_entry, co_values...));
}

template <class co_Result, class... co_Values>
co_Result co_call_mlir(void (*co_entry)(), const co_Values&... co_values) {
  if constexpr (std::is_void_v<co_Result>) {
    co_invoke<void>(co_entry, co_argument<co_Values>{co_values}.co_get()...);
  } else {
    co_Result co_into{};
    co_receive(co_into, co_entry, co_argument<co_Values>{co_values}.co_get()...);
    return co_into;
  }
}

// MLIR trusts the static extents of a type, so they are checked here. The others are 0.
template <class co_T, std::size_t co_rank>
void co_require(const char* co_where, const char* co_name, const char* co_declaration,
                const spanned_view<co_T, co_rank>& co_view, const s64 (&co_wanted)[co_rank]) {
  bool co_fits = true;
  for (int co_d = 0; co_d < int(co_rank); ++co_d)
    co_fits &= !co_wanted[co_d] || co_wanted[co_d] == co_extent(co_view, co_d);
  if (co_fits) return;
  std::string co_shape;
  for (int co_d = 0; co_d < int(co_rank); ++co_d)
    co_shape += (co_d ? ", " : "") + std::to_string(co_extent(co_view, co_d));
  co_fail(co_where, "shape-mismatch", co_name, " has the shape [", co_shape,
          "], but is declared as [", co_declaration, "]");
}

}  // namespace choreo::detail
