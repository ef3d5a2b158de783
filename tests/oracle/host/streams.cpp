// Streams, events, stream capture and graphs.
#include <chrono>
#include <deque>
#include <set>
#include <thread>
#include <utility>

#include "host/runtime.h"

// A graph is its work in the order of capture.
struct CUgraph_st {
  std::vector<oracle::Work> nodes;
};
struct CUgraphExec_st : CUgraph_st {};

namespace oracle {
namespace {

struct Capture {
  cudaStream_t origin;
  cudaStreamCaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  bool is_invalid = false;
  CUgraph_st graph = {};
  std::map<cudaStream_t, size_t> unjoined = {};  // for each forked stream, its last node
};

struct Queue {
  std::deque<Work> pending;
  u64 started = 0;

  u64 submitted() const { return started + pending.size(); }
  void run_until(u64 count) {
    while (started < count) {
      const Work work = std::move(pending.front());
      pending.pop_front();
      ++started;
      work();
    }
  }
};

}  // namespace
}  // namespace oracle

struct CUstream_st {
  int device;
  bool is_non_blocking;
  std::shared_ptr<oracle::Queue> queue = std::make_shared<oracle::Queue>();
  std::shared_ptr<oracle::Capture> capture = {};
};

struct CUevent_st {
  using Moment = std::optional<std::chrono::steady_clock::time_point>;

  bool keeps_time;
  std::shared_ptr<Moment> reached = {};
  // What it was last recorded after: so much of a queue, or so many nodes of a captured stream.
  std::shared_ptr<oracle::Queue> queue = {};
  std::shared_ptr<oracle::Capture> capture = {};
  cudaStream_t stream = nullptr;
  oracle::u64 count = 0;
};

namespace oracle {
namespace {

thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

std::set<cudaStream_t>& streams() {
  static auto& all = *new std::set<cudaStream_t>;
  return all;
}

bool is_default(cudaStream_t stream) {
  return !stream || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
}

cudaError_t require_stream(cudaStream_t stream) {
  const bool exists = is_default(stream) || streams().count(stream);
  return report(exists ? cudaSuccess : cudaErrorInvalidResourceHandle);
}

// Ends each capture that `forbids` the call at hand.
template <class Test>
cudaError_t refuse_captures(cudaError_t error, Test forbids) {
  cudaError_t status = cudaSuccess;
  for (const cudaStream_t stream : streams())
    if (stream->capture && forbids(*stream)) stream->capture->is_invalid = true, status = error;
  return report(status);
}

bool joins_default_stream(const CUstream_st& stream) {
  return !stream.is_non_blocking && stream.device == current_device();
}

cudaError_t record(cudaStream_t stream, Work work) {
  Capture& capture = *stream->capture;
  if (capture.is_invalid) return report(cudaErrorStreamCaptureInvalidated);
  capture.graph.nodes.push_back(std::move(work));
  if (stream != capture.origin) capture.unjoined[stream] = capture.graph.nodes.size();
  return cudaSuccess;
}

void finish(cudaStream_t stream) {
  if (!is_default(stream)) stream->queue->run_until(stream->queue->submitted());
}

cudaError_t wait_in_capture(cudaStream_t stream, const CUevent_st& event) {
  if (is_default(stream) || (stream->capture && stream->capture != event.capture)) {
    if (!is_default(stream)) stream->capture->is_invalid = true;
    if (event.capture) event.capture->is_invalid = true;
    return report(cudaErrorStreamCaptureIsolation);
  }
  stream->capture = event.capture;
  auto& unjoined = event.capture->unjoined;
  const auto fork = unjoined.find(event.stream);
  if (fork != unjoined.end() && fork->second <= event.count) unjoined.erase(fork);
  return record(stream, [] {});
}

}  // namespace

cudaError_t submit(cudaStream_t stream, Work work) {
  if (const cudaError_t refusal = require_stream(stream)) return refusal;
  if (is_default(stream)) {
    if (const cudaError_t refusal =
            refuse_captures(cudaErrorStreamCaptureImplicit, joins_default_stream))
      return refusal;
  } else if (stream->capture) {
    return record(stream, std::move(work));
  } else if (stream->is_non_blocking) {
    stream->queue->pending.push_back(std::move(work));
    return cudaSuccess;
  }
  work();
  return cudaSuccess;
}

cudaError_t submit_and_finish(cudaStream_t stream, std::function<cudaError_t()> work) {
  const HostCall call;
  const auto status = std::make_shared<cudaError_t>(cudaSuccess);
  if (const cudaError_t refusal = submit(stream, [=] { *status = work(); })) return refusal;
  if (!is_default(stream) && !stream->capture) finish(stream);
  return *status;
}

int device_of(cudaStream_t stream) {
  return streams().count(stream) ? stream->device : current_device();
}

void finish_device() {
  for (const cudaStream_t stream : streams())
    if (stream->device == current_device()) finish(stream);
}

cudaError_t refuse_if_capturing() {
  return refuse_captures(cudaErrorStreamCaptureUnsupported, [](const CUstream_st& stream) {
    const Capture& capture = *stream.capture;
    if (capture_mode == cudaStreamCaptureModeRelaxed) return false;
    if (capture.thread == std::this_thread::get_id())
      return capture.mode != cudaStreamCaptureModeRelaxed;
    return capture.mode == cudaStreamCaptureModeGlobal && capture.mode == capture_mode;
  });
}

}  // namespace oracle

using namespace oracle;

extern "C" {

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  const HostCall call;
  if (!stream) return report(cudaErrorInvalidValue);
  streams().insert(*stream = new CUstream_st{current_device(), flags == cudaStreamNonBlocking});
  return report(cudaSuccess);
}
cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) {
  return cudaStreamCreateWithFlags(stream, flags);
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const HostCall call;
  if (!streams().erase(stream)) return report(cudaErrorInvalidResourceHandle);
  finish(stream);
  delete stream;
  return report(cudaSuccess);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const HostCall call;
  count_call("waits");
  const auto is_involved = [=](const CUstream_st& other) {
    return &other == stream || (is_default(stream) && joins_default_stream(other));
  };
  if (require_stream(stream) || refuse_captures(cudaErrorStreamCaptureUnsupported, is_involved) ||
      refuse_if_capturing())
    return cudaPeekAtLastError();
  finish(stream);
  return report(cudaSuccess);
}
cudaError_t cudaStreamQuery(cudaStream_t stream) { return cudaStreamSynchronize(stream); }

cudaError_t cudaDeviceSynchronize() {
  const HostCall call;
  count_call("waits");
  const auto is_here = [](const CUstream_st& stream) { return stream.device == current_device(); };
  if (const cudaError_t refusal = refuse_captures(cudaErrorStreamCaptureUnsupported, is_here))
    return refusal;
  finish_device();
  return report(cudaSuccess);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return submit_and_finish(stream, [=] { return function(data), cudaSuccess; });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  if (event) *event = new CUevent_st{!(flags & cudaEventDisableTiming)};
  return report(event ? cudaSuccess : cudaErrorInvalidValue);
}
cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const cudaError_t status = report(event ? cudaSuccess : cudaErrorInvalidResourceHandle);
  delete event;
  return status;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const HostCall call;
  if (!event) return report(cudaErrorInvalidResourceHandle);
  const auto reached = std::make_shared<CUevent_st::Moment>();
  *event = {event->keeps_time, reached};
  const auto note_time = [=] { *reached = std::chrono::steady_clock::now(); };
  if (const cudaError_t refusal = submit(stream, note_time); refusal || is_default(stream))
    return refusal;
  event->stream = stream;
  event->capture = stream->capture;
  event->queue = stream->capture ? nullptr : stream->queue;
  event->count = stream->capture ? stream->capture->graph.nodes.size() : stream->queue->submitted();
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  const HostCall call;
  if (!event) return report(cudaErrorInvalidResourceHandle);
  if (const cudaError_t refusal = require_stream(stream)) return refusal;
  if (event->capture || (!is_default(stream) && stream->capture))
    return wait_in_capture(stream, *event);
  return submit(stream, [awaited = *event] {
    if (awaited.queue) awaited.queue->run_until(awaited.count);
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const HostCall call;
  count_call("waits");
  if (!event) return report(cudaErrorInvalidResourceHandle);
  if (event->capture) return event->capture->is_invalid = true, report(cudaErrorCapturedEvent);
  if (const cudaError_t refusal = refuse_if_capturing()) return refusal;
  if (event->queue) event->queue->run_until(event->count);
  return report(cudaSuccess);
}
cudaError_t cudaEventQuery(cudaEvent_t event) { return cudaEventSynchronize(event); }

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  for (const cudaEvent_t event : {start, end}) {
    if (!event || !event->keeps_time || !event->reached)
      return report(cudaErrorInvalidResourceHandle);
    if (!*event->reached) return cudaErrorNotReady;
  }
  if (!milliseconds) return report(cudaErrorInvalidValue);
  const std::chrono::duration<float, std::milli> elapsed = **end->reached - **start->reached;
  *milliseconds = elapsed.count();
  return report(cudaSuccess);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  const HostCall call;
  if (is_default(stream)) return report(cudaErrorStreamCaptureUnsupported);
  if (const cudaError_t refusal = require_stream(stream)) return refusal;
  if (stream->capture) return report(cudaErrorIllegalState);
  stream->capture.reset(new Capture{stream, mode});
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  const HostCall call;
  *status = cudaStreamCaptureStatusNone;
  if (const cudaError_t refusal = require_stream(stream)) return refusal;
  if (is_default(stream)) {
    for (const cudaStream_t other : streams())
      if (other->capture && joins_default_stream(*other))
        return report(cudaErrorStreamCaptureImplicit);
  } else if (stream->capture) {
    *status = stream->capture->is_invalid ? cudaStreamCaptureStatusInvalidated
                                          : cudaStreamCaptureStatusActive;
  }
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const HostCall call;
  *graph = nullptr;
  if (!streams().count(stream) || !stream->capture) return report(cudaErrorIllegalState);
  const std::shared_ptr<Capture> capture = stream->capture;
  if (stream != capture->origin) return report(cudaErrorStreamCaptureUnmatched);
  for (const cudaStream_t other : streams())
    if (other->capture == capture) other->capture = nullptr;
  if (capture->is_invalid) return report(cudaErrorStreamCaptureInvalidated);
  if (!capture->unjoined.empty()) return report(cudaErrorStreamCaptureUnjoined);
  *graph = new CUgraph_st(std::move(capture->graph));
  return report(cudaSuccess);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long) {
  if (graph) *executable = new CUgraphExec_st{*graph};
  return report(graph ? cudaSuccess : cudaErrorInvalidValue);
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  const HostCall call;
  if (!executable) return report(cudaErrorInvalidValue);
  return submit(stream, [nodes = executable->nodes] {
    for (const Work& node : nodes) node();
  });
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete graph, report(cudaSuccess); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return delete executable, report(cudaSuccess);
}

}  // extern "C"
