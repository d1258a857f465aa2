/* The part of NCCL's interface that we call, as it has been since 2.14. The CUDA toolkit has no
 * nccl.h, and a build without one must still work with the NCCL that PyTorch brings.
 * tests/emulator/nccl.cpp checks all of this against the real header. */
#pragma once

#include <cuda_runtime_api.h>
#include <stddef.h>

#define NCCL_API_VERSION 21400 /* the first with communicators that do not block */
#define NCCL_CONFIG_MAGIC 0xcafebeef

enum { NCCL_SUCCESS = 0, NCCL_IN_PROGRESS = 7 };
enum { NCCL_SUM = 0, NCCL_MAX = 2, NCCL_MIN = 3, NCCL_AVG = 4 };
enum {
    NCCL_INT8,
    NCCL_UINT8,
    NCCL_INT32,
    NCCL_UINT32,
    NCCL_INT64,
    NCCL_UINT64,
    NCCL_FLOAT16,
    NCCL_FLOAT32,
    NCCL_FLOAT64,
    NCCL_BFLOAT16
};

typedef struct {
    char bytes[128];
} nccl_id;

/* NCCL gives the members of later versions their defaults, going by `size` and `version`. */
typedef struct {
    size_t size;
    unsigned magic, version;
    int blocking;
    int unset; /* padding in 2.14, and a setting since; INT_MIN leaves it alone */
} nccl_config;

typedef struct {
    int (*get_version)(int *version);
    int (*get_unique_id)(nccl_id *id);
    int (*init_rank_config)(void **comm, int ranks, nccl_id id, int rank, nccl_config *config);
    int (*get_async_error)(void *comm, int *state);
    int (*finalize)(void *comm);
    int (*destroy)(void *comm);
    int (*abort)(void *comm);
    int (*broadcast)(const void *from, void *into, size_t count, int type, int root, void *comm,
                     cudaStream_t stream);
    int (*all_reduce)(const void *from, void *into, size_t count, int type, int op, void *comm,
                      cudaStream_t stream);
    int (*all_gather)(const void *from, void *into, size_t count, int type, void *comm,
                      cudaStream_t stream);
    const char *(*error_string)(int result);
    const char *(*last_error)(void *comm);
} nccl_api;

#define NCCL_API_SYMBOLS                                                                           \
    "ncclGetVersion", "ncclGetUniqueId", "ncclCommInitRankConfig", "ncclCommGetAsyncError",        \
        "ncclCommFinalize", "ncclCommDestroy", "ncclCommAbort", "ncclBroadcast", "ncclAllReduce",  \
        "ncclAllGather", "ncclGetErrorString", "ncclGetLastError"
