#include "group/launcher.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/machine.h"
#include "base/size.h"
#include "base/text.h"
#include "group/processes.h"
#include "group/slurm.h"

enum { RANK, WORLD_SIZE, LOCAL_RANK, LOCAL_SIZE, NODE, NODE_COUNT, FACTS };

/* A number, or -1, with the variable that gave it, so that an error can name it. */
typedef struct {
    int value;
    const char *name;
} fact;

typedef struct {
    const char *name;
    const char *sign; /* the variable that shows this launcher */
    const char *variables[FACTS];
} launcher;

/* Innermost first: the workers of a torchrun inside srun all inherit one SLURM_PROCID. srun can
 * set PMI_RANK too, and a batch script has SLURM_PROCID without being a step, hence the signs. */
static const launcher launchers[] = {
    [LAUNCHER_TORCHRUN] = {"torchrun",
                           "RANK",
                           {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK",
                            "GROUP_WORLD_SIZE"}},
    [LAUNCHER_OPEN_MPI] = {"openmpi",
                           "OMPI_COMM_WORLD_RANK",
                           {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                            "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"}},
    [LAUNCHER_MPICH] = {"mpich",
                        "MPI_LOCALRANKID",
                        {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"}},
    [LAUNCHER_SLURM] = {"slurm",
                        "SLURM_STEP_NUM_TASKS",
                        {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", NULL,
                         "SLURM_NODEID", "SLURM_STEP_NUM_NODES"}},
    [LAUNCHER_PMI] = {"pmi",
                      "PMI_RANK",
                      {"PMI_RANK", "PMI_SIZE", "PMI_LOCAL_RANK", "PMI_LOCAL_SIZE"}},
    [LAUNCHER_OPTIONS] = {.name = "options"},
    [LAUNCHER_NONE] = {.name = "none"},
};

/* The rank and the world size, where there is a variable for it, of launchers that are not read. */
static const char *const unknown_launchers[][2] = {
    {"PMIX_RANK", NULL},
    {"PMI_ID", NULL},
    {"PALS_RANKID", NULL},
    {"ALPS_APP_PE", NULL},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
    {"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"},
    {"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
    {"HOROVOD_RANK", "HOROVOD_SIZE"},
};

const char *launcher_name(launcher_kind launcher) {
    return launchers[launcher].name;
}

bool launcher_is_torchrun(void) {
    return getenv("TORCHELASTIC_RUN_ID") != NULL;
}

static collate_status read_variable(const char *name, fact *fact, collate_error *error) {
    const char *text = name ? getenv(name) : NULL;
    int64_t number = -1;
    if (text && (!text_to_integer(text, &number) || number < 0 || number > INT32_MAX))
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "the variable %s is \"%s\", not a count", name,
                    text);
    fact->value = (int)number;
    fact->name = name;
    return COLLATE_OK;
}

/* Takes `other` where nothing is known yet; otherwise the two must agree. */
static collate_status merge(fact *known, fact other, collate_error *error) {
    if (known->value < 0)
        *known = other;
    if (other.value < 0 || other.value == known->value)
        return COLLATE_OK;
    return FAIL(error, COLLATE_ERROR_ARGUMENT,
                "the variables %s (%d) and %s (%d) differ. Unset the one that the launcher did not "
                "set.",
                other.name, other.value, known->name, known->value);
}

static collate_status merge_variable(fact *known, const char *name, collate_error *error) {
    fact other;
    TRY(read_variable(name, &other, error));
    return merge(known, other, error);
}

static collate_status check_below(fact low, fact high, bool or_equal, collate_error *error) {
    if (low.value < 0 || high.value < 0 || low.value - or_equal < high.value)
        return COLLATE_OK;
    return FAIL(error, COLLATE_ERROR_ARGUMENT, "the variable %s (%d) must be %s %s (%d)", low.name,
                low.value, or_equal ? "at most" : "below", high.name, high.value);
}

/* The variable's value, or -1. */
static int count_in(const char *name) {
    fact found = {.value = -1};
    return read_variable(name, &found, NULL) == COLLATE_OK ? found.value : -1;
}

/* srun sets PMI_RANK itself under some values of --mpi, and then the sizes agree. */
static bool is_from_srun(void) {
    return getenv("SLURM_STEP_NUM_TASKS") && !getenv("PMI_LOCAL_RANK") &&
           count_in("PMI_SIZE") == count_in("SLURM_STEP_NUM_TASKS");
}

static bool is_present(launcher_kind kind) {
    if (!getenv(launchers[kind].sign))
        return false;
    if (kind == LAUNCHER_PMI)
        return !is_from_srun();
    if (kind != LAUNCHER_SLURM)
        return true;
    bool only_hosts_another = count_in("SLURM_STEP_NUM_TASKS") == 1 && count_in("PMI_SIZE") > 1;
    return !only_hosts_another && slurm_pty_role() != PTY_SHELL;
}

static launcher_kind find_launcher(launcher_kind from) {
    for (launcher_kind kind = from; launchers[kind].sign; kind++)
        if (is_present(kind))
            return kind;
    return LAUNCHER_NONE;
}

static collate_status read_launcher(launcher_kind kind, fact *facts, collate_error *error) {
    const launcher *launcher = &launchers[kind];
    for (int i = 0; i < FACTS; i++)
        TRY(read_variable(launcher->variables[i], &facts[i], error));
    if (launcher->sign && (facts[RANK].value < 0 || facts[WORLD_SIZE].value < 0))
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "the variable %s is set, but %s is not. Set both, or the options rank and "
                    "world_size.",
                    launcher->sign, facts[facts[RANK].value < 0 ? RANK : WORLD_SIZE].name);
    if (kind == LAUNCHER_SLURM) {
        facts[LOCAL_SIZE].name = "SLURM_STEP_TASKS_PER_NODE";
        facts[LOCAL_SIZE].value =
            slurm_tasks_on_node(getenv(facts[LOCAL_SIZE].name), facts[NODE].value);
    }
    return COLLATE_OK;
}

/* Older scripts give each node N_GPU_NODE ranks in a row. */
static collate_status read_older_variables(fact *facts, collate_error *error) {
    fact each;
    TRY(read_variable("N_GPU_NODE", &each, error));
    TRY(merge(&facts[LOCAL_SIZE], each, error));
    TRY(merge_variable(&facts[NODE_COUNT], "N_NODES", error));
    if (facts[NODE].value < 0) /* torchrun's rendezvous may number the nodes anew */
        TRY(merge_variable(&facts[NODE], "NODE_RANK", error));
    if (each.value == 0)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "the variable N_GPU_NODE must be at least 1");
    if (each.value < 0)
        return COLLATE_OK;
    int rank = facts[RANK].value, world_size = facts[WORLD_SIZE].value;
    if (world_size % each.value != 0)
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "the variable WORLD_SIZE (%d) must be a multiple of N_GPU_NODE (%d)",
                    world_size, each.value);
    TRY(merge(&facts[NODE_COUNT], (fact){world_size / each.value, "WORLD_SIZE / N_GPU_NODE"},
              error));
    TRY(merge(&facts[NODE], (fact){rank / each.value, "RANK / N_GPU_NODE"}, error));
    return merge(&facts[LOCAL_RANK], (fact){rank % each.value, "RANK % N_GPU_NODE"}, error);
}

/* A batch script that exports RANK=$SLURM_PROCID before srun makes every task rank 0. */
static collate_status read_starter(fact *facts, launcher_kind *starter, collate_error *error) {
    launcher_kind outer = find_launcher(LAUNCHER_TORCHRUN + 1);
    fact theirs[FACTS];
    if (outer == LAUNCHER_NONE || launcher_is_torchrun() ||
        read_launcher(outer, theirs, NULL) != COLLATE_OK ||
        theirs[WORLD_SIZE].value != facts[WORLD_SIZE].value)
        return COLLATE_OK;
    *starter = outer;
    for (int i = 0; i < FACTS; i++)
        TRY(merge(&facts[i], theirs[i], error));
    return COLLATE_OK;
}

/* Job scripts export these, and leave the rank to the launcher. */
static collate_status read_exported(launcher_kind kind, fact *facts, collate_error *error) {
    TRY(merge_variable(&facts[WORLD_SIZE], "WORLD_SIZE", error));
    TRY(merge_variable(&facts[LOCAL_RANK], "LOCAL_RANK", error));
    if (kind != LAUNCHER_NONE)
        return COLLATE_OK;
    if (facts[WORLD_SIZE].value != -1 && facts[WORLD_SIZE].value != 1)
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "the variable WORLD_SIZE is set, but RANK is not. Set both, or the options "
                    "rank and world_size.");
    facts[RANK].value = 0;
    facts[WORLD_SIZE].value = 1;
    return COLLATE_OK;
}

#define SAY_WHICH                                                                                  \
    "Set RANK and WORLD_SIZE, or the options rank and world_size; 0 and 1 for a process that is "  \
    "to read all of the data."

/* A rank of 0 with no size may well be alone: Open MPI sets one in a program without mpirun. */
static collate_status check_alone(collate_error *error) {
    bool is_in_step = getenv("SLURM_STEP_NUM_TASKS") != NULL; /* whose srun sets some of these */
    for (size_t i = 0; i < COUNT_OF(unknown_launchers) && !getenv("WORLD_SIZE"); i++) {
        const char *name = unknown_launchers[i][0];
        int rank = count_in(name), size = count_in(unknown_launchers[i][1]);
        if (rank > 0 || (rank == 0 && size > 1))
            return REFUSE(error, "the variable %s is from a launcher that is not known. " SAY_WHICH,
                          name);
        if (rank == 0 && size < 0 && !is_in_step)
            log_message(COLLATE_LOG_WARNING,
                        "the variable %s is from a launcher that is not known, so this process is "
                        "taken to be alone. " SAY_WHICH,
                        name);
    }
    return COLLATE_OK;
}

static collate_status check_step(const placement *place, collate_error *error) {
    int other_size = count_in("PMI_SIZE");
    if (other_size > 1 && other_size != place->world_size)
        return REFUSE(error,
                      "the variables PMI_SIZE (%d) and SLURM_STEP_NUM_TASKS (%d) are from "
                      "different launchers. " SAY_WHICH,
                      other_size, place->world_size);
    pty_role role = slurm_pty_role();
    if (role == PTY_UNKNOWN)
        return REFUSE(error, "this may be the shell of `srun --pty`, whose other tasks have ended, "
                             "or a step that was started from it. " SAY_WHICH);
    if (role == PTY_COMMAND)
        log_message(COLLATE_LOG_WARNING,
                    "this is rank 0 of the %d tasks of `srun --pty`, and reads only its share. In "
                    "an interactive session the others have ended: set the option world_size=1.",
                    place->world_size);
    return COLLATE_OK;
}

/* That the other tasks have ended is a good guess, but no more. */
static void warn_in_shell(const placement *place) {
    int tasks = count_in("SLURM_STEP_NUM_TASKS");
    bool could_be_the_steps = place->launcher == LAUNCHER_PMI ||
                              (place->launcher == LAUNCHER_TORCHRUN && !launcher_is_torchrun());
    if (place->launcher == LAUNCHER_NONE && !getenv("WORLD_SIZE"))
        log_message(
            COLLATE_LOG_WARNING,
            "this process is in the shell of `srun -n %d --pty`, so it is taken to be alone "
            "and reads all of the data. Export WORLD_SIZE=1 to say so.",
            tasks);
    else if (could_be_the_steps && place->rank == 0 && place->world_size == tasks)
        log_message(
            COLLATE_LOG_WARNING,
            "%s makes this rank 0 of %d, which reads only its share. But it is in the shell "
            "of `srun --pty`, whose other tasks have ended. " SAY_WHICH,
            launchers[place->launcher].sign, tasks);
}

/* Whether the place that the variables give can be believed. */
static collate_status check_environment(const placement *place, collate_error *error) {
    if (place->launcher == LAUNCHER_SLURM)
        TRY(check_step(place, error));
    else if (slurm_pty_role() == PTY_SHELL)
        warn_in_shell(place);
    bool is_default = place->launcher == LAUNCHER_NONE ||
                      (place->launcher == LAUNCHER_SLURM && place->world_size == 1);
    return is_default ? check_alone(error) : COLLATE_OK;
}

static collate_status read_environment(placement *place, collate_error *error) {
    launcher_kind kind = find_launcher(0), starter = kind;
    fact facts[FACTS];
    TRY(read_launcher(kind, facts, error));
    TRY(check_below(facts[RANK], facts[WORLD_SIZE], false, error));
    if (kind == LAUNCHER_TORCHRUN) {
        TRY(read_older_variables(facts, error));
        TRY(read_starter(facts, &starter, error));
    }
    TRY(read_exported(kind, facts, error));
    TRY(check_below(facts[LOCAL_RANK], facts[LOCAL_SIZE], false, error));
    TRY(check_below(facts[NODE], facts[NODE_COUNT], false, error));
    TRY(check_below(facts[LOCAL_SIZE], facts[WORLD_SIZE], true, error));
    TRY(check_below(facts[NODE_COUNT], facts[WORLD_SIZE], true, error));
    *place = (placement){.rank = facts[RANK].value,
                         .world_size = facts[WORLD_SIZE].value,
                         .local_rank = facts[LOCAL_RANK].value,
                         .local_size = facts[LOCAL_SIZE].value,
                         .node = facts[NODE].value,
                         .node_count = facts[NODE_COUNT].value,
                         .launcher = kind,
                         .starter = starter,
                         .host = starter};
    return COLLATE_OK;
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
    placement launched;
    if (read_environment(&launched, NULL) == COLLATE_OK &&
        launched.world_size >= settings->world_size)
        *place = launched;
    int rank = (int)size_max(settings->rank, 0);
    if (place->rank != rank || place->world_size != settings->world_size)
        place->starter = LAUNCHER_OPTIONS;
    place->launcher = LAUNCHER_OPTIONS;
    place->rank = rank;
    place->world_size = (int)settings->world_size;
    fact exported;
    TRY(read_variable("LOCAL_RANK", &exported, error));
    if (exported.value >= 0)
        place->local_rank = exported.value;
    return COLLATE_OK;
}

/* What follows from all ranks being on one machine. */
static void fill_in(placement *place) {
    if (place->local_size < 0 && (place->world_size == 1 || place->node_count == 1))
        place->local_size = place->world_size;
    if (place->local_size == place->world_size && place->node_count < 0) {
        place->node = 0;
        place->node_count = 1;
    }
    if (place->local_size == place->world_size && place->local_rank < 0)
        place->local_rank = place->rank;
    place->knows_local_size = place->local_size > 0;
    place->local_size = (int)size_max(place->local_size, 1);
}

collate_status launcher_detect(const settings *settings, placement *place, collate_error *error) {
    *place = (placement){
        .local_rank = -1, .local_size = -1, .node = -1, .node_count = -1, .host = LAUNCHER_NONE};
    if (settings->rank != UNSET || settings->world_size != UNSET) {
        TRY(read_options(settings, place, error));
    } else {
        TRY(read_environment(place, error));
        TRY(check_environment(place, error));
    }
    if (settings->local_rank != UNSET)
        place->local_rank = (int)settings->local_rank;
    fill_in(place);
    return COLLATE_OK;
}

/* A launcher may have bound this rank to its share already. So what is divided is what the launcher
 * had, and not the rank's own mask. */
int launcher_cores(const placement *place) {
    const char *sign = launchers[place->host].sign;
    int cores = place->host == LAUNCHER_SLURM ? count_in("SLURM_CPUS_ON_NODE") : -1;
    if (cores < 1)
        cores = machine_cores_of(sign && place->local_size > 1 ? process_that_set(sign) : 0);
    return machine_share_of_cores(cores, place->local_size);
}
