/* The communicator does not block, and nothing here synchronises with a stream: every wait is a
 * poll, which can time out and abort. */
#include "nccl_engine.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "context.h"
#include "library.h"
#include "nccl_api.h"

typedef struct {
    engine head;
    backend_context *context;
    int rank, world_size;
    cudaStream_t stream; /* for host memory */
    cudaEvent_t reached;
    char *device_stage;
    bool lost_a_rank;
} nccl_engine;

static nccl_api nccl;

static collate_status check_nccl(int result, collate_error *error) {
    if (result == NCCL_SUCCESS || result == NCCL_IN_PROGRESS)
        return COLLATE_OK;
    const char *detail = nccl.last_error(NULL);
    return FAIL(error, COLLATE_ERROR_GROUP, "NCCL: %s%s%s", nccl.error_string(result),
                detail && *detail ? ": " : "", detail ? detail : "");
}

static collate_status check_cuda(int device, cudaError_t result, collate_error *error) {
    if (result == cudaSuccess)
        return COLLATE_OK;
    collate_status status =
        result == cudaErrorMemoryAllocation ? COLLATE_ERROR_MEMORY : COLLATE_ERROR_DEVICE;
    return FAIL(error, status, "cuda:%d: %s", device, cudaGetErrorString(result));
}

#define TRY_CUDA(self, call) TRY(check_cuda((self)->context->device, call, error))

/* Runs `call`, which gives a status, inside the context's bracket, and returns. */
#define RETURN_IN_CONTEXT(self, call)                                                              \
    do {                                                                                           \
        visit visit;                                                                               \
        cudaError_t entered = context_enter((self)->context, &visit);                              \
        collate_status status = entered == cudaSuccess ? (call) : COLLATE_OK;                      \
        (self)->lost_a_rank |= status == COLLATE_TIMEOUT || status == COLLATE_ERROR_GROUP;         \
        TRY(context_leave((self)->context, &visit, entered, "use the device", error));             \
        return status;                                                                             \
    } while (0)

static collate_status load_once(collate_error *error) {
    const library_spec spec = {"NCCL",
                               CUDART_VERSION >= 13000   ? "nvidia-nccl-cu13"
                               : CUDART_VERSION >= 12000 ? "nvidia-nccl-cu12"
                                                         : "nvidia-nccl-cu11",
                               (const char *const[]){"libnccl.so.2", NULL},
                               (const char *const[]){NCCL_API_SYMBOLS, NULL}};
    int version = 0;
    TRY(library_load(&spec, &nccl, error));
    TRY(check_nccl(nccl.get_version(&version), error));
    if (version < NCCL_API_VERSION)
        return FAIL(error, COLLATE_ERROR_DEVICE, "this NCCL (%d) is too old: timeouts need 2.14",
                    version);
    return COLLATE_OK;
}

static collate_status load(collate_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static collate_status status = COLLATE_ERROR_STATE;
    pthread_mutex_lock(&lock);
    collate_status now = status = status == COLLATE_OK ? status : load_once(error);
    pthread_mutex_unlock(&lock);
    return now;
}

static collate_status take_gpu(int device, gpu_identity *identity, collate_error *error) {
    struct cudaDeviceProp properties;
    TRY(check_cuda(device, cudaSetDevice(device), error));
    TRY(check_cuda(device, cudaGetDeviceProperties(&properties, device), error));
    snprintf(identity->name, sizeof identity->name, "%.63s", properties.name);
    memcpy(identity->uuid, properties.uuid.bytes, sizeof identity->uuid);
    return COLLATE_OK;
}

static collate_status make_id(char id[NCCL_ID_BYTES], collate_error *error) {
    _Static_assert(sizeof(nccl_id) == NCCL_ID_BYTES, "the roll call carries the whole id");
    return check_nccl(nccl.get_unique_id((nccl_id *)id), error);
}

static collate_status read_state(const nccl_engine *self, int *state, collate_error *error) {
    TRY(check_nccl(nccl.get_async_error(self->head.nccl_comm, state), error));
    return check_nccl(*state, error);
}

/* Until NCCL has done its part of a call that gave `result`, such as queueing a kernel. */
static collate_status await_call(const nccl_engine *self, int result, const deadline *deadline,
                                 collate_error *error) {
    TRY(check_nccl(result, error));
    do {
        TRY(read_state(self, &result, error));
        if (result == NCCL_SUCCESS)
            return COLLATE_OK;
    } while (deadline_pause(deadline, ENGINE_PAUSE));
    return COLLATE_TIMEOUT;
}

/* The state is read last, since a kernel that NCCL gave up on ends like any other. */
static collate_status await_stream(const nccl_engine *self, cudaStream_t stream,
                                   const deadline *deadline, collate_error *error) {
    enum cudaStreamCaptureStatus capture;
    TRY_CUDA(self, cudaStreamIsCapturing(stream, &capture));
    if (capture != cudaStreamCaptureStatusNone) /* nothing runs until the graph does */
        return COLLATE_OK;
    TRY(await_call(self, NCCL_SUCCESS, deadline, error)); /* the caller's own calls to NCCL */
    TRY_CUDA(self, cudaEventRecord(self->reached, stream));
    do {
        int state;
        cudaError_t result = cudaEventQuery(self->reached);
        TRY(read_state(self, &state, error));
        if (result != cudaErrorNotReady)
            return check_cuda(self->context->device, result, error);
    } while (deadline_pause(deadline, ENGINE_PAUSE));
    return COLLATE_TIMEOUT;
}

static int queue(const nccl_engine *self, const collective *work, char *data, cudaStream_t stream) {
    static const int types[NUMERIC_DTYPES] = {
        [COLLATE_INT8] = NCCL_INT8,       [COLLATE_UINT8] = NCCL_UINT8,
        [COLLATE_INT32] = NCCL_INT32,     [COLLATE_UINT32] = NCCL_UINT32,
        [COLLATE_INT64] = NCCL_INT64,     [COLLATE_UINT64] = NCCL_UINT64,
        [COLLATE_FLOAT16] = NCCL_FLOAT16, [COLLATE_BFLOAT16] = NCCL_BFLOAT16,
        [COLLATE_FLOAT32] = NCCL_FLOAT32, [COLLATE_FLOAT64] = NCCL_FLOAT64};
    static const int ops[] = {[COLLATE_SUM] = NCCL_SUM,
                              [COLLATE_MEAN] = NCCL_AVG,
                              [COLLATE_MIN] = NCCL_MIN,
                              [COLLATE_MAX] = NCCL_MAX};
    void *comm = self->head.nccl_comm;
    size_t count = (size_t)work->count;
    int type = types[work->dtype];
    if (work->kind == BROADCAST)
        return nccl.broadcast(data, data, count, type, work->root, comm, stream);
    if (work->kind == ALL_GATHER)
        return nccl.all_gather(data + self->rank * work->count * dtype_size(work->dtype), data,
                               count, type, comm, stream);
    return nccl.all_reduce(data, data, count, type, ops[work->reduction], comm, stream);
}

/* The stage is pinned: a copy into pageable memory would wait behind the collective. */
static collate_status run_on_stage(nccl_engine *self, const collective *work,
                                   const deadline *deadline, collate_error *error) {
    size_t bytes = (size_t)(work->count * dtype_size(work->dtype));
    bool gathers = work->kind == ALL_GATHER;
    size_t own = gathers ? (size_t)self->rank * bytes : 0;
    size_t all = gathers ? (size_t)self->world_size * bytes : bytes;
    TRY_CUDA(self, cudaMemcpyAsync(self->device_stage + own, self->head.stage + own, bytes,
                                   cudaMemcpyHostToDevice, self->stream));
    TRY(await_call(self, queue(self, work, self->device_stage, self->stream), deadline, error));
    TRY_CUDA(self, cudaMemcpyAsync(self->head.stage, self->device_stage, all,
                                   cudaMemcpyDeviceToHost, self->stream));
    return await_stream(self, self->stream, deadline, error);
}

static collate_status run(engine *engine, const collective *work, const deadline *deadline,
                          collate_error *error) {
    nccl_engine *self = (nccl_engine *)engine;
    if (work->data == engine->stage)
        RETURN_IN_CONTEXT(self, run_on_stage(self, work, deadline, error));
    RETURN_IN_CONTEXT(
        self, await_call(self, queue(self, work, work->data, work->stream), deadline, error));
}

static collate_status wait_for(engine *engine, collate_stream stream, const deadline *deadline,
                               collate_error *error) {
    nccl_engine *self = (nccl_engine *)engine;
    RETURN_IN_CONTEXT(self, await_stream(self, stream, deadline, error));
}

static collate_status locate(const nccl_engine *self, const void *data, bool *on_gpu,
                             collate_error *error) {
    struct cudaPointerAttributes place;
    TRY_CUDA(self, cudaPointerGetAttributes(&place, data));
    *on_gpu = place.type == cudaMemoryTypeDevice || place.type == cudaMemoryTypeManaged;
    if (place.type == cudaMemoryTypeDevice && place.device != self->context->device)
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "the data is on cuda:%d, but this rank's GPU is cuda:%d", place.device,
                    self->context->device);
    return COLLATE_OK;
}

static collate_status is_on_gpu(engine *engine, const void *data, bool *on_gpu,
                                collate_error *error) {
    nccl_engine *self = (nccl_engine *)engine;
    RETURN_IN_CONTEXT(self, locate(self, data, on_gpu, error));
}

static collate_status end_in_order(nccl_engine *self, const deadline *deadline,
                                   collate_error *error) {
    void *comm = self->head.nccl_comm;
    TRY(await_call(self, nccl.finalize(comm), deadline, error));
    self->head.nccl_comm = NULL;
    return check_nccl(nccl.destroy(comm), error);
}

static collate_status finish(engine *engine, const deadline *deadline, collate_error *error) {
    nccl_engine *self = (nccl_engine *)engine;
    RETURN_IN_CONTEXT(self, end_in_order(self, deadline, error));
}

/* Errors go unreported: the group has failed already, or is being dropped. */
static void release(nccl_engine *self) {
    visit visit;
    context_enter(self->context, &visit);
    if (self->head.nccl_comm)
        nccl.abort(self->head.nccl_comm);
    if (self->reached)
        cudaEventDestroy(self->reached);
    if (self->stream)
        cudaStreamDestroy(self->stream);
    /* Freeing waits for the whole device, where another communicator may be stuck as well. */
    if (!self->lost_a_rank) {
        cudaFree(self->device_stage);
        cudaFreeHost(self->head.stage);
    }
    context_leave(self->context, &visit, cudaSuccess, NULL, NULL);
    context_close(self->context);
}

static void close_engine(engine *engine) {
    nccl_engine *self = (nccl_engine *)engine;
    if (self->context)
        release(self);
    free(self);
}

static collate_status start(nccl_engine *self, const char *id, const deadline *deadline,
                            collate_error *error) {
    TRY_CUDA(self, cudaStreamCreateWithFlags(&self->stream, cudaStreamNonBlocking));
    TRY_CUDA(self, create_event(&self->reached));
    TRY_CUDA(self, cudaMalloc((void **)&self->device_stage, ENGINE_STAGE_BYTES));
    TRY_CUDA(self, cudaHostAlloc((void **)&self->head.stage, ENGINE_STAGE_BYTES, 0));
    nccl_config config = {sizeof config, NCCL_CONFIG_MAGIC, NCCL_API_VERSION, false, INT_MIN};
    int result = nccl.init_rank_config(&self->head.nccl_comm, self->world_size,
                                       *(const nccl_id *)id, self->rank, &config);
    return await_call(self, result, deadline, error);
}

static collate_status open_engine(int device, int rank, int world_size,
                                  const char id[NCCL_ID_BYTES], const deadline *deadline,
                                  engine **out, collate_error *error) {
    nccl_engine *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
    self->head = (engine){.run = run,
                          .finish = finish,
                          .close = close_engine,
                          .is_on_gpu = is_on_gpu,
                          .wait = wait_for};
    self->rank = rank;
    self->world_size = world_size;
    *out = &self->head;
    TRY(context_open(device, &self->context, error));
    RETURN_IN_CONTEXT(self, start(self, id, deadline, error));
}

const nccl_table nccl_functions = {take_gpu, load, make_id, open_engine};
