// Shapes, views and owning buffers, as host code passes them to Choreo functions.
#pragma once

#include "narrow_operators.h"

#ifdef CHOREO_FREESTANDING
#include "freestanding/blocks.h"
#else
#include <array>
#include <ostream>

#include "blocks.h"
#include "fill.h"
#include "random.h"
#include "report.h"
#endif

namespace choreo {

template <std::size_t R>
class mdspan {
 public:
  using value_type = std::size_t;
  using iterator = std::size_t*;
  using const_iterator = const std::size_t*;

  constexpr mdspan() = default;
  template <
      class... Extents,
      std::enable_if_t<
          sizeof...(Extents) == R && (... && std::is_convertible_v<Extents, std::size_t>), int> = 0>
  constexpr mdspan(Extents... sizes) : extents{static_cast<std::size_t>(sizes)...} {}
#ifndef CHOREO_FREESTANDING
  template <class Extent>
  constexpr mdspan(const std::array<Extent, R>& sizes) {
    for (std::size_t d = 0; d != R; ++d) extents[d] = static_cast<std::size_t>(sizes[d]);
  }
#endif

  static constexpr std::size_t size() { return R; }
  constexpr std::size_t& operator[](std::size_t d) { return extents[checked(d)]; }
  constexpr const std::size_t& operator[](std::size_t d) const { return extents[checked(d)]; }
  constexpr iterator begin() { return extents; }
  constexpr iterator end() { return extents + R; }
  constexpr const_iterator begin() const { return extents; }
  constexpr const_iterator end() const { return extents + R; }

  template <std::size_t OtherRank>
  bool operator==(const mdspan<OtherRank>& other) const {
    return R == OtherRank && __builtin_memcmp(begin(), other.begin(), R * sizeof(std::size_t)) == 0;
  }
  template <std::size_t OtherRank>
  bool operator!=(const mdspan<OtherRank>& other) const {
    return !(*this == other);
  }

#ifndef CHOREO_FREESTANDING
  friend std::ostream& operator<<(std::ostream& stream, const mdspan& shape) {
    stream << '[';
    for (std::size_t d = 0; d != R; ++d) stream << (d ? ", " : "") << shape.extents[d];
    return stream << ']';
  }
#endif

 private:
  static constexpr std::size_t checked(std::size_t d) {
    if (d + 1 > R || d + 1 == 0)
      detail::co_fail("mdspan", "out-of-bounds", "dimension ", s64(d), " of a shape of rank ", R);
    return d;
  }

  std::size_t extents[R ? R : 1] = {};
};

template <class T, std::size_t R>
class spanned_view;

namespace detail {

// What views and owning buffers have in common.
template <class T, std::size_t R>
class co_spanned {
 public:
  using value_type = T;

  T* data() const { return elements; }
  const mdspan<R>& shape() const { return extents; }
  static constexpr std::size_t rank() { return R; }
  std::size_t element_count() const {
    std::size_t count = 1;
    for (const std::size_t extent : extents) count *= extent;
    return count;
  }
  std::size_t bytes() const { return element_count() * sizeof(T); }

  // An element at rank 1, and otherwise a view of one rank less.
  template <class Index>
  decltype(auto) operator[](Index index) const {
    const auto position = static_cast<std::size_t>(index);
    if (position >= extents[0])
      co_fail("operator[]", "out-of-bounds", "index ", index, " is outside an extent of ",
              extents[0]);
    if constexpr (R == 1) {
      return elements[position];
    } else {
      mdspan<R - 1> inner;
      std::size_t stride = 1;
      for (std::size_t d = 1; d < R; ++d) stride *= inner[d - 1] = extents[d];
      return spanned_view<T, R - 1>(elements + position * stride, inner);
    }
  }

  template <class Other, std::size_t OtherRank>
  bool operator==(const co_spanned<Other, OtherRank>& other) const {
    if (extents != other.shape()) return false;
    for (std::size_t i = 0, count = element_count(); i < count; ++i)
      if (!(elements[i] == other.data()[i])) return false;
    return true;
  }
  template <class Other, std::size_t OtherRank>
  bool operator!=(const co_spanned<Other, OtherRank>& other) const {
    return !(*this == other);
  }

  template <class Value = T>
  void fill(const Value& value) const {
    const T element = co_impl::converted<T>(value);
#ifndef CHOREO_FREESTANDING
    if constexpr (std::is_arithmetic_v<co_impl::Computed<T>> && sizeof(T) <= 8)
      co_fill(elements, element, co_axis{s64(element_count()), 1});
    else
#endif
      for (std::size_t i = 0, count = element_count(); i < count; ++i) elements[i] = element;
  }

#ifndef CHOREO_FREESTANDING
  template <class Low, class High>
  void fill_random(Low low, High high) const {
    co_impl::fill_randomly(elements, element_count(), low, high);
  }
#endif

 protected:
  co_spanned() = default;
  co_spanned(T* first, const mdspan<R>& sizes) : elements(first), extents(sizes) {}

  T* elements = nullptr;
  mdspan<R> extents;
};

template <class T>
using co_matrix = co_spanned<T, 2>;

struct co_uninitialized {};
struct co_from_malloc {};

}  // namespace detail

template <class T, std::size_t R>
class spanned_view : public detail::co_spanned<T, R> {
 public:
  spanned_view() = default;
  spanned_view(T* first, const mdspan<R>& sizes) : detail::co_spanned<T, R>(first, sizes) {}

  // From an owning buffer, and between const and plain elements: a Choreo function has one
  // parameter type, whether or not it writes.
  template <class Other, std::enable_if_t<std::is_same_v<const Other, const T>, int> = 0>
  spanned_view(const detail::co_spanned<Other, R>& other)
      : spanned_view(const_cast<T*>(other.data()), other.shape()) {}
};

template <class T, std::size_t R>
class spanned_data : public detail::co_spanned<T, R> {
  static_assert(std::is_trivially_copyable_v<T>, "buffers hold plain elements");

 public:
  spanned_data() = default;
  spanned_data(detail::co_uninitialized, const mdspan<R>& sizes) {
    std::size_t total = sizeof(T);
    for (const std::size_t extent : sizes) {
      if (s64(extent) < 0) detail::co_impl::out_of_memory();
      total = detail::co_impl::array_bytes<char>(total, extent);
    }
    block = detail::co_impl::allocate_block(total);
    this->elements = reinterpret_cast<T*>(block.data());
    this->extents = sizes;
  }
  spanned_data(detail::co_from_malloc, void* base, T* first, const mdspan<R>& sizes)
      : detail::co_spanned<T, R>(first, sizes), block{base, 0} {}
  spanned_data(spanned_data&& other) noexcept { exchange_with(other); }
  spanned_data& operator=(spanned_data&& other) noexcept {
    spanned_data(std::move(other)).exchange_with(*this);
    return *this;
  }
  ~spanned_data() {
    if (block.base) detail::co_impl::release_block(block);
  }

  spanned_view<T, R> view() const { return *this; }

 private:
  void exchange_with(spanned_data& other) {
    std::swap(this->elements, other.elements);
    std::swap(this->extents, other.extents);
    std::swap(block, other.block);
  }

  detail::co_impl::Block block = {};
};

template <class T, std::size_t R>
spanned_data<T, R> make_spandata(const mdspan<R>& shape) {
  spanned_data<T, R> result(detail::co_uninitialized(), shape);
  __builtin_memset(static_cast<void*>(result.data()), 0, result.bytes());
  return result;
}

template <class T, class... Extents,
          std::enable_if_t<(... && std::is_convertible_v<Extents, std::size_t>), int> = 0>
spanned_data<T, sizeof...(Extents)> make_spandata(Extents... extents) {
  return make_spandata<T>(mdspan<sizeof...(Extents)>(extents...));
}

template <std::size_t R, class T>
spanned_view<T, R> make_spanview(T* data, const mdspan<R>& shape) {
  return {data, shape};
}
template <std::size_t R, class T>
spanned_view<const T, R> make_spanview(const T* data, const mdspan<R>& shape) {
  return {data, shape};
}
// Whatever `data` points to is taken for elements of type T.
template <class T, std::size_t R, class Element,
          class Viewed = std::conditional_t<std::is_const_v<Element>, const T, T>>
spanned_view<Viewed, R> make_spanview(Element* data, const mdspan<R>& shape) {
  return {reinterpret_cast<Viewed*>(data), shape};
}

#ifndef CHOREO_FREESTANDING
namespace detail::co_impl {

template <class Array, size_t... Dimensions>
auto view_of_array(Array& array, std::index_sequence<Dimensions...>) {
  using Element = std::remove_all_extents_t<Array>;
  return spanned_view<Element, sizeof...(Dimensions)>(reinterpret_cast<Element*>(&array),
                                                      {std::extent_v<Array, Dimensions>...});
}

}  // namespace detail::co_impl

template <class Array, std::enable_if_t<std::is_array_v<Array>, int> = 0>
auto make_spanview(Array& array) {
  return detail::co_impl::view_of_array(array, std::make_index_sequence<std::rank_v<Array>>());
}
#endif

template <std::size_t R, class T>
spanned_view<T, R> make_spanned(T* data, const mdspan<R>& shape) {
  return {data, shape};
}

template <std::size_t R, class T>
spanned_data<T, R> copy_as_spanned(const T* data, const mdspan<R>& shape) {
  spanned_data<T, R> result(detail::co_uninitialized(), shape);
  if (result.bytes()) __builtin_memcpy(result.data(), data, result.bytes());
  return result;
}

namespace detail {

template <class T, std::size_t R>
CHOREO_INLINE T* co_data(const co_spanned<T, R>& buffer) {
  return buffer.data();
}

template <class T, std::size_t R>
CHOREO_INLINE s64 co_extent(const co_spanned<T, R>& buffer, int d) {
  return s64(buffer.shape().begin()[d]);
}

// An argument that is not dense, for the variant of a function that is built for it.
template <class T, std::size_t R>
class co_strided_view : public co_spanned<T, R> {
 public:
  co_strided_view(const co_spanned<T, R>& view, const s64* steps)
      : co_spanned<T, R>(view), co_strides(steps) {}

  const s64* co_strides;  // in elements
};

// A stride, in units of `factor` elements.
template <class T, std::size_t R>
CHOREO_INLINE s64 co_stride(const co_strided_view<T, R>& view, int d, s64 factor) {
  return view.co_strides[d] / factor;
}

template <class T, class... Extents>
spanned_data<T, sizeof...(Extents)> co_result(Extents... extents) {
  constexpr std::size_t rank = sizeof...(extents);
  spanned_data<T, rank> result(co_uninitialized(),
                               mdspan<rank>(co_impl::greater(s64(extents), 0)...));
  co_impl::poison(result.data(), result.bytes());
  return result;
}

}  // namespace detail
}  // namespace choreo
