// What the emulator's files share. All of it is used with the one lock held.
#pragma once

#include <deque>
#include <memory>
#include <mutex>

#include "device.h"
#include "emulator.h"

namespace emulator {

extern emulator_counts counts;
// The first fault of a kernel, which every later call returns.
extern cudaError_t fault;

enum class kind {
    cleanup,  // never fails
    plain,    // can be made to fail
    stalling, // also breaks a graph capture, unless its thread is in relaxed mode
};

// Holds the lock for one API call. If `result` is an error, the call returns it.
struct call {
    explicit call(kind what);
    std::lock_guard<std::mutex> guard;
    cudaError_t result = cudaSuccess;
};

#define ENTER(what)                                                                                \
    emulator::call this_call(emulator::kind::what);                                                \
    if (this_call.result != cudaSuccess)                                                           \
    return this_call.result

// Like any real call that needs a context, it makes one on device 0 if the thread has none.
int current_device();

struct region {
    char *start;
    size_t bytes;
    int device; // -1 for pinned memory
};

// NULL unless all of the range is device or pinned memory.
const region *find_region(const void *address, size_t bytes);
bool guards_are_whole();

// Device memory is closed to host code except while one of these lives.
struct open_memory {
    open_memory();
    ~open_memory();
};

// Queues `work`, which runs only once something waits for it.
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work, bool on_current_device);
// Called by queued work that cannot end yet. It then stays at the front of its stream.
void run_again();
void drain(cudaStream_t stream);
void drain_device(int device);
// True if there was a capture to break.
bool break_captures();

void run_grid(dim3 grid, dim3 block, size_t shared_bytes, const std::function<void()> &thread);
// For counting sectors: each thread of a warp is about to run from its start, and then all have.
void note_lane(unsigned lane);
void note_warp_end();

} // namespace emulator
