/* The functions that a back end fills in. A plug-in exports them through BACKEND_ENTRY.
 *
 * Any thread may call them. None but `adopt_thread` leaves a trace on its thread, such as a
 * current device. */
#pragma once

#include "backend/decode.h"
#include "backend/op.h"

#define BACKEND_ENTRY "collate_backend_entry"
#define BACKEND_INTERFACE 9 /* raise it with every change to this file or those it includes */

#define BACKEND_NO_DRIVER (-1) /* as a count of devices */

struct checksum_walk;
typedef struct backend_context backend_context;
/* Host memory that workers fill with stored bytes and row tables. The back end owns whatever it
 * needs to carry them to the device. */
typedef struct backend_stage backend_stage;
/* Goes with one output buffer. It orders each job that writes the buffer after the consumers of
 * the last, and each consumer after the job. Calls on one fence must not overlap, except `read`. */
typedef struct backend_fence backend_fence;

typedef struct {
    int64_t stage_bytes; /* in use, from the start of the stage */
    const op_call *ops;
    backend_fence *const *fences; /* one for each op's output */
    size_t op_count;
    decode_call decode; /* comes first, if it has runs. It writes only what the stage's jobs read */
} backend_job;

typedef struct {
    int interface;

    collate_status (*open)(int device, backend_context **context, collate_error *error);
    /* Comes after everything made from the context is destroyed. */
    void (*close)(backend_context *context);

    collate_status (*buffer_create)(backend_context *context, int64_t bytes, void **memory,
                                    backend_fence **fence, collate_error *error);
    /* Waits for the work that uses the buffer. */
    void (*buffer_destroy)(backend_context *context, void *memory, int64_t bytes,
                           backend_fence *fence);
    collate_status (*stage_create)(backend_context *context, int64_t bytes, backend_stage **stage,
                                   char **host, collate_error *error);
    void (*stage_destroy)(backend_context *context, backend_stage *stage);
    /* Where a job finds the stage's bytes. */
    const char *(*stage_address)(const backend_stage *stage);

    /* Does all that is slow or allocates. `spec` must stay as it is until the instance is gone. */
    collate_status (*instance_create)(backend_context *context, const op_spec *spec,
                                      op_instance **instance, collate_error *error);
    /* Waits for the work that uses it. */
    void (*instance_destroy)(backend_context *context, op_instance *instance);

    /* Runs the job, or queues it. The job itself is not needed afterwards. */
    collate_status (*submit)(backend_context *context, backend_stage *stage, const backend_job *job,
                             collate_error *error);

    /* ---- Only for a device ---- */

    /* 0 if the machine has no device. One that is there but cannot be used is an error. */
    collate_status (*count_devices)(int *count, collate_error *error);
    /* Makes the calling thread's later calls cheaper. It must be one of the library's own, which
     * serves no other context and ends before this one does. */
    void (*adopt_thread)(backend_context *context);
    /* Waits until the last job no longer needs the stage's host memory, and has decoded. */
    collate_status (*stage_wait)(backend_context *context, backend_stage *stage,
                                 collate_error *error);
    /* Copies the start of a stage that no job uses to device memory, and waits until it is there.
     */
    collate_status (*upload)(backend_context *context, backend_stage *stage, void *into,
                             int64_t bytes, collate_error *error);
    collate_status (*free_bytes)(backend_context *context, int64_t *bytes, collate_error *error);
    /* Makes the caller's stream wait for the buffer, and notes it as a consumer. With `has_waited`
     * it uses a later output of the same job already. The caller owns the stream; the fence owns
     * the events. */
    collate_status (*use)(backend_context *context, backend_fence *fence, collate_stream stream,
                          bool has_waited, collate_error *error);
    /* Marks the end of the consumers' work. On false it could not, as during a graph capture:
     * the buffer must not be written until a later call gives true. */
    bool (*release)(backend_context *context, backend_fence *fence);
    collate_status (*read)(backend_context *context, backend_fence *fence, void *into,
                           const void *memory, int64_t bytes, collate_error *error);
    collate_status (*upload_rate)(backend_context *context, double *rate, collate_error *error);
    /* A profiler's ranges, which nest within a thread. */
    void (*range_push)(const char *name);
    void (*range_pop)(void);
    const struct nccl_table *nccl; /* see engine.h */

    /* ---- Only for the host ---- */

    /* Workers write rows straight into an output, and call `flush` before another thread may look.
     * `at` and `count` are in elements. `write` takes steps of any `walk` as it goes. */
    void (*write)(backend_context *context, const op_call *op, int64_t at, const void *source,
                  collate_dtype from, int64_t count, struct checksum_walk *walk);
    void (*pad)(backend_context *context, const op_call *op, int64_t at, int64_t count);
    /* Only padding is in a job. A worker computes a row, with its padding, in a workspace of its
     * own on a 64-byte boundary. */
    int64_t (*workspace_bytes)(const op_instance *instance);
    void (*run_row)(const op_call *op, const char *stage, int64_t row, char *workspace);
    void (*flush)(backend_context *context);
} backend_table;

typedef const backend_table *(*backend_entry_fn)(void);
