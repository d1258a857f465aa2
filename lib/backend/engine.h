/* What runs collectives: NCCL in the CUDA plug-in, or MPI in a plug-in of its own.
 *
 * A function with a deadline returns COLLATE_TIMEOUT once it has passed, and leaves the words to
 * its caller. After that or any failure the engine can only be closed. */
#pragma once

#include "base/deadline.h"
#include "base/error.h"

#define ENGINE_INTERFACE                                                                           \
    2 /* raise it, and BACKEND_INTERFACE, when this file or the rendezvous does */
#define MPI_ENTRY "collate_mpi_entry"

#define ENGINE_PAUSE 0.001 /* the longest, in seconds, between two looks at a collective */

enum { ENGINE_STAGE_BYTES = 4 << 20, NCCL_ID_BYTES = 128 };

typedef enum { BROADCAST, ALL_REDUCE, ALL_GATHER } collective_kind;

/* In place. For ALL_GATHER, `data` has `count` elements for each rank. */
typedef struct {
    collective_kind kind;
    void *data; /* the engine's stage, or memory of its GPU */
    int64_t count;
    collate_dtype dtype;
    collate_reduction reduction;
    int root;
    collate_stream stream;
} collective;

typedef struct engine engine;

/* The head of each engine's own state. */
struct engine {
    /* Host memory goes through here, so that a collective which was given up can never write into
     * the caller's. It has ENGINE_STAGE_BYTES. */
    char *stage;
    void *nccl_comm;

    /* Completes a collective on the stage. One on a GPU's memory is only queued. */
    collate_status (*run)(engine *engine, const collective *work, const deadline *deadline,
                          collate_error *error);
    collate_status (*finish)(engine *engine, const deadline *deadline, collate_error *error);
    /* Waits for no other rank. */
    void (*close)(engine *engine);

    /* ---- Only for a GPU ---- */

    collate_status (*is_on_gpu)(engine *engine, const void *data, bool *on_gpu,
                                collate_error *error);
    collate_status (*wait)(engine *engine, collate_stream stream, const deadline *deadline,
                           collate_error *error);
};

typedef struct {
    char name[64];
    unsigned char uuid[16];
} gpu_identity;

/* In both tables, an `open` that fails may still leave an engine to close. */
typedef struct nccl_table {
    /* Makes `device` the calling thread's, for good. */
    collate_status (*take_gpu)(int device, gpu_identity *identity, collate_error *error);
    collate_status (*load)(collate_error *error);
    collate_status (*make_id)(char id[NCCL_ID_BYTES], collate_error *error);
    collate_status (*open)(int device, int rank, int world_size, const char id[NCCL_ID_BYTES],
                           const deadline *deadline, engine **engine, collate_error *error);
} nccl_table;

typedef struct {
    int interface;
    bool is_open_mpi;
    /* Waits for no rank. `timeout` bounds MPI_Finalize, when the process exits. */
    collate_status (*open)(int rank, int world_size, double timeout, engine **engine,
                           collate_error *error);
    /* COLLATE_TIMEOUT until every rank has opened. */
    collate_status (*poll)(engine *engine, collate_error *error);
} mpi_table;
