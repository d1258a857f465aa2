// The threads of a block as fibers. Each warp runs all the way to its next barrier, and the warps
// take their turns in shuffled order, so code that lacks a barrier reads stale values.
#include <sanitizer/common_interface_defs.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "state.h"

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

// Saves the registers that a call must keep, stores the stack pointer, and resumes another stack.
// swapcontext would add two system calls.
extern "C" __attribute__((visibility("hidden"))) void switch_stack(void **from, void *to);
asm(R"(
    .pushsection .text
switch_stack:
    .irp register, rbp, rbx, r12, r13, r14, r15
    push %\register
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbx, rbp
    pop %\register
    .endr
    ret
    .popsection
)");

namespace emulator {
namespace {

constexpr size_t STACK_BYTES = 128 << 10;
constexpr unsigned WARP = 32;

enum class state { runnable, at_warp_sync, at_block_sync, finished };

struct stack {
    void *pointer;
    const void *bottom;
    size_t bytes;
};

struct fiber {
    stack own;
    state now;
    uint3 index;
    uint64_t offered;
};

fiber fibers[1024];
unsigned running;
stack scheduler;
const std::function<void()> *kernel;
char *shared;

// ASan has to be told of each switch, and tells us the bounds of the stack that we came from.
void arrive([[maybe_unused]] void *fake_stack, [[maybe_unused]] bool from_scheduler) {
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(fake_stack, from_scheduler ? &scheduler.bottom : nullptr,
                                    from_scheduler ? &scheduler.bytes : nullptr);
#endif
}

void transfer(stack &from, const stack &to) {
    void *fake_stack = nullptr;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_start_switch_fiber(&fake_stack, to.bottom, to.bytes);
#endif
    switch_stack(&from.pointer, to.pointer);
    arrive(fake_stack, &from != &scheduler);
}

void yield(state reason) {
    fibers[running].now = reason;
    transfer(fibers[running].own, scheduler);
}

// A fiber is never destroyed; it waits in this loop for the next block.
[[noreturn]] void fiber_main() {
    arrive(nullptr, true);
    for (;;) {
        (*kernel)();
        yield(state::finished);
    }
}

// Six registers, the address to start at, and one word so that the stack is aligned as by a call.
stack make_stack() {
    void **words = new void *[STACK_BYTES / sizeof(void *)];
    void **top = words + STACK_BYTES / sizeof(void *) - 8;
    std::fill_n(top, 8, nullptr);
    top[6] = reinterpret_cast<void *>(fiber_main);
    return {top, words, STACK_BYTES};
}

// True if the warp stopped at a block barrier.
bool run_warp(unsigned first, unsigned end) {
    bool at_barrier = false;
    for (bool again = true; again;) {
        again = false;
        for (running = first; running < end; running++) {
            fiber &lane = fibers[running];
            if (lane.now != state::runnable && lane.now != state::at_warp_sync)
                continue;
            threadIdx = lane.index;
            note_lane(running - first);
            transfer(scheduler, lane.own);
            again |= lane.now == state::at_warp_sync;
            at_barrier |= lane.now == state::at_block_sync;
        }
    }
    note_warp_end();
    return at_barrier;
}

void run_block(unsigned threads, std::vector<unsigned> &warps, std::minstd_rand &random) {
    for (unsigned i = 0; i < threads; i++)
        fibers[i].now = state::runnable;
    for (bool again = true; again;) {
        again = false;
        std::shuffle(warps.begin(), warps.end(), random);
        for (unsigned warp : warps)
            again |= run_warp(warp * WARP, std::min(threads, (warp + 1) * WARP));
        for (unsigned i = 0; i < threads; i++)
            if (fibers[i].now == state::at_block_sync)
                fibers[i].now = state::runnable;
    }
}

} // namespace

void run_grid(dim3 grid, dim3 block, size_t shared_bytes, const std::function<void()> &thread) {
    unsigned threads = block.x * block.y * block.z;
    for (unsigned i = 0; i < threads; i++) {
        if (!fibers[i].own.pointer)
            fibers[i].own = make_stack();
        fibers[i].index = {i % block.x, i / block.x % block.y, i / block.x / block.y};
    }
    std::vector<unsigned> warps((threads + WARP - 1) / WARP);
    std::iota(warps.begin(), warps.end(), 0);
    std::vector<char> memory(shared_bytes);
    std::minstd_rand random(threads);
    shared = memory.data();
    kernel = &thread;
    gridDim = grid;
    blockDim = block;
    for (blockIdx.z = 0; blockIdx.z < grid.z; blockIdx.z++) {
        for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++) {
            for (blockIdx.x = 0; blockIdx.x < grid.x && fault == cudaSuccess; blockIdx.x++) {
                std::fill(memory.begin(), memory.end(), '\xff'); // NaN
                run_block(threads, warps, random);
            }
        }
    }
    shared = nullptr;
    kernel = nullptr;
}

void *shared_memory() {
    return shared;
}

void sync_block() {
    yield(state::at_block_sync);
}

void sync_warp() {
    yield(state::at_warp_sync);
}

uint64_t exchange(uint64_t value, unsigned lane) {
    fibers[running].offered = value;
    sync_warp();
    uint64_t taken = fibers[running / WARP * WARP + lane].offered;
    sync_warp();
    return taken;
}

} // namespace emulator
