#include "group/mpi_start.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/plugin.h"
#include "group/group.h"

#define PATIENCE_SECONDS 10.0 /* before asking who is missing */

static const mpi_table *load_plugin(collate_error *reason) {
    void *entry;
    collate_error why;
    collate_status status =
        plugin_load("libcollate-mpi.so", "COLLATE_MPI_PLUGIN", MPI_ENTRY, &entry, &why);
    const mpi_table *table = status == COLLATE_OK ? ((const mpi_table *(*)(void))entry)() : NULL;
    if (table && table->interface == ENGINE_INTERFACE)
        return table;
    if (status == COLLATE_ERROR_NOT_FOUND)
        error_set(reason, COLLATE_ERROR_STATE, "this libcollate was built without MPI (%s)",
                  why.message);
    else
        error_set(reason, COLLATE_ERROR_STATE, "the MPI plug-in cannot be loaded: %s",
                  table ? "it belongs to another version of libcollate" : why.message);
    return NULL;
}

/* MPI_Init under a launcher that it does not know aborts, or makes every process a job of one. */
const mpi_table *mpi_find(const placement *place, collate_error *reason) {
    bool in_slurm = place->starter == LAUNCHER_SLURM;
    bool for_open_mpi = place->starter == LAUNCHER_OPEN_MPI || (in_slurm && getenv("PMIX_RANK"));
    bool for_mpich = place->starter == LAUNCHER_MPICH || place->starter == LAUNCHER_PMI ||
                     (in_slurm && getenv("PMI_RANK"));
    if (!for_open_mpi && !for_mpich && place->starter != LAUNCHER_NONE) {
        error_set(reason, COLLATE_ERROR_STATE,
                  "no MPI launcher started it. Use mpirun or `srun --mpi=pmix`.");
        return NULL;
    }
    const mpi_table *mpi = load_plugin(reason);
    if (!mpi || place->starter == LAUNCHER_NONE || (mpi->is_open_mpi ? for_open_mpi : for_mpich))
        return mpi;
    error_set(reason, COLLATE_ERROR_STATE, "the MPI plug-in was built for %s",
              mpi->is_open_mpi ? "Open MPI. Use its mpirun, or `srun --mpi=pmix`."
                               : "MPICH. Use its mpiexec, or `srun --mpi=pmi2`.");
    return NULL;
}

typedef struct {
    const mpi_table *mpi;
    engine *engine;
    collate_status status;
    collate_error *error;
} startup;

static bool has_ended(void *context) {
    startup *self = context;
    if (self->status == COLLATE_TIMEOUT)
        self->status = self->mpi->poll(self->engine, self->error);
    return self->status != COLLATE_TIMEOUT;
}

static bool await_end(startup *self, const deadline *deadline) {
    while (!has_ended(self))
        if (!deadline_pause(deadline, ENGINE_PAUSE))
            return false;
    return true;
}

/* MPI cannot say whom it is waiting for. So the ranks that it keeps waiting also hold the TCP
 * rendezvous, whose only use here is to name the others. */
collate_status mpi_start(const mpi_table *mpi, const rendezvous *call, double timeout,
                         engine **engine, collate_error *error) {
    TRY(mpi->open(call->own.rank, call->own.world_size, timeout, engine, error));
    startup self = {mpi, *engine, COLLATE_TIMEOUT, error};
    deadline patience = deadline_in(fmin(deadline_left(&call->deadline) / 4, PATIENCE_SECONDS));
    if (await_end(&self, &patience))
        return self.status;

    rendezvous aside = *call;
    aside.is_cancelled = has_ended;
    aside.context = &self;
    collate_error absence = {0};
    collate_status found = rendezvous_by_tcp(&aside, &absence);
    if (await_end(&self, &call->deadline))
        return self.status;
    if (found == COLLATE_ERROR_GROUP)
        return FAIL(error, found, "%s", absence.message);
    return FAIL(error, COLLATE_ERROR_GROUP, "MPI's start-up timed out after %g s, %s%s", timeout,
                found == COLLATE_OK ? "although every rank came"
                                    : "and cannot name the missing ranks: ",
                absence.message);
}

static collate_status judge(const rendezvous *call, const collate_bytes *parts,
                            collate_error *error) {
    size_t count = (size_t)call->own.world_size;
    rank_entry *entries = calloc(count, sizeof *entries);
    if (!entries)
        return FAIL_MEMORY(error);
    for (size_t rank = 0; rank < count; rank++)
        if (parts[rank].size == sizeof *entries)
            memcpy(&entries[rank], parts[rank].data, sizeof *entries);
    collate_status status = rendezvous_judge(call, entries, error);
    free(entries);
    return status;
}

collate_status rendezvous_by_engine(rendezvous *call, collate_group *group, collate_error *error) {
    collate_bytes *parts;
    TRY(group_gather(group, &call->own, sizeof call->own, &parts, error));
    if (call->own.rank == 0)
        call->verdict.error.status = judge(call, parts, &call->verdict.error);
    free(parts);
    TRY(collate_group_broadcast(group, &call->verdict, sizeof call->verdict, 0, NULL, error));
    return rendezvous_accept(&call->verdict, error);
}
