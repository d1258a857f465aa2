/* A group's life, and what a rank can tell about it alone. */
#include "group/group.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/random.h"

static collate_status detect(collate_group *group, const settings *settings, collate_error *error) {
    const placement *place = &group->place;
    if (settings->timeout == 0)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "option timeout must be above 0");
    TRY(launcher_detect(settings, &group->place, error));
    TRY(master_find(settings, place, &group->master, error));
    group->timeout = settings->timeout;
    group->member =
        (collate_member){.rank = place->rank,
                         .world_size = place->world_size,
                         .local_rank = place->local_rank,
                         .local_size = place->knows_local_size ? place->local_size : -1,
                         .node = place->node,
                         .node_count = place->node_count,
                         .device = COLLATE_CPU,
                         .launcher = launcher_name(place->launcher),
                         .engine = engine_name(ENGINE_NONE),
                         .job = group->master.job,
                         .master_addr = group->master.address[0] ? group->master.address : NULL,
                         .master_port = group->master.port};
    return COLLATE_OK;
}

static collate_status create(const collate_options *options, const collate_store *store, bool start,
                             collate_group **out, collate_error *error) {
    collate_group *group = calloc(1, sizeof *group);
    if (!group)
        return FAIL_MEMORY(error);
    group->process = getpid();
    group->kind = ENGINE_NONE;
    rank_entry own = {0};
    collate_status status = detect(group, settings_of(options), error);
    if (status == COLLATE_OK && start)
        status = group_start(group, settings_of(options), store, &own, error);
    if (status == COLLATE_OK && start && group_check(group, NULL) == COLLATE_OK)
        status = hosts_gather(group, &own, error);
    if (!start)
        error_set(&group->refusal, COLLATE_ERROR_STATE,
                  "a group from collate_group_detect has no collectives. Use collate_group_open.");
    if (status == COLLATE_OK)
        *out = group;
    else
        collate_group_close(group);
    return status;
}

collate_status collate_group_open(const collate_options *options, const collate_store *store,
                                  collate_group **group, collate_error *error) {
    REQUIRE(error, group);
    *group = NULL;
    if (store) {
        REQUIRE(error, store->set);
        REQUIRE(error, store->get);
    }
    return create(options, store, true, group, error);
}

collate_status collate_group_detect(const collate_options *options, collate_group **group,
                                    collate_error *error) {
    REQUIRE(error, group);
    *group = NULL;
    return create(options, NULL, false, group, error);
}

collate_status group_check(const collate_group *group, collate_error *error) {
    if (group->process != getpid())
        return FAIL(error, COLLATE_ERROR_STATE, "a group cannot be used in a forked child");
    collate_status status = group->refusal.status;
    return status == COLLATE_OK ? status : FAIL(error, status, "%s", group->refusal.message);
}

static void end_engine(collate_group *group) {
    if (group->engine)
        group->engine->close(group->engine);
    group->engine = NULL;
}

/* The engine ends at once, since only that frees a stream from a collective that is stuck. */
collate_status group_settle(collate_group *group, const char *action, collate_status status,
                            collate_error *cause, collate_error *error) {
    if (status == COLLATE_OK)
        return status;
    if (status == COLLATE_TIMEOUT) {
        status = COLLATE_ERROR_GROUP;
        error_set(cause, status,
                  "timed out after %g s. Another rank has died, hangs or did not make this call; "
                  "if it is only slow, raise the option timeout.",
                  group->timeout);
    }
    end_engine(group);
    error_set(&group->refusal, COLLATE_ERROR_STATE, "the group has failed before, in %s: %s",
              action, cause->message);
    return FAIL(error, status, "%s: %s", action, cause->message);
}

collate_status collate_group_finish(collate_group *group, collate_error *error) {
    REQUIRE(error, group);
    if (group->engine) {
        TRY(collate_group_barrier(group, error));
        deadline deadline = deadline_in(group->timeout);
        collate_error cause;
        collate_status status = group->engine->finish(group->engine, &deadline, &cause);
        TRY(group_settle(group, "shutdown", status, &cause, error));
        end_engine(group);
    } else if (group->kind != ENGINE_NONE) {
        return group_check(group, error); /* it has failed, or is finished */
    }
    error_set(&group->refusal, COLLATE_ERROR_STATE, "the group is finished");
    return COLLATE_OK;
}

void collate_group_close(collate_group *group) {
    if (!group)
        return;
    if (group->process == getpid()) /* a forked child must not end its parent's engine */
        end_engine(group);
    buffer_free(&group->summary);
    free(group->gathered);
    free(group->ranks);
    free(group);
}

const collate_member *collate_group_member(const collate_group *group) {
    return &group->member;
}

bool collate_group_is_main(const collate_group *group) {
    return group->member.rank == 0;
}

void *collate_group_nccl_comm(const collate_group *group) {
    return group->engine ? group->engine->nccl_comm : NULL;
}

uint64_t collate_group_seed(const collate_group *group, uint64_t seed) {
    random_stream stream = random_start(seed, 0, group->member.rank, RANDOM_RANK_SEED);
    return random_next(&stream);
}

void collate_group_log(const collate_group *group, collate_log_level level, const char *format,
                       ...) {
    if (level != COLLATE_LOG_ERROR && !collate_group_is_main(group))
        return;
    char text[1024];
    int used = 0;
    if (level == COLLATE_LOG_ERROR && group->member.world_size > 1)
        used = snprintf(text, sizeof text, "rank %d: ", group->member.rank);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, sizeof text - (size_t)used, format, arguments);
    va_end(arguments);
    log_verbatim(level, text);
}
