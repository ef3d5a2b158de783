// The kernel's side of a call from Python: arguments in, and the result or the exception out.
#pragma once

#include "frame.h"

template <class co_T>
co_T co_jit_scalar(const co_jit_value& co_value) {
  if constexpr (std::is_integral_v<co_T>)
    return co_T(co_value.co_integer);
  else if constexpr (std::is_pointer_v<co_T>)
    return reinterpret_cast<co_T>(co_value.co_integer);
  else
    return co_T(co_value.co_real);
}

template <class co_T, std::size_t co_R>
choreo::spanned_view<co_T, co_R> co_jit_view(const co_jit_value& co_value) {
  choreo::mdspan<co_R> co_shape;
  for (std::size_t co_d = 0; co_d < co_R; ++co_d)
    co_shape[co_d] = std::size_t(co_value.co_extents[co_d]);
  return {static_cast<co_T*>(co_value.co_elements), co_shape};
}

template <class co_T, std::size_t co_R>
choreo::detail::co_strided_view<co_T, co_R> co_jit_strided_view(const co_jit_value& co_value) {
  return {co_jit_view<co_T, co_R>(co_value), co_value.co_strides};
}

template <class co_T>
void co_jit_return(co_jit_result& co_out, [[maybe_unused]] const co_T& co_value) {
  if constexpr (std::is_integral_v<co_T>) {
    co_out.co_value.co_integer = std::int64_t(co_value);
    co_out.co_outcome = std::is_same_v<co_T, bool> ? co_jit_bool
                        : std::is_signed_v<co_T>   ? co_jit_signed
                                                   : co_jit_unsigned;
  } else if constexpr (std::is_floating_point_v<choreo::detail::co_impl::Computed<co_T>>) {
    co_out.co_value.co_real = double(co_value);
    co_out.co_outcome = co_jit_real;
  } else {
    co_out.co_outcome = co_jit_foreign_result;
  }
}

template <class co_T, std::size_t co_R>
void co_jit_return(co_jit_result& co_out, choreo::spanned_data<co_T, co_R>&& co_buffer) {
  using co_Buffer = choreo::spanned_data<co_T, co_R>;
  co_out.co_value.co_elements = choreo::detail::co_data(co_buffer);
  co_out.co_rank = int(co_R);
  co_out.co_bytes = sizeof(co_T);
  for (int co_d = 0; co_d < int(co_R); ++co_d) {
    co_out.co_value.co_extents[co_d] = choreo::detail::co_extent(co_buffer, co_d);
    co_out.co_bytes *= std::size_t(co_out.co_value.co_extents[co_d]);
  }
  co_out.co_owner = new co_Buffer(static_cast<co_Buffer&&>(co_buffer));
  co_out.co_release = [](void* co_owner) { delete static_cast<co_Buffer*>(co_owner); };
  co_out.co_outcome = co_jit_buffer;
}

template <class... co_T>
void co_jit_return(co_jit_result& co_out, std::tuple<co_T...>&& co_results) {
  co_jit_result* const co_parts = new co_jit_result[sizeof...(co_T)]();
  co_jit_result* co_next = co_parts;
  try {
    const auto co_take = [&](co_T&... co_each) {
      (co_jit_return(*co_next++, static_cast<co_T&&>(co_each)), ...);
    };
    (std::apply)(co_take, co_results);
  } catch (...) {
    while (co_next != co_parts)
      if ((--co_next)->co_release) co_next->co_release(co_next->co_owner);
    delete[] co_parts;
    throw;
  }
  co_out.co_owner = co_parts;
  co_out.co_rank = int(sizeof...(co_T));
  co_out.co_release = [](void* co_owner) { delete[] static_cast<co_jit_result*>(co_owner); };
  co_out.co_outcome = co_jit_several;
}

// Call it while handling an exception.
CHOREO_COLD void co_jit_failure(co_jit_result& co_out) {
  co_out.co_outcome = co_jit_exception;
  try {
    throw;
  } catch (const choreo::check_failure& co_error) {
    co_out.co_outcome = co_jit_failed_check;
    co_out.co_message = strdup(co_error.what());
  } catch (const std::bad_alloc&) {
    co_out.co_outcome = co_jit_no_memory;
  } catch (const std::exception& co_error) {
    co_out.co_message = strdup(co_error.what());
  } catch (const char* co_text) {
    co_out.co_message = co_text ? strdup(co_text) : nullptr;
  } catch (const std::string& co_text) {
    co_out.co_message = strdup(co_text.c_str());
  } catch (...) {
  }
}

template <class co_Call>
void co_jit_run(co_jit_result& co_out, co_Call co_call) {
  try {
    if constexpr (std::is_void_v<decltype(co_call())>)
      co_call();
    else
      co_jit_return(co_out, co_call());
  } catch (...) {
    co_jit_failure(co_out);
  }
}
