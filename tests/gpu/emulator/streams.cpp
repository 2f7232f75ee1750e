// Streams, events and graphs. Work runs as late as it may: when the host waits for it, or for
// something that does.

#include <array>
#include <chrono>
#include <deque>
#include <memory>
#include <utility>

#include "emulator.h"

using namespace emulator;

namespace {

using Clock = std::chrono::steady_clock;

// After the first `count` steps of a stream.
struct Point {
  cudaStream_t stream = nullptr;
  int64_t count = 0;
};

// Work, or else a wait.
struct Step {
  std::function<void()> work;
  Point awaited;
};

}  // namespace

struct CUstream_st {
  int device = 0;
  int64_t finished = 0;
  std::deque<Step> pending;

  Point end() { return {this, finished + std::ssize(pending)}; }
};

struct CUevent_st {
  int device;
  bool timed;
  Point point;
  std::shared_ptr<Clock::time_point> time;
  bool was_polled = false;
};

struct CUgraphNode_st {
  size_t index;
  std::function<void()> work;
};

struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
};

struct CUgraphExec_st {
  int device;
  std::deque<CUgraphNode_st> nodes;
};

namespace {

// A device's default stream has its index.
auto& streams = *new std::deque<CUstream_st>{{.device = 0}, {.device = 1}};

struct Capture {
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t last = nullptr;
  bool is_broken = false;
};

thread_local Capture capture;

// The handles 0, 1 and 2 stand for default streams.
CUstream_st& resolved(cudaStream_t stream) {
  return reinterpret_cast<uintptr_t>(stream) <= 2 ? streams[selected_device()] : *stream;
}

bool is_reached(const Point& point) {
  return point.stream == nullptr || point.stream->finished >= point.count;
}

void run_to(const Point& point) {
  const auto take = [&] {
    Step step = std::move(point.stream->pending.front());
    point.stream->pending.pop_front();
    ++point.stream->finished;
    return step;
  };
  const auto has_work = [&] { return !is_reached(point) && point.stream->pending.front().work; };
  while (!is_reached(point)) {
    if (!has_work()) {
      run_to(take().awaited);
      continue;
    }
    with_memory_of(point.stream->device, [&] {
      while (has_work()) take().work();
    });
  }
}

}  // namespace

bool emulator::breaks_capture() {
  return capture.is_broken = capture.stream != nullptr;
}

cudaError_t emulator::enqueue(cudaStream_t stream, std::function<void()> work) {
  const auto held = lock();
  CUstream_st& chosen = resolved(stream);
  if (chosen.device != selected_device()) return failure(cudaErrorInvalidResourceHandle);
  if (&chosen != capture.stream) {
    chosen.pending.push_back({std::move(work)});
    return cudaSuccess;
  }
  auto& nodes = capture.graph->nodes;
  nodes.push_back({nodes.size(), std::move(work)});
  capture.last = &nodes.back();
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const auto held = lock();
  streams.push_back({.device = selected_device()});
  *stream = &streams.back();
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto held = lock();
  if (breaks_capture()) return failure(cudaErrorStreamCaptureUnsupported);
  run_to(resolved(stream).end());
  return cudaSuccess;
}

// The newest stream goes first, since it is the likeliest to lack a wait for another.
cudaError_t cudaDeviceSynchronize() {
  const auto held = lock();
  if (breaks_capture()) return failure(cudaErrorStreamCaptureUnsupported);
  for (auto stream = streams.rbegin(); stream != streams.rend(); ++stream) {
    if (stream->device == selected_device()) run_to(stream->end());
  }
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const auto held = lock();
  resolved(stream).pending.push_back({.awaited = event->point});
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st{selected_device(), (flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto held = lock();
  CUstream_st& chosen = resolved(stream);
  if (chosen.device != event->device) return failure(cudaErrorInvalidResourceHandle);
  event->time = std::make_shared<Clock::time_point>();
  chosen.pending.push_back({[time = event->time] { *time = Clock::now(); }});
  event->point = chosen.end();
  event->was_polled = false;
  return cudaSuccess;
}

// Asking twice gets the work done, so that polling ends.
cudaError_t cudaEventQuery(cudaEvent_t event) {
  const auto held = lock();
  if (std::exchange(event->was_polled, true)) run_to(event->point);
  return is_reached(event->point) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const auto held = lock();
  if (breaks_capture()) return failure(cudaErrorStreamCaptureUnsupported);
  run_to(event->point);
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t earlier, cudaEvent_t later) {
  const auto held = lock();
  for (cudaEvent_t event : {earlier, later}) {
    if (!event->timed || event->time == nullptr) return failure(cudaErrorInvalidResourceHandle);
    if (!is_reached(event->point)) return failure(cudaErrorNotReady);
  }
  *milliseconds = std::chrono::duration<float, std::milli>(*later->time - *earlier->time).count();
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* entry, dim3 blocks, dim3 threads, void** args,
                             size_t shared_bytes, cudaStream_t stream) {
  const auto held = lock();
  std::optional<Launch> launch = launch_of({entry, blocks, threads, shared_bytes, args});
  return launch ? enqueue(stream, std::move(*launch)) : failure(cudaErrorInvalidConfiguration);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  if (capture.stream != nullptr) return failure(cudaErrorInvalidValue);
  capture = {stream, new CUgraph_st};
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* /*id*/, cudaGraph_t* /*graph*/,
                                     const cudaGraphNode_t** nodes,
                                     const cudaGraphEdgeData** /*edges*/, size_t* count) {
  *status = stream == capture.stream ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  *nodes = &capture.last;
  *count = capture.last != nullptr ? 1 : 0;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  if (stream != capture.stream) return failure(cudaErrorInvalidValue);
  const Capture ended = std::exchange(capture, {});
  *graph = ended.is_broken ? nullptr : ended.graph;
  if (!ended.is_broken) return cudaSuccess;
  delete ended.graph;
  return failure(cudaErrorStreamCaptureInvalidated);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{selected_device(), graph->nodes};
  return cudaSuccess;
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* parameters) {
  const auto held = lock();
  std::optional<Launch> launch = launch_of(*parameters);
  if (!launch || node->work.target<Launch>() == nullptr) return failure(cudaErrorInvalidValue);
  executable->nodes.at(node->index).work = std::move(*launch);
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  if (executable->device != selected_device()) return failure(cudaErrorInvalidResourceHandle);
  return enqueue(stream, [nodes = executable->nodes] {
    for (const CUgraphNode_st& node : nodes) node.work();
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}
