// Pointers into shared buffers that are laid out for the tensor cores.
#pragma once

#include "team.cuh"

namespace choreo::detail {

// It moves through the buffer's row-major elements, and finds each where it really is: the rows
// are cut into panels of `Width` bytes, and the 16-byte pieces of each panel are swizzled.
template <class T, int RowBytes, int Rows, int Width>
struct co_tiled {
  static constexpr u32 co_width = Width, co_panel_bytes = Rows * Width;
  u8* start;
  u32 offset;

  CHOREO_DEVICE co_tiled(void* buffer, u32 bytes) : start(static_cast<u8*>(buffer)), offset(bytes) {}
  CHOREO_DEVICE co_tiled(void* buffer, const T* element)
      : co_tiled(buffer, u32(reinterpret_cast<const u8*>(element) - static_cast<u8*>(buffer))) {}

  CHOREO_DEVICE co_tiled operator+(s64 elements) const {
    return {start, offset + u32(elements) * u32(sizeof(T))};
  }
  CHOREO_DEVICE T& operator[](s64 index) const { return *(*this + index); }
  CHOREO_DEVICE T& operator*() const {
    const u32 place = co_unswizzled();
    return *reinterpret_cast<T*>(start + (place ^ (place >> 3 & (Width - 16))));
  }

  // TMA and wgmma are given this place, and swizzle by themselves.
  CHOREO_DEVICE u32 co_unswizzled() const {
    if constexpr (RowBytes == Width) return offset;
    return offset % RowBytes / Width * co_panel_bytes + offset / RowBytes * Width + offset % Width;
  }
};

namespace co_impl {

template <class Pointer>
using Pointee = std::remove_cv_t<std::remove_reference_t<decltype(*std::declval<Pointer>())>>;

#ifdef __CUDACC__
CHOREO_DEVICE u32 shared_address(const void* pointer) {
  return u32(__cvta_generic_to_shared(pointer));
}

template <class T, int... Tiling>
CHOREO_DEVICE u32 unswizzled_address(co_tiled<T, Tiling...> pointer) {
  return shared_address(pointer.start) + pointer.co_unswizzled();
}
#endif

// The same place, in units of another type of up to 16 bytes.
template <class Unit, class T>
CHOREO_DEVICE Unit* in_units(T* pointer) {
  return reinterpret_cast<Unit*>(const_cast<std::remove_const_t<T>*>(pointer));
}
template <class Unit, class T, int... Tiling>
CHOREO_DEVICE co_tiled<Unit, Tiling...> in_units(co_tiled<T, Tiling...> pointer) {
  return {pointer.start, pointer.offset};
}

CHOREO_DEVICE bool is_aligned(const void* pointer, size_t bytes) {
  return reinterpret_cast<std::uintptr_t>(pointer) % bytes == 0;
}
template <class T, int... Tiling>
CHOREO_DEVICE bool is_aligned(co_tiled<T, Tiling...> pointer, size_t bytes) {
  return pointer.offset % bytes == 0;
}

}  // namespace co_impl

}  // namespace choreo::detail
