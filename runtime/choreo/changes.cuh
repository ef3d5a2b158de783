// The elements in which two versions of a buffer differ.
#pragma once

#include <cstring>

#include "base.h"

namespace choreo::detail::co_impl {

template <size_t Element, class Visit>
void for_each_change(const u8* now, const u8* before, size_t bytes, Visit visit) {
  constexpr size_t stride = 256;
  const auto differs = [=](size_t at) { return std::memcmp(now + at, before + at, Element) != 0; };
  for (size_t at = 0; at < bytes;) {
    if (at % stride == 0 && bytes - at >= stride && !std::memcmp(now + at, before + at, stride)) {
      at += stride;
    } else if (!differs(at)) {
      at += Element;
    } else {
      const size_t first = at;
      while (at < bytes && differs(at)) at += Element;
      visit(first, at - first);
    }
  }
}

// Calls `visit(offset, bytes)` for each run of elements that have changed.
template <class Visit>
void for_each_change(const u8* now, const u8* before, size_t bytes, size_t element, Visit visit) {
  if (element == 8) return for_each_change<8>(now, before, bytes, visit);
  if (element == 4) return for_each_change<4>(now, before, bytes, visit);
  if (element == 2) return for_each_change<2>(now, before, bytes, visit);
  for_each_change<1>(now, before, bytes, visit);
}

}  // namespace choreo::detail::co_impl
