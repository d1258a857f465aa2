/* Starting a group: the device, the choice of engine, the rendezvous, and then the engine. */
#include <string.h>
#include <unistd.h>

#include "backend/backend.h"
#include "base/log.h"
#include "group/group.h"
#include "group/mpi_start.h"

typedef struct {
    collate_group *group;
    rendezvous call;
    const nccl_table *nccl; /* NULL on the CPU */
    const mpi_table *mpi;   /* NULL if MPI cannot serve this job, for this reason: */
    collate_error no_mpi;
} start;

/* With one visible GPU, only the rendezvous can tell whether each rank has its own. */
static collate_status take_device(start *self, const char *name, collate_error *error) {
    collate_member *member = &self->group->member;
    backend chosen;
    collate_status status = backend_choose(name, member->rank, member->local_rank, &chosen, error);
    if (chosen.gpu_count > 1 && member->local_size > chosen.gpu_count && !strchr(name, ':'))
        return FAIL(error, COLLATE_ERROR_DEVICE,
                    "%s has %d ranks, but only %d visible GPUs. Start no more ranks on a node than "
                    "it has GPUs.",
                    self->call.own.host, member->local_size, chosen.gpu_count);
    TRY(status);
    self->call.own.device = member->device = chosen.device;
    member->gpu_count = chosen.gpu_count;
    if (chosen.device == COLLATE_CPU)
        return COLLATE_OK;
    if (member->local_rank < 0 && chosen.gpu_count > 1)
        member->local_rank = member->rank % chosen.gpu_count;
    self->nccl = chosen.table->nccl;
    return self->nccl->take_gpu(chosen.device, &self->call.own.gpu, error);
}

static collate_status choose_nccl(start *self, bool is_required, collate_error *error) {
    if (!self->nccl)
        return FAIL(error, COLLATE_ERROR_DEVICE, "engine=nccl, but this rank has no GPU");
    collate_error cause;
    collate_status status = self->nccl->load(&cause);
    if (status == COLLATE_OK)
        self->group->kind = ENGINE_NCCL;
    else if (is_required)
        return FAIL(error, status, "%s", cause.message);
    else
        log_message(COLLATE_LOG_INFO, "going without NCCL, as one rank can: %s", cause.message);
    return COLLATE_OK;
}

static collate_status choose_engine(start *self, engine_kind wanted, collate_error *error) {
    collate_group *group = self->group;
    bool is_alone = group->member.world_size == 1;
    if (wanted == ENGINE_MPI || (wanted != ENGINE_NONE && !is_alone))
        self->mpi = mpi_find(&group->place, &self->no_mpi);
    if (wanted == ENGINE_NCCL || (wanted == ENGINE_AUTO && self->nccl))
        return choose_nccl(self, wanted == ENGINE_NCCL || !is_alone, error);
    if (self->mpi)
        group->kind = ENGINE_MPI;
    else if (wanted == ENGINE_MPI)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "engine=mpi, but %s", self->no_mpi.message);
    else if (wanted == ENGINE_NONE && !is_alone)
        error_set(&group->refusal, COLLATE_ERROR_STATE, "engine=none leaves no collectives");
    else if (!is_alone)
        error_set(
            &group->refusal, COLLATE_ERROR_STATE,
            "collectives among %d ranks need NCCL or MPI, but this rank is on the CPU, and %s",
            group->member.world_size, self->no_mpi.message);
    return COLLATE_OK;
}

/* Leaves MPI as the group's engine if it was started. */
static collate_status meet(start *self, const collate_store *store, collate_error *error) {
    collate_group *group = self->group;
    bool is_alone = group->member.world_size == 1;
    if (store && !is_alone)
        TRY(rendezvous_by_store(&self->call, store, error));
    if (group->kind == ENGINE_MPI || (self->mpi && !store)) {
        TRY(mpi_start(self->mpi, &self->call, group->timeout, &group->engine, error));
        return rendezvous_by_engine(&self->call, group, error);
    }
    if (group->kind == ENGINE_NCCL && !store && !is_alone)
        return rendezvous_by_tcp(&self->call, error);
    return COLLATE_OK;
}

/* It gets a timeout of its own: the rendezvous may have used up the first. */
static collate_status start_nccl(start *self, collate_error *error) {
    collate_group *group = self->group;
    const collate_member *member = &group->member;
    if (group->engine)
        group->engine->close(group->engine);
    group->engine = NULL;
    deadline deadline = deadline_in(group->timeout);
    collate_error cause;
    collate_status status =
        self->nccl->open(member->device, member->rank, member->world_size, self->call.verdict.id,
                         &deadline, &group->engine, &cause);
    return group_settle(group, "NCCL's start-up", status, &cause, error);
}

collate_status group_start(collate_group *group, const settings *settings,
                           const collate_store *store, rank_entry *own, collate_error *error) {
    start self = {
        .group = group,
        .call = {.master = &group->master,
                 .own = {.rank = group->member.rank, .world_size = group->member.world_size}}};
    if (gethostname(self.call.own.host, sizeof self.call.own.host - 1) != 0)
        return FAIL_ERRNO(error, "cannot get this host's name");
    TRY(take_device(&self, settings->device ? settings->device : "auto", error));
    TRY(choose_engine(&self, (engine_kind)settings->engine, error));
    self.call.own.engine = (int32_t)group->kind;
    group->member.engine = engine_name(group->kind);
    *own = self.call.own;

    if (group->kind == ENGINE_NCCL && group->member.rank == 0)
        TRY(self.nccl->make_id(self.call.verdict.id, error));
    self.call.deadline = deadline_in(group->timeout);
    if (group->member.rank == 0)
        self.call.verdict.attempt = master_own_attempt();
    TRY(meet(&self, store, error));
    bool has_met = store || group->kind != ENGINE_NONE;
    if (has_met && group->member.world_size > 1)
        master_take_attempt(&group->master, self.call.verdict.attempt);
    return group->kind == ENGINE_NCCL ? start_nccl(&self, error) : COLLATE_OK;
}
