// The driver stand-in's streams, their capture, and events.
#include <algorithm>
#include <chrono>
#include <optional>
#include <set>
#include <thread>
#include <utility>

#include "driver.h"
#include "faults.h"

// Drivers before 12.8 have only the plain name.
#undef cuEventElapsedTime

using namespace stand_in;

struct CUstream_st {
  CUcontext context = nullptr;
  bool is_blocking = true;  // it takes turns with the default stream
  SharedWork last;

  struct Capture {
    CUgraph graph;
    CUstreamCaptureMode mode;
    std::thread::id thread;
    bool is_ruined = false;
  };
  std::optional<Capture> capture;
};

struct CUevent_st {
  using Time = std::optional<std::chrono::steady_clock::time_point>;

  bool is_timed = true;
  bool is_captured = false;
  SharedWork recording;
  std::shared_ptr<Time> time;  // of the latest recording, once that is done
};

namespace {

struct Streams {
  CUstream_st legacy;
  std::set<CUstream> made;
  std::vector<SharedWork> of_destroyed;
};

// Never destroyed, as a client may still free things at exit.
Streams& streams = *new Streams;
thread_local CUstreamCaptureMode threads_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUstream_st& named(CUstream stream) {
  if (stream == nullptr || stream == CU_STREAM_LEGACY) return streams.legacy;
  if (!streams.made.contains(stream)) give_up("there is no such stream");
  return *stream;
}

// The others that it takes turns with.
std::vector<CUstream> rivals_of(const CUstream_st& stream) {
  if (&stream != &streams.legacy) return std::vector<CUstream>(stream.is_blocking ? 1 : 0, &streams.legacy);
  std::vector<CUstream> rivals;
  std::ranges::copy_if(streams.made, std::back_inserter(rivals), &CUstream_st::is_blocking);
  return rivals;
}

SharedWork all_before(const CUstream_st& stream) {
  auto join = std::make_shared<Work>(Work{{stream.last}});
  for (CUstream rival : rivals_of(stream)) join->after.push_back(rival->last);
  return join;
}

CUresult ruin(CUstream_st& stream, CUresult error) {
  stream.capture->is_ruined = true;
  return error;
}

// For a use that cannot be captured.
CUresult direct_status(CUstream_st& stream) {
  return unless(context_status(), [&] {
    if (stream.capture) return ruin(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    for (CUstream rival : rivals_of(stream)) {
      if (rival->capture) return ruin(*rival, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    }
    return CUDA_SUCCESS;
  });
}

// Without recursion, as a stream may hold any amount.
CUresult complete(SharedWork work) {
  for (std::vector<SharedWork> path{std::move(work)}; !path.empty();) {
    Work* next = path.back().get();
    if (next != nullptr && !next->after.empty()) {
      path.push_back(std::move(next->after.back()));
      next->after.pop_back();
      continue;
    }
    if (next != nullptr && next->run) std::exchange(next->run, nullptr)();
    path.pop_back();
  }
  return status_after_work();
}

}  // namespace

namespace stand_in {

CUresult submit_work(CUstream stream, const std::function<SharedWork(SharedWork)>& make) {
  CUstream_st& own = named(stream);
  return unless(direct_status(own), [&] { own.last = make(all_before(own)); });
}

CUresult submit(CUstream stream, Operation operation) {
  if (const auto& capture = named(stream).capture) {
    return unless(capture->is_ruined ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : context_status(),
                  [&] { append_node(capture->graph, std::move(operation)); });
  }
  return submit_work(stream, [&](SharedWork before) {
    return std::make_shared<Work>(Work{{std::move(before)}, std::move(operation.run)});
  });
}

CUresult unsafe_call_status() {
  return unless(context_status(), [] {
    for (CUstream stream : streams.made) {
      const auto& capture = stream->capture;
      if (!capture || threads_mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
      const bool forbids = capture->thread == std::this_thread::get_id()
                               ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                               : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                                     threads_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
      if (forbids) return ruin(*stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
    return CUDA_SUCCESS;
  });
}

CUresult wait_for_stream(CUstream stream) {
  CUstream_st& own = named(stream);
  return unless(unless(direct_status(own), unsafe_call_status), [&] { return complete(all_before(own)); });
}

CUresult wait_for_device() {
  return unless(unsafe_call_status(), [] {
    auto all = std::make_shared<Work>(Work{std::exchange(streams.of_destroyed, {})});
    all->after.push_back(streams.legacy.last);
    for (CUstream stream : streams.made) all->after.push_back(stream->last);
    return complete(all);
  });
}

SharedWork record_event(CUevent event, std::vector<SharedWork> after) {
  event->is_captured = false;
  event->time = std::make_shared<CUevent_st::Time>();
  const auto stamp = [time = event->time] { *time = std::chrono::steady_clock::now(); };
  return event->recording = std::make_shared<Work>(Work{std::move(after), stamp});
}

}  // namespace stand_in

extern "C" {

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return unless(context_status(), [&] {
    *stream = new CUstream_st{current_context(), (flags & CU_STREAM_NON_BLOCKING) == 0};
    streams.made.insert(*stream);
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return unless(context_status(), [&] {
    streams.of_destroyed.push_back(named(stream).last);
    streams.made.erase(stream);
    delete stream;
  });
}

CUresult cuStreamSynchronize(CUstream stream) { return wait_for_stream(stream); }

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  if (flags != 0 || event->is_captured) give_up("only a plain wait for an event is imitated");
  return submit_work(stream, [&](SharedWork before) {
    return std::make_shared<Work>(Work{{event->recording, std::move(before)}});
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return unless(context_status(),
                [&] { *context = &named(stream) == &streams.legacy ? current_context() : stream->context; });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, threads_mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  if (&named(stream) == &streams.legacy) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
  CUgraph graph = nullptr;
  return unless(cuGraphCreate(&graph, 0),
                [&] { stream->capture = {graph, mode, std::this_thread::get_id()}; });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  *graph = nullptr;
  const auto capture = std::exchange(named(stream).capture, std::nullopt);
  if (!capture) return CUDA_ERROR_ILLEGAL_STATE;
  if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != std::this_thread::get_id())
    return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
  return unless(capture->is_ruined ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : context_status(),
                [&] { *graph = capture->graph; });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  const CUstream_st& own = named(stream);
  if (std::ranges::any_of(rivals_of(own), [](CUstream rival) { return rival->capture.has_value(); }))
    return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  *status = !own.capture             ? CU_STREAM_CAPTURE_STATUS_NONE
            : own.capture->is_ruined ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                     : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  return context_status();
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return unless(context_status(), [&] { *event = new CUevent_st{(flags & CU_EVENT_DISABLE_TIMING) == 0}; });
}

CUresult cuEventDestroy(CUevent event) {
  return unless(context_status(), [&] { delete event; });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  if (named(stream).capture) return unless(context_status(), [&] { event->is_captured = true; });
  return submit_work(stream, [&](SharedWork before) { return record_event(event, {std::move(before)}); });
}

CUresult cuEventSynchronize(CUevent event) {
  if (event->is_captured) return CUDA_ERROR_CAPTURED_EVENT;
  return unless(unsafe_call_status(), [&] { return complete(event->recording); });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return unless(context_status(), [&] {
    if (start->is_captured || end->is_captured) return CUDA_ERROR_CAPTURED_EVENT;
    if (!start->time || !end->time || !start->is_timed || !end->is_timed) return CUDA_ERROR_INVALID_HANDLE;
    if (!*start->time || !*end->time) return CUDA_ERROR_NOT_READY;
    *milliseconds = std::chrono::duration<float, std::milli>(**end->time - **start->time).count();
    return CUDA_SUCCESS;
  });
}

}  // extern "C"
