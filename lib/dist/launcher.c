#include "dist/launcher.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/size.h"
#include "base/text.h"

typedef struct {
    const char *sign; /* the variable that shows this launcher */
    const char *rank, *world_size, *local_rank, *local_size;
} launcher;

/* Innermost first: the workers of a torchrun inside srun all inherit one SLURM_PROCID. srun can
 * set PMI_RANK too, and a batch script has SLURM_PROCID without being a step, hence the signs. */
static const launcher launchers[] = {
    {"RANK", "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"MPI_LOCALRANKID", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID",
     "SLURM_NTASKS_PER_NODE"},
};

/* Leaves `value` alone if the variable is not set. */
static collate_status read_variable(const char *name, int *value, collate_error *error) {
    const char *text = getenv(name);
    int64_t number;
    if (!text)
        return COLLATE_OK;
    if (!text_to_integer(text, &number) || number < 0 || number > INT32_MAX)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "the variable %s is \"%s\", not a count", name,
                    text);
    *value = (int)number;
    return COLLATE_OK;
}

static collate_status read_launcher(const launcher *launcher, placement *place,
                                    collate_error *error) {
    const char *missing = !getenv(launcher->rank)         ? launcher->rank
                          : !getenv(launcher->world_size) ? launcher->world_size
                                                          : NULL;
    if (missing)
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "the variable %s is set, but %s is not. Set both, or the options rank and "
                    "world_size.",
                    launcher->sign, missing);
    TRY(read_variable(launcher->rank, &place->rank, error));
    TRY(read_variable(launcher->world_size, &place->world_size, error));
    TRY(read_variable(launcher->local_rank, &place->local_rank, error));
    TRY(read_variable(launcher->local_size, &place->local_size, error));
    if (place->rank >= place->world_size)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "the variable %s (%d) must be below %s (%d)",
                    launcher->rank, place->rank, launcher->world_size, place->world_size);
    return COLLATE_OK;
}

static collate_status read_environment(placement *place, collate_error *error) {
    const launcher *found = NULL;
    for (size_t i = 0; i < COUNT_OF(launchers) && !found; i++)
        if (getenv(launchers[i].sign))
            found = &launchers[i];
    if (found)
        TRY(read_launcher(found, place, error));

    /* Job scripts export WORLD_SIZE and leave the rank to the launcher. */
    int exported = place->world_size;
    TRY(read_variable("WORLD_SIZE", &exported, error));
    if (exported == place->world_size)
        return COLLATE_OK;
    if (found)
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "the variables WORLD_SIZE (%d) and %s (%d) differ", exported, found->world_size,
                    place->world_size);
    return FAIL(error, COLLATE_ERROR_ARGUMENT,
                "the variable WORLD_SIZE is set, but RANK is not. Set both, or the options rank "
                "and world_size.");
}

static collate_status read_options(const settings *settings, placement *place,
                                   collate_error *error) {
    if (settings->world_size == UNSET)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "option rank needs world_size too");
    if (settings->rank == UNSET && settings->world_size > 1)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "option world_size needs rank too");
    if (settings->rank >= settings->world_size)
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "option rank (%" PRId64 ") must be below world_size (%" PRId64 ")",
                    settings->rank, settings->world_size);
    /* A rank that reads a whole dataset by itself, to evaluate, still belongs on its own GPU. But
     * the ranks that one launched task spawns would all inherit that task's. */
    placement launched = *place;
    if (read_environment(&launched, NULL) == COLLATE_OK &&
        launched.world_size >= settings->world_size)
        *place = launched;
    place->rank = (int)size_max(settings->rank, 0);
    place->world_size = (int)settings->world_size;
    return COLLATE_OK;
}

collate_status launcher_detect(const settings *settings, placement *place, collate_error *error) {
    *place = (placement){.world_size = 1, .local_rank = -1, .local_size = 1};
    if (settings->rank != UNSET || settings->world_size != UNSET)
        TRY(read_options(settings, place, error));
    else
        TRY(read_environment(place, error));
    TRY(read_variable("LOCAL_RANK", &place->local_rank, error));
    if (settings->local_rank != UNSET)
        place->local_rank = (int)settings->local_rank;
    place->local_size = (int)size_max(place->local_size, 1);
    return COLLATE_OK;
}
