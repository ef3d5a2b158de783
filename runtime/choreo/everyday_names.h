// The public names that a program may well have for things of its own. `using namespace choreo`
// would make those ambiguous, so defining CHOREO_OWN_name leaves `name` out.
#pragma once

#include "sparse.h"
#include "timing.h"

namespace choreo {

#ifndef CHOREO_OWN_f8
using f8 = f8_e4m3;
#endif

#ifndef CHOREO_OWN_tf32
using tf32 = f32;
#endif

#ifndef CHOREO_OWN_TimerOption
using detail::co_timing::TimerOption;
#endif

#ifndef CHOREO_OWN_timing
using detail::co_timing::timing;
#endif

#ifndef CHOREO_OWN_fill
#ifdef __CUDACC__
#pragma nv_exec_check_disable  // T may be a class for the host only
#endif
template <class T, class Value>
CHOREO_ANYWHERE void fill(T* first, T* last, const Value& value) {
  if constexpr (detail::co_impl::is_narrow<T> || detail::co_impl::is_narrow<Value>) {
    for (const T element = T(detail::co_impl::computed(value)); first != last; ++first)
      *first = element;
  } else {
    for (; first != last; ++first) *first = value;
  }
}
#endif

#ifndef CHOREO_OWN_utils
namespace utils {

using choreo::from_f32;
using namespace detail::co_sparse;

template <class T, class Low, class High>
void fill_random(T* data, std::size_t count, Low low, High high) {
  detail::co_impl::fill_randomly(data, count, low, high);
}

}  // namespace utils
#endif

}  // namespace choreo

#ifndef CHOREO_OWN_croq
namespace croq = choreo;
#endif
