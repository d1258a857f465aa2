/* Controls of the CUDA emulator, for tests. docs/architecture.md says what it can and cannot see.
 * COLLATE_EMULATOR_DEVICES in the environment sets the number of devices; 0 means no driver.
 * COLLATE_EMULATOR_BYTES sets the memory of each. With COLLATE_EMULATOR_IDLE, all queued work is
 * dropped: batches are then wrong, but the CPU time is the host's own. */
#pragma once

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    int64_t calls;     /* that can be made to fail */
    int64_t all_calls; /* with those that free and restore */
    int64_t allocations, live_objects;
    int64_t uploads, uploaded_bytes;
    int64_t stored_bytes, stored_bytes_wide; /* by kernels; wide is 16 at a time */
    int64_t loaded_bytes, loaded_sectors; /* by kernels; the 32-byte sectors of each warp's load */
    unsigned devices_with_context;        /* a bit for each */
} emulator_counts;

emulator_counts emulator_count(void);
/* Counting sectors is slow, so it starts off. */
void emulator_count_sectors(bool on);
/* Makes that one call fail, counting from 1 at the next. Freeing and restoring never fail. */
void emulator_fail_call(int64_t nth);
/* Operations that are queued on the stream and have not run. */
int64_t emulator_pending(cudaStream_t stream);
/* The calling thread's device, or -1 if it has none. */
int emulator_thread_device(void);

#ifdef __cplusplus
}
#endif
