/* The MPI plug-in: collectives on host memory. All are non-blocking, so that they can time out. */
#include <mpi.h>
#include <stdlib.h>

#include "backend/engine.h"
#include "base/convert.h"
#include "group/mpi/lifetime.h"

typedef struct {
    engine head;
    int rank, world_size;
    MPI_Comm comm; /* our own, so that nothing meets the program's messages */
    MPI_Request request;
    bool has_comm, in_flight;
    float *wide; /* MPI has no 16-bit floats, so they are reduced here */
} mpi_engine;

static collate_status check(int result, collate_error *error) {
    if (result == MPI_SUCCESS)
        return COLLATE_OK;
    char words[MPI_MAX_ERROR_STRING];
    int length;
    return FAIL(error, COLLATE_ERROR_GROUP, "MPI: %s",
                MPI_Error_string(result, words, &length) == MPI_SUCCESS ? words : "unknown error");
}

static collate_status test(mpi_engine *self, collate_error *error) {
    int done;
    TRY(check(MPI_Test(&self->request, &done, MPI_STATUS_IGNORE), error));
    self->in_flight = !done;
    return done ? COLLATE_OK : COLLATE_TIMEOUT;
}

static MPI_Datatype type_of(collate_dtype dtype) {
    switch (dtype) {
    case COLLATE_INT8: return MPI_INT8_T;
    case COLLATE_INT32: return MPI_INT32_T;
    case COLLATE_INT64: return MPI_INT64_T;
    case COLLATE_UINT32: return MPI_UINT32_T;
    case COLLATE_UINT64: return MPI_UINT64_T;
    case COLLATE_FLOAT32: return MPI_FLOAT;
    case COLLATE_FLOAT64: return MPI_DOUBLE;
    default: return MPI_UINT8_T;
    }
}

static int begin(mpi_engine *self, const collective *work) {
    int count = (int)work->count; /* it fits the stage */
    MPI_Datatype type = type_of(work->dtype);
    MPI_Op op = work->reduction == COLLATE_MIN   ? MPI_MIN
                : work->reduction == COLLATE_MAX ? MPI_MAX
                                                 : MPI_SUM;
    if (work->kind == BROADCAST)
        return MPI_Ibcast(work->data, count, type, work->root, self->comm, &self->request);
    if (work->kind == ALL_GATHER)
        return MPI_Iallgather(MPI_IN_PLACE, count, type, work->data, count, type, self->comm,
                              &self->request);
    return MPI_Iallreduce(MPI_IN_PLACE, work->data, count, type, op, self->comm, &self->request);
}

static void divide(const collective *work, int by) {
    for (int64_t i = 0; i < work->count; i++)
        if (work->dtype == COLLATE_FLOAT64)
            ((double *)work->data)[i] /= by;
        else
            ((float *)work->data)[i] /= (float)by;
}

static collate_status complete(mpi_engine *self, const collective *work, const deadline *deadline,
                               collate_error *error) {
    TRY(lifetime_poll(error));
    self->in_flight = true;
    TRY(check(begin(self, work), error));
    collate_status status;
    do
        status = test(self, error);
    while (status == COLLATE_TIMEOUT && deadline_pause(deadline, ENGINE_PAUSE));
    if (status == COLLATE_OK && work->reduction == COLLATE_MEAN)
        divide(work, self->world_size);
    return status;
}

static collate_status run(engine *engine, const collective *work, const deadline *deadline,
                          collate_error *error) {
    mpi_engine *self = (mpi_engine *)engine;
    if (work->dtype != COLLATE_FLOAT16 && work->dtype != COLLATE_BFLOAT16)
        return complete(self, work, deadline, error);
    collective wide = *work;
    wide.data = self->wide;
    wide.dtype = COLLATE_FLOAT32;
    convert_elements(wide.data, wide.dtype, work->data, work->dtype, work->count, false);
    TRY(complete(self, &wide, deadline, error));
    convert_elements(work->data, work->dtype, wide.data, wide.dtype, work->count, false);
    return COLLATE_OK;
}

static collate_status finish(engine *engine, const deadline *deadline, collate_error *error) {
    (void)deadline;
    mpi_engine *self = (mpi_engine *)engine;
    self->has_comm = false;
    return check(MPI_Comm_free(&self->comm), error);
}

static void close_engine(engine *engine) {
    mpi_engine *self = (mpi_engine *)engine;
    if (self->in_flight) { /* it cannot be cancelled, so MPI keeps the memory */
        lifetime_give_up();
        return;
    }
    if (self->has_comm && lifetime_is_running())
        finish(engine, NULL, NULL);
    free(self->wide);
    free(self->head.stage);
    free(self);
}

static collate_status open_engine(int rank, int world_size, double timeout, engine **out,
                                  collate_error *error) {
    mpi_engine *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
    *self = (mpi_engine){.head = {.stage = calloc(1, ENGINE_STAGE_BYTES),
                                  .run = run,
                                  .finish = finish,
                                  .close = close_engine},
                         .rank = rank,
                         .world_size = world_size,
                         .wide = calloc(ENGINE_STAGE_BYTES / 2, sizeof *self->wide)};
    *out = &self->head;
    return self->head.stage && self->wide ? lifetime_begin(timeout, error) : FAIL_MEMORY(error);
}

static collate_status duplicate_world(mpi_engine *self, collate_error *error) {
    int rank, size;
    TRY(check(MPI_Comm_rank(MPI_COMM_WORLD, &rank), error));
    TRY(check(MPI_Comm_size(MPI_COMM_WORLD, &size), error));
    if (rank != self->rank || size != self->world_size)
        return FAIL(error, COLLATE_ERROR_GROUP,
                    "this is rank %d of %d to the launcher, but rank %d of %d to MPI. Use the "
                    "launcher of the MPI that libcollate was built with.",
                    self->rank, self->world_size, rank, size);
    self->has_comm = self->in_flight = true;
    return check(MPI_Comm_idup(MPI_COMM_WORLD, &self->comm, &self->request), error);
}

static collate_status poll_start(engine *engine, collate_error *error) {
    mpi_engine *self = (mpi_engine *)engine;
    TRY(lifetime_poll(error));
    if (!self->has_comm)
        TRY(duplicate_world(self, error));
    TRY(test(self, error));
    return check(MPI_Comm_set_errhandler(self->comm, MPI_ERRORS_RETURN), error);
}

COLLATE_API const mpi_table *collate_mpi_entry(void);

const mpi_table *collate_mpi_entry(void) {
    static const mpi_table table = {.interface = ENGINE_INTERFACE,
#ifdef OPEN_MPI
                                    .is_open_mpi = true,
#endif
                                    .open = open_engine,
                                    .poll = poll_start};
    return &table;
}
