// The time that a call takes, with the work that it starts on the device.
#pragma once

#include <chrono>

#include "status.h"

namespace choreo::detail::co_timing {

struct TimerOption {
  int warmup = 10;
  int repeat = 100;
  bool sync = true;
};

inline void co_finish_device_work() {
#ifdef __CUDACC__
  const cudaError_t status = cudaDeviceSynchronize();
  // Without a device there is no work to wait for.
  if (status != cudaErrorNoDevice && status != cudaErrorInsufficientDriver) abend_true(status);
#endif
}

// The mean of `option.repeat` calls, in milliseconds.
template <class Action, class... Arguments>
double timing(Action&& action, const TimerOption& option = {}, Arguments&&... arguments) {
  const auto call = [&](int times) {
    for (int i = 0; i < times; ++i) {
      static_cast<void>(action(arguments...));
      asm volatile("" ::: "memory");  // Calls that store the same values must not be merged.
    }
  };
  call(option.warmup);
  if (option.sync) co_finish_device_work();
  const int repeat = co_impl::greater(option.repeat, 1);
  const auto started = std::chrono::steady_clock::now();
  call(repeat);
  co_finish_device_work();
  const auto spent = std::chrono::steady_clock::now() - started;
  return std::chrono::duration<double, std::milli>(spent).count() / repeat;
}

}  // namespace choreo::detail::co_timing
