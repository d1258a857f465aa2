// Streams as lazy queues: work runs only when a wait on the host depends on it. So a missing wait
// shows every time, where a real GPU would mostly get away with it.
#include <chrono>
#include <cstdlib>
#include <map>

#include <thread>
#include <tuple>
#include <utility>

#include "state.h"

using clock_time = std::chrono::steady_clock::time_point;

namespace {

struct queue {
    int device;
    std::deque<std::function<void()>> pending;
    uint64_t done = 0;
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
};

// A point in a queue. It keeps the queue alive after its stream is destroyed.
struct mark {
    std::shared_ptr<queue> in;
    uint64_t count = 0;
};

} // namespace

struct CUevent_st {
    int device;
    mark recorded;
    bool in_graph = false;
    std::shared_ptr<clock_time> time;
};

namespace emulator {
namespace {

// By handle, and for the default streams also by device and thread.
using stream_key = std::tuple<cudaStream_t, int, std::thread::id>;
auto &queues = *new std::map<stream_key, std::shared_ptr<queue>>;
uintptr_t next_handle = 0x100;

std::shared_ptr<queue> find_queue(cudaStream_t stream) {
    int device = current_device();
    bool per_thread = stream == cudaStreamPerThread;
    if (stream && stream != cudaStreamLegacy && !per_thread) {
        auto found = queues.find({stream, 0, {}});
        return found == queues.end() ? nullptr : found->second;
    }
    auto &found =
        queues[{nullptr, device, per_thread ? std::this_thread::get_id() : std::thread::id()}];
    if (!found)
        found = std::make_shared<queue>(queue{device, {}});
    return found;
}

mark end_of(const std::shared_ptr<queue> &stream) {
    return {stream, stream->done + stream->pending.size()};
}

bool is_unfinished;

// False if it came to work that waits for another process.
bool advance(const mark &target) {
    if (!target.in || target.in->done >= target.count)
        return true;
    open_memory open;
    while (target.in->done < target.count) {
        std::function<void()> work = std::move(target.in->pending.front());
        target.in->pending.pop_front();
        work();
        if (std::exchange(is_unfinished, false)) {
            target.in->pending.push_front(std::move(work));
            return false;
        }
        target.in->done++;
    }
    return true;
}

void run_to(const mark &target) {
    while (!advance(target))
        std::this_thread::sleep_for(std::chrono::microseconds(100));
}

} // namespace

void run_again() {
    is_unfinished = true;
}

#define FIND(name, stream)                                                                         \
    std::shared_ptr<queue> name = find_queue(stream);                                              \
    if (!name)                                                                                     \
    return cudaErrorInvalidResourceHandle

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work, bool on_current_device) {
    FIND(target, stream);
    if (on_current_device && target->device != current_device())
        return cudaErrorInvalidResourceHandle;
    static const bool is_idle = std::getenv("COLLATE_EMULATOR_IDLE") != nullptr;
    if (!is_idle &&
        target->capture == cudaStreamCaptureStatusNone) // graphs are never replayed here
        target->pending.push_back(std::move(work));
    return cudaSuccess;
}

void drain(cudaStream_t stream) {
    run_to(end_of(find_queue(stream)));
}

void drain_device(int device) {
    for (const auto &[key, each] : queues)
        if (each->device == device)
            run_to(end_of(each));
}

bool break_captures() {
    bool any = false;
    for (const auto &[key, each] : queues) {
        if (each->capture != cudaStreamCaptureStatusNone) {
            each->capture = cudaStreamCaptureStatusInvalidated;
            any = true;
        }
    }
    return any;
}

} // namespace emulator

using namespace emulator;

int64_t emulator_pending(cudaStream_t stream) {
    call locked(kind::cleanup);
    return static_cast<int64_t>(find_queue(stream)->pending.size());
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *leastPriority, int *greatestPriority) {
    ENTER(plain);
    *leastPriority = 0;
    *greatestPriority = -5;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned flags, int /*priority*/) {
    ENTER(plain);
    if (flags != cudaStreamNonBlocking) // the ties of other streams to the default one are not here
        return cudaErrorNotSupported;
    *pStream = reinterpret_cast<cudaStream_t>(next_handle++);
    queues[{*pStream, 0, {}}] = std::make_shared<queue>(queue{current_device(), {}});
    counts.live_objects++;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags) {
    return cudaStreamCreateWithPriority(pStream, flags, 0);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    ENTER(cleanup);
    FIND(target, stream);
    run_to(end_of(target));
    counts.live_objects -= static_cast<int64_t>(queues.erase({stream, 0, {}}));
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    ENTER(stalling);
    FIND(target, stream);
    run_to(end_of(target));
    return fault;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
    ENTER(plain);
    FIND(target, stream);
    target->capture = cudaStreamCaptureStatusActive;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
    ENTER(plain);
    FIND(target, stream);
    *pGraph = nullptr;
    bool whole = std::exchange(target->capture, cudaStreamCaptureStatusNone) ==
                 cudaStreamCaptureStatusActive;
    return whole ? cudaSuccess : cudaErrorStreamCaptureInvalidated;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus *pCaptureStatus) {
    ENTER(plain);
    FIND(target, stream);
    *pCaptureStatus = target->capture;
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    ENTER(plain);
    *event =
        new CUevent_st{current_device(),
                       {},
                       false,
                       flags & cudaEventDisableTiming ? nullptr : std::make_shared<clock_time>()};
    counts.allocations++;
    counts.live_objects++;
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    ENTER(cleanup);
    delete event;
    counts.live_objects--;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    ENTER(plain);
    FIND(target, stream);
    if (target->device != event->device)
        return cudaErrorInvalidResourceHandle;
    if (!stream || stream == cudaStreamLegacy) // it comes after the per-thread streams
        for (const auto &[key, each] : queues)
            if (std::get<1>(key) == target->device && std::get<2>(key) != std::thread::id())
                target->pending.emplace_back([awaited = end_of(each)] { run_to(awaited); });
    if (auto time = event->time)
        target->pending.emplace_back([time] { *time = std::chrono::steady_clock::now(); });
    event->in_graph = target->capture != cudaStreamCaptureStatusNone;
    event->recorded = end_of(target);
    return cudaSuccess;
}

// The wait is for the event's record as it is now, whatever is recorded later.
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
    ENTER(plain);
    FIND(target, stream);
    if (event->in_graph != (target->capture != cudaStreamCaptureStatusNone)) {
        break_captures();
        return cudaErrorStreamCaptureIsolation;
    }
    return enqueue(
        stream, [awaited = event->recorded] { is_unfinished = !advance(awaited); }, false);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    ENTER(stalling);
    if (event->in_graph)
        return cudaErrorCapturedEvent;
    run_to(event->recorded);
    return fault;
}

// Each query runs one operation, so that polling ends.
cudaError_t cudaEventQuery(cudaEvent_t event) {
    ENTER(stalling);
    const mark &target = event->recorded;
    if (!target.in || target.in->done >= target.count)
        return cudaSuccess;
    advance({target.in, target.in->done + 1});
    return cudaErrorNotReady;
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
    ENTER(plain);
    if (!start->time || !end->time)
        return cudaErrorInvalidResourceHandle;
    *ms = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
    return cudaSuccess;
}
