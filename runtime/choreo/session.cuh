// Where one call of a Choreo function runs, and what it has left running.
#pragma once

#include <utility>
#include <vector>

#include "device_log.cuh"

namespace choreo::detail {

class co_mirror;

class co_session {
 public:
  // `streams` are the function's parameters. The caller's work on them may not have ended.
  explicit co_session(const char* place, std::initializer_list<cudaStream_t> streams = {})
      : where(place), has_streams(streams.size()), of_caller(streams) {}
  co_session(const co_session&) = delete;
  virtual ~co_session() {
    if (device != callers_device) cudaSetDevice(callers_device);
  }

  // Until the call ends.
  void select_device(int wanted) {
    device = callers_device = co_impl::current_device(where);
    if (wanted != device)
      co_impl::require_success(cudaSetDevice(wanted), where, "select an argument's device");
    device = wanted;
  }

  // The call runs on the device that holds its first argument in device memory.
  void admit(const void* address, int holder) {
    if (device < 0) {
      select_device(holder);
    } else if (holder != device && !co_impl::attributes_of(address, where).devicePointer) {
      co_fail(where, "cuda", "the arguments are on devices ", device, " and ", holder,
              ", and the first has no peer access to the second");
    }
  }

  // The caller's kernels may still be using managed memory.
  void admit_managed() { of_caller.push_back(nullptr); }

  // The next launch uses memory that this call will free, so the call must wait for it.
  void lend_copy() {
    refuse_capture(where);
    has_lent = true;
  }

  // Memory that only kernels use.
  virtual co_impl::DeviceMemory workspace(size_t bytes, const char* place) {
    return co_impl::allocate_on_device(bytes, place);
  }

  // Provides a log that is read after the call, or returns false.
  virtual bool defer_log(co_journal&, const void* /* kernel */, const char*) { return false; }

  // Precedes whatever a CUDA graph could not replay.
  virtual void refuse_capture(const char*) const {}

  // Regions run in order, whatever their streams.
  virtual void before_launch(cudaStream_t queue) {
    if (queue != last_queue) finish_launches();
  }

  virtual void after_launch(const char* place, cudaStream_t queue, bool may_go_on,
                            bool has_workspace) {
    running = place;
    last_queue = queue;
    if (std::exchange(has_lent, false) || has_workspace || !may_go_on) finish_launches();
  }

  void finish_launches() {
    if (const char* const place = std::exchange(running, nullptr))
      wait_for(last_queue, place, "run the kernel");
  }

  // Before the host touches or copies what kernels may be using.
  void finish_all() {
    finish_launches();
    for (; !of_caller.empty(); of_caller.pop_back())
      wait_for(of_caller.back(), where, "wait for a stream");
  }

  // cudaMemcpy may return early, and a non-blocking stream would not wait for it.
  void finish_uploads() const {
    if (has_streams)
      co_impl::require_success(cudaStreamSynchronize(nullptr), where, "copy to the device");
  }

  const char* const where;
  std::vector<co_mirror*> mirrors;

 protected:
  virtual void wait_for(cudaStream_t queue, const char* place, const char* action) {
    co_impl::require_success(cudaStreamSynchronize(queue), place, action);
  }

  bool is_running() const { return running; }

 private:
  const bool has_streams;
  std::vector<cudaStream_t> of_caller;
  cudaStream_t last_queue = nullptr;
  const char* running = nullptr;  // where the last launch is, until it is known to have ended
  bool has_lent = false;
  int device = -1, callers_device = -1;
};

}  // namespace choreo::detail
