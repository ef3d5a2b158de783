// The kernel's side of a call from Python with arrays on a GPU.
#pragma once

#include "entry.h"

template <class co_T, std::size_t co_R>
void co_jit_return(co_jit_result& co_out, choreo::detail::co_device_data<co_T, co_R>&& co_buffer) {
  co_out.co_owner = co_buffer.co_hand_over();
  co_out.co_outcome = co_jit_borrowed;
}

template <class co_Call>
void co_jit_enqueue(co_jit_result& co_out, choreo::detail::co_caller& co_lender, co_Call co_call) {
  if (choreo::detail::co_can_report(co_lender)) {
    co_out.co_outcome = co_jit_postponed;
    return;
  }
  choreo::detail::co_next_caller = &co_lender;
  co_jit_run(co_out, co_call);
}

// Waits for a device, and passes on the failures of this library's kernels there.
CHOREO_JIT_EXPORT void co_jit_report(int co_device, void (*co_found)(const char*)) {
  choreo::detail::co_report_failures(co_device, co_found);
}
