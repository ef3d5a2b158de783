// Calls a stream-ordered function on host memory, as choreo.jit would on device memory.

#include <deque>

namespace ordered {

using namespace choreo::detail;

inline co_loan borrow(co_caller*, std::int64_t bytes) {
  void* memory = nullptr;
  cudaMalloc(&memory, bytes);
  return {memory, memory};
}

inline co_loan borrow_result(co_caller* caller, const char*, int rank, const std::int64_t* extents) {
  std::int64_t bytes = 8;  // of the widest element
  while (rank--) bytes *= extents[rank];
  return borrow(caller, bytes + 8);
}

// Memory is never freed, as that would wait for the device and hide a missing wait.
inline unsigned* alarm = nullptr;
inline co_caller caller = {0, nullptr, &alarm, borrow, borrow_result, [](co_caller*, void*) {}};

// The arguments' copies on the device. They overlap as the arguments do.
struct Copies {
  co_session session{"test", {nullptr}};
  std::deque<co_mirror> mirrors;

  ~Copies() {
    while (!mirrors.empty()) mirrors.pop_back();
  }

  void add(int) {}
  template <class T, std::size_t R>
  void add(const choreo::spanned_view<T, R>& view) {
    mirrors.emplace_back(session, co_argument, view.data(), view.element_count());
  }
  template <class T, std::size_t R>
  void add(const co_strided_view<T, R>& view) {
    std::int64_t low = 0, high = 0;
    for (std::size_t d = 0; d < R; ++d)
      (view.co_strides[d] < 0 ? low : high) += (co_extent(view, d) - 1) * view.co_strides[d];
    mirrors.emplace_back(session, co_argument, view.data() + low, high - low + 1);
  }

  int of(int number) { return number; }
  template <class T, std::size_t R>
  choreo::spanned_view<T, R> of(const choreo::spanned_view<T, R>& view) {
    return {co_relocate(session, co_device, view.data()), view.shape()};
  }
  template <class T, std::size_t R>
  co_strided_view<T, R> of(const co_strided_view<T, R>& view) {
    return {of(choreo::spanned_view<T, R>(view)), view.co_strides};
  }
};

inline void finish() {
  static std::string failure;
  co_report_failures(0, [](const char* text) { failure = failure.empty() ? text : failure; });
  if (!failure.empty()) throw choreo::check_failure(failure);
}

template <class T, std::size_t R>
choreo::spanned_data<T, R> finish(co_device_data<T, R> result) {
  finish();
  auto copy = choreo::make_spandata<T>(result.shape());
  cudaMemcpy(copy.data(), result.data(), copy.bytes(), cudaMemcpyDeviceToHost);
  return copy;
}

template <class Function, class... Arguments>
auto call(Function function, Arguments... arguments) {
  Copies copies;
  (copies.add(arguments), ...);
  for (co_mirror& mirror : copies.mirrors) mirror.co_migrate(co_device, true);
  cudaStreamCreateWithFlags(reinterpret_cast<cudaStream_t*>(&caller.co_stream), cudaStreamNonBlocking);
  co_next_caller = &caller;
  if constexpr (std::is_void_v<decltype(function(arguments...))>)
    return function(copies.of(arguments)...), finish();
  else
    return finish(function(copies.of(arguments)...));
}

}  // namespace ordered
