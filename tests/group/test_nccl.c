/* How one rank's NCCL engine behaves in its process, under the emulator. */
#include <stdlib.h>

#include "emulator.h"
#include "harness/harness.h"

static void need_untouched_cuda(void) {
    setenv("COLLATE_CUDA_PLUGIN", CUDA_PLUGIN, true);
}

TestSuite(nccl, .init = need_untouched_cuda);

Test(nccl, only_the_ranks_own_device_is_touched_and_it_stays_current) {
    collate_group *group;
    OK(collate_group_open(options_from("local_rank=2"), NULL, &group, &error));
    cr_assert(collate_group_nccl_comm(group) && collate_group_member(group)->gpu_count == 4);
    cr_assert_eq(emulator_thread_device(), 2);
    cr_assert_eq(emulator_count().devices_with_context, 1u << 2);

    void *elsewhere;
    cr_assert(cudaSetDevice(1) == cudaSuccess && cudaMalloc(&elsewhere, 4) == cudaSuccess);
    FAILS(collate_group_broadcast(group, elsewhere, 4, 0, NULL, &error), COLLATE_ERROR_ARGUMENT,
          "the data is on cuda:1");
    OK(collate_group_finish(group, &error));
    collate_group_close(group);
    cr_assert_eq(emulator_thread_device(), 1);
    cr_assert(cudaFree(elsewhere) == cudaSuccess && emulator_count().live_objects == 0);
}

Test(nccl, only_the_queued_all_reduce_leaves_work_on_the_stream) {
    collate_group *group;
    cudaStream_t stream;
    void *data;
    OK(collate_group_open(NULL, NULL, &group, &error));
    cr_assert_eq(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    cr_assert_eq(cudaMalloc(&data, 4), cudaSuccess);
    OK(collate_group_queue_all_reduce(group, data, 1, COLLATE_INT32, COLLATE_SUM, stream, &error));
    cr_assert_gt(emulator_pending(stream), 0);
    OK(collate_group_all_reduce(group, data, 1, COLLATE_INT32, COLLATE_SUM, stream, &error));
    cr_assert_eq(emulator_pending(stream), 0);
    FAILS(collate_group_broadcast(group, data, 4, 0, cudaStreamPerThread, &error),
          COLLATE_ERROR_ARGUMENT, "per-thread");
    collate_group_close(group);
}

Test(nccl, one_rank_goes_without_it_but_several_cannot) {
    collate_group *group;
    setenv("COLLATE_EMULATOR_NCCL", "21304", true);
    FAILS(collate_group_open(options_from("rank=0 world_size=2"), NULL, &group, &error),
          COLLATE_ERROR_DEVICE, "too old");
    OK(collate_group_open(NULL, NULL, &group, &error));
    cr_assert_str_eq(collate_group_member(group)->engine, "none");
    OK(collate_group_barrier(group, &error));
    collate_group_close(group);
}

static int64_t calls_before_shutdown;

static collate_status live(const collate_options *options) {
    collate_group *group;
    const collate_bytes *parts;
    const char *summary;
    collate_status status = collate_group_open(options, NULL, &group, &error);
    if (status == COLLATE_OK)
        status = collate_group_all_gather(group, "x", 1, &parts, &error);
    if (status == COLLATE_OK)
        status = collate_group_summary(group, &summary, &error);
    calls_before_shutdown = emulator_count().calls;
    if (status == COLLATE_OK)
        status = collate_group_finish(group, &error);
    collate_group_close(group);
    return status;
}

Test(nccl, any_call_or_allocation_may_fail) {
    const collate_options *options = options_from("engine=nccl");
    int64_t allocations = allocations_so_far();
    OK(live(options));
    allocations = allocations_so_far() - allocations;
    for (int64_t nth = 1; nth <= allocations; nth++) {
        fail_allocation(nth);
        FAILS(live(options), COLLATE_ERROR_MEMORY, "memory");
        cr_assert_eq(emulator_count().live_objects, 0);
    }
    fail_allocation(0);
    int64_t calls = emulator_count().calls;
    OK(live(options));
    int64_t reported = calls_before_shutdown - calls; /* a failure to let go of things is not */
    calls = emulator_count().calls - calls;
    for (int64_t nth = 1; nth <= calls; nth++) {
        int64_t before = emulator_count().live_objects;
        emulator_fail_call(nth);
        collate_status status = live(options);
        cr_assert(status < 0 || nth > reported, "call %ld", nth);
        /* The two stages are left behind when NCCL itself has failed. */
        cr_assert_leq(emulator_count().live_objects - before,
                      status == COLLATE_ERROR_GROUP ? 2 : 0);
    }
}
