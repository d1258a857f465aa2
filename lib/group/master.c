#include "group/master.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/checksum.h"
#include "base/text.h"
#include "group/slurm.h"

/* Below the kernel's ephemeral ports, and below torchrun's 29400 and 29500 with the neighbours that
 * people pick for a second job. */
enum { FIRST_PORT = 20000, PORTS = 9000 };

static uint64_t mix(uint64_t hash, const char *variable) {
    const char *text = getenv(variable);
    return checksum_join(hash, text ? checksum(text, strlen(text)) : 0);
}

/* Only what all ranks share: the nodes of one torchrun job can be in different Slurm steps. */
static uint64_t identify_job(const placement *place) {
    uint64_t hash = mix(mix(mix(0, "MASTER_PORT"), "TORCHELASTIC_RUN_ID"), "COLLATE_JOB");
    if (!launcher_is_torchrun())
        hash = mix(hash, "SLURM_JOB_ID");
    if (place->starter == LAUNCHER_SLURM)
        hash = mix(hash, "SLURM_STEP_ID");
    if (place->starter == LAUNCHER_OPEN_MPI)
        hash = mix(hash, "PMIX_NAMESPACE");
    return hash;
}

/* torchrun counts a restart only on the node whose worker failed. */
static uint64_t identify_attempt(uint64_t job, const placement *place) {
    if (!launcher_is_torchrun())
        return mix(job, "SLURM_RESTART_COUNT");
    return place->node_count > 1 ? job : mix(job, "TORCHELASTIC_RESTART_COUNT");
}

uint64_t master_own_attempt(void) {
    static _Atomic uint64_t attempt;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t none = 0, fresh = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    atomic_compare_exchange_strong(&attempt, &none, fresh);
    return attempt;
}

void master_take_attempt(master *self, uint64_t attempt) {
    uint64_t job = checksum_join(checksum(self->job, sizeof self->job), attempt);
    if (launcher_is_torchrun())
        snprintf(self->job, sizeof self->job, "%016" PRIx64, job);
}

static int64_t exported_port(void) {
    const char *text = getenv("MASTER_PORT");
    int64_t port;
    return text && text_to_integer(text, &port) ? port : 0;
}

static collate_status find_address(const settings *settings, const placement *place, master *master,
                                   collate_error *error) {
    const char *given = settings->master_addr ? settings->master_addr : getenv("MASTER_ADDR");
    const char *nodes = getenv("SLURM_STEP_NODELIST");
    if ((!given || !*given) && place->node_count == 1)
        given = "127.0.0.1";
    if (given && *given) {
        if (snprintf(master->address, sizeof master->address, "%s", given) >=
            (int)sizeof master->address)
            return FAIL(error, COLLATE_ERROR_ARGUMENT, "the master's address is too long: %s",
                        given);
    } else if (nodes && place->starter == LAUNCHER_SLURM &&
               !slurm_first_host(nodes, master->address, sizeof master->address)) {
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "the variable SLURM_STEP_NODELIST is \"%s\", not a list of nodes", nodes);
    }
    return COLLATE_OK;
}

collate_status master_find(const settings *settings, const placement *place, master *self,
                           collate_error *error) {
    uint64_t job = identify_job(place);
    *self = (master){.port = FIRST_PORT + (int)(job % PORTS)};
    self->port += self->port == exported_port();
    if (settings->master_port != UNSET)
        self->port = (int)settings->master_port;
    snprintf(self->job, sizeof self->job, "%016" PRIx64, identify_attempt(job, place));
    return find_address(settings, place, self, error);
}

collate_status master_check(const master *master, collate_error *error) {
    if (!master->address[0])
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "the ranks do not know where to meet. Set MASTER_ADDR, or the option "
                    "master_addr, to rank 0's host.");
    if (launcher_is_torchrun() && master->port == exported_port())
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "option master_port (%d) is MASTER_PORT, which torchrun's store holds. Choose "
                    "another, or leave it out.",
                    master->port);
    return COLLATE_OK;
}
