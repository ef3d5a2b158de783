// A call of a stream-ordered function: it queues its work on the caller's stream, takes device
// memory from the caller, and waits only where host code needs something of the device.
#pragma once

#include "heap.cuh"
#include "session.cuh"
#include "spanned.h"
#include "standing_logs.cuh"

namespace choreo::detail {

// Whoever calls a stream-ordered function sets it just before.
inline thread_local co_caller* co_next_caller = nullptr;

// A buffer in the caller's device memory.
template <class T, std::size_t R>
class co_device_data : public co_spanned<T, R> {
 public:
  co_device_data(co_impl::DeviceMemory held, const mdspan<R>& sizes)
      : co_spanned<T, R>(reinterpret_cast<T*>(held.get()), sizes), memory(std::move(held)) {}

  // Ends the loan, and gives the caller's object.
  void* co_hand_over() { return memory.release(), memory.get_deleter().owner; }

 private:
  co_impl::DeviceMemory memory;
};

namespace co_impl {

// The legacy stream gives an error while a stream that synchronises with it is being captured.
inline bool is_capturing(void* stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  const cudaError_t error = cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &status);
  if (error) cudaGetLastError();
  return status != cudaStreamCaptureStatusNone || error == cudaErrorStreamCaptureImplicit;
}

inline bool launches_block() {
  static const char* const setting = std::getenv("CUDA_LAUNCH_BLOCKING");
  static const bool is_set = setting && std::atoi(setting);
  return is_set;
}

}  // namespace co_impl

class co_ordered_session final : public co_session {
 public:
  explicit co_ordered_session(const char* place)
      : co_session(place, {static_cast<cudaStream_t>(co_next_caller->co_stream)}),
        caller(*co_next_caller) {
    select_device(caller.co_device);
    // A new thread has no context until then, and the driver's tensor maps need one.
    static thread_local bool has_context = false;
    if (!has_context)
      co_impl::require_success(cudaSetDevice(caller.co_device), where, "select a device");
    has_context = true;
  }

  cudaStream_t co_stream() const { return static_cast<cudaStream_t>(caller.co_stream); }

  template <class T, class... Extents>
  co_device_data<T, sizeof...(Extents)> co_buffer(Extents... extents) {
    return {workspace(co_impl::array_bytes<T>(extents...), where), {co_impl::greater(s64(extents), 0)...}};
  }

  template <class T, class... Extents>
  co_device_data<T, sizeof...(Extents)> co_result(const char* element, Extents... extents) {
    const s64 sizes[] = {co_impl::greater(s64(extents), 0)...};
    return {held(caller.co_borrow_result(&caller, element, sizeof...(extents), sizes)),
            {co_impl::greater(s64(extents), 0)...}};
  }

  // A host callee may look at what kernels have done. A graph would not replay the callee anyway.
  void co_before_host_call() {
    if (is_running() && !co_impl::is_capturing(caller.co_stream)) finish_launches();
  }

  co_impl::DeviceMemory workspace(size_t bytes, const char*) override {
    return held(caller.co_borrow(&caller, s64(co_impl::in_whole_words(bytes))));
  }

  bool defer_log(co_journal& wanted, const void* kernel, const char* place) override {
    co_impl::StandingLogs::all().provide(wanted, kernel, caller, place);
    return true;
  }

  void refuse_capture(const char* place) const override {
    if (co_impl::is_capturing(caller.co_stream))
      co_fail(place, "cuda",
              "this call cannot be captured in a CUDA graph: it must wait for the device, as a "
              "kernel prints or shares data with host code");
  }

  // A region on another stream is forked from the caller's, and joined to it again.
  void before_launch(cudaStream_t queue) override { order(co_stream(), queue); }

  void after_launch(const char* place, cudaStream_t queue, bool may_go_on, bool) override {
    order(queue, co_stream());
    const bool blocks = co_impl::launches_block() && !co_impl::is_capturing(caller.co_stream);
    co_session::after_launch(place, co_stream(), may_go_on && !blocks, false);
  }

 private:
  void wait_for(cudaStream_t queue, const char* place, const char* action) override {
    refuse_capture(place);
    co_session::wait_for(queue, place, action);
    if (!co_impl::has_alarm(caller)) return;
    for (co_impl::StandingLog* log : co_impl::StandingLogs::all().of(caller.co_device)) log->report();
  }

  co_impl::DeviceMemory held(co_loan loan) {
    if (!loan.co_owner) throw std::bad_alloc();
    return {static_cast<u8*>(loan.co_memory), {&caller, loan.co_owner}};
  }

  void order(cudaStream_t first, cudaStream_t second) const {
    if (first == second) return;
    cudaEvent_t event;
    co_impl::require_success(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), where,
                             "order two streams");
    cudaError_t status = cudaEventRecord(event, first);
    if (!status) status = cudaStreamWaitEvent(second, event, 0);
    cudaEventDestroy(event);
    co_impl::require_success(status, where, "order two streams");
  }

  co_caller& caller;
};

// Whether a kernel has logged something, and the device may be waited for to read it.
inline bool co_can_report(const co_caller& caller) {
  return co_impl::has_alarm(caller) && !co_impl::is_capturing(caller.co_stream);
}

// Waits for a device, and gives `found` each failure that the standing logs hold for it.
inline void co_report_failures(int device, void (*found)(const char*)) {
  const auto attempt = [=](auto action) {
    try {
      return action(), true;
    } catch (const check_failure& failure) {
      return found(failure.what()), false;
    }
  };
  co_session session("synchronize");
  const auto wait = [&] {
    session.select_device(device);
    co_impl::require_success(cudaDeviceSynchronize(), session.where, "finish the device's work");
  };
  if (!attempt(wait)) return;
  for (co_impl::StandingLog* log : co_impl::StandingLogs::all().of(device))
    attempt([=] { log->report(); });
}

namespace co_impl {

template <class Head>
__global__ void open_heap(Head* head, u64 bytes) {
  *head = Head::co_empty(bytes);
}

}  // namespace co_impl

// A heap that only kernels use, so that it need not be managed memory. It is a template so that
// only the programs that need its kernel compile it.
template <class Head = co_heap_head>
class co_device_heap {
 public:
  explicit co_device_heap(co_ordered_session& owner) : session(owner) {}

  Head* co_head() {
    if (!memory) allocate();
    return reinterpret_cast<Head*>(memory.get());
  }

 private:
  void allocate() {
    u64 bytes = co_impl::stated_heap_bytes().value_or(u64(1) << 30);
    memory = session.workspace(Head::co_bytes_with(bytes), session.where);
    u8* start = memory.get();
    void* arguments[] = {&start, &bytes};
    co_impl::require_success(
        cudaLaunchKernel(co_impl::open_heap<Head>, dim3(1), dim3(1), arguments, 0, session.co_stream()),
        session.where, "launch the kernel");
  }

  co_ordered_session& session;
  co_impl::DeviceMemory memory;
};

}  // namespace choreo::detail
