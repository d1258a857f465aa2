/* group-rank: one rank of a test, which does the steps on its command line in order.
 *
 *   group-rank timeout=2 open 1:kill barrier
 *
 * NAME=VALUE sets an option, and "R:" keeps a step to rank R. Results go to stdout as lines of
 * JSON, and so does the first failure, which ends the program with status 1. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/size.h"
#include "group/rendezvous.h"
#include "rank.h"

static collate_options *options;
static collate_group *group;
static int rank;

/* Texts have no backslash, and line ends become bars. */
static void say(const char *name, const char *text) {
    printf("{\"rank\": %d, \"%s\": \"", rank, name);
    for (; *text; text++)
        putchar(*text == '"' ? '\'' : *text == '\n' ? '|' : *text);
    puts("\"}");
}

static void say_logged(void *context, collate_log_level level, const char *message) {
    (void)context;
    say(level == COLLATE_LOG_ERROR ? "logged_error" : "logged", message);
}

static collate_status reopen(const collate_store *store, collate_error *error) {
    collate_group_close(group);
    return collate_group_open(options, store, &group, error);
}

static collate_status do_open(const char *argument, collate_error *error) {
    (void)argument;
    return reopen(NULL, error);
}

static collate_status keep_entry(void *entry, const char *key, const void *value, size_t size,
                                 collate_error *error) {
    (void)key, (void)error;
    if (size == sizeof(rank_entry))
        memcpy(entry, value, size);
    return COLLATE_OK;
}

static collate_status forge_entry(void *entry, const char *key, void *value, size_t size,
                                  collate_error *error) {
    EXPECT(size == sizeof(rank_entry));
    if (((rank_entry *)entry)->world_size == 0)
        return COLLATE_TIMEOUT;
    rank_entry *forged = memcpy(value, entry, size);
    forged->rank = (int)strtol(strrchr(key, '/') + 1, NULL, 10);
    forged->gpu.uuid[0] ^= (unsigned char)forged->rank;
    return COLLATE_OK;
}

/* The other ranks answer the rendezvous, and then never come to NCCL. */
static collate_status do_open_with_ghosts(const char *argument, collate_error *error) {
    (void)argument;
    rank_entry entry = {0};
    return reopen(&(collate_store){keep_entry, forge_entry, &entry}, error);
}

static collate_status do_place(const char *argument, collate_error *error) {
    (void)argument, (void)error;
    const collate_member *me = collate_group_member(group);
    printf("{\"rank\": %d, \"place\": {\"world_size\": %d, \"local_rank\": %d, \"local_size\": %d, "
           "\"node\": %d, \"node_count\": %d, \"device\": %d, \"gpu_count\": %d, \"launcher\": "
           "\"%s\", \"engine\": \"%s\", \"job\": \"%s\", \"master_addr\": \"%s\", \"master_port\": "
           "%d, \"seed\": %" PRIu64 "}}\n",
           me->rank, me->world_size, me->local_rank, me->local_size, me->node, me->node_count,
           me->device, me->gpu_count, me->launcher, me->engine, me->job,
           me->master_addr ? me->master_addr : "", me->master_port, collate_group_seed(group, 0));
    return COLLATE_OK;
}

static collate_status do_summary(const char *argument, collate_error *error) {
    (void)argument;
    const char *text;
    TRY(collate_group_summary(group, &text, error));
    say("summary", text);
    return COLLATE_OK;
}

static collate_status do_exercise(const char *argument, collate_error *error) {
    (void)argument;
    TRY(exercise(group, error));
    say("exercise", "passed");
    return COLLATE_OK;
}

static collate_status do_barrier(const char *argument, collate_error *error) {
    (void)argument;
    return collate_group_barrier(group, error);
}

static collate_status queue_and_wait(void *context, void *data, collate_stream stream,
                                     collate_error *error) {
    (void)context;
    TRY(collate_group_queue_all_reduce(group, data, 1, COLLATE_INT32, COLLATE_SUM, stream, error));
    say("queued", "all-reduce");
    return collate_group_wait(group, stream, error);
}

static collate_status do_queue(const char *argument, collate_error *error) {
    (void)argument;
    return on_gpu(&(int32_t){0}, sizeof(int32_t), queue_and_wait, NULL, error);
}

static collate_status do_finish(const char *argument, collate_error *error) {
    (void)argument;
    return collate_group_finish(group, error);
}

static collate_status do_log(const char *argument, collate_error *error) {
    (void)argument, (void)error;
    collate_log_set(say_logged, NULL);
    collate_group_log(group, COLLATE_LOG_INFO, "step %d", 1);
    collate_group_log(group, COLLATE_LOG_ERROR, "loss is %s", "NaN");
    collate_log_set(NULL, NULL);
    return COLLATE_OK;
}

static collate_status do_check(const char *path, collate_error *error) {
    collate_loader *loader;
    TRY(collate_loader_open(path, options, &loader, error));
    collate_status status = collate_group_check_loader(group, loader, error);
    collate_loader_close(loader);
    return status;
}

static collate_status do_records(const char *path, collate_error *error) {
    collate_loader *loader;
    collate_batch *batch;
    TRY(collate_loader_open(path, options, &loader, error));
    const collate_stats *stats = collate_loader_stats(loader);
    printf("{\"rank\": %d, \"loader_device\": %d, \"workers\": %d, \"records\": \"", stats->rank,
           stats->device, stats->workers);
    collate_status status;
    while ((status = collate_loader_next(loader, NULL, &batch, error)) == COLLATE_OK) {
        const collate_tensor *indices = collate_batch_get(batch, "record_index");
        const bool *valid = collate_batch_get(batch, "record_valid")->host;
        for (int64_t row = 0; row < indices->shape[0]; row++)
            if (valid[row])
                printf(" %" PRId64, ((const int64_t *)indices->host)[row]);
        collate_batch_release(batch);
    }
    puts("\"}");
    collate_loader_close(loader);
    return status == COLLATE_END ? COLLATE_OK : status;
}

static collate_status do_sleep(const char *seconds, collate_error *error) {
    (void)error;
    sleep((unsigned)strtoul(seconds, NULL, 10));
    return COLLATE_OK;
}

static collate_status do_kill(const char *argument, collate_error *error) {
    (void)argument;
    EXPECT(raise(SIGKILL) == 0);
    return COLLATE_OK;
}

static collate_status do_fail(const char *words, collate_error *error) {
    return FAIL(error, COLLATE_ERROR_NOT_FOUND, "%s", words);
}

static collate_status do_say(const char *words, collate_error *error) {
    (void)error;
    say("said", words);
    return COLLATE_OK;
}

static collate_status do_step(const char *step, collate_error *error);

static collate_status step_as_task(void *step, collate_error *error) {
    return do_step(step, error);
}

static collate_status do_once(const char *step, collate_error *error) {
    return collate_group_run_once(group, step_as_task, (void *)step, error);
}

/* Reports a step's failure, and goes on. */
static collate_status do_try(const char *step, collate_error *error) {
    if (do_step(step, error) != COLLATE_OK)
        say("caught", error->message);
    return COLLATE_OK;
}

static collate_status do_step(const char *step, collate_error *error) {
    static const struct {
        const char *name;
        collate_status (*run)(const char *argument, collate_error *error);
    } steps[] = {{"open", do_open},       {"open-with-ghosts", do_open_with_ghosts},
                 {"place", do_place},     {"summary", do_summary},
                 {"queue", do_queue},     {"exercise", do_exercise},
                 {"barrier", do_barrier}, {"finish", do_finish},
                 {"log", do_log},         {"check", do_check},
                 {"records", do_records}, {"sleep", do_sleep},
                 {"kill", do_kill},       {"fail", do_fail},
                 {"say", do_say},         {"once", do_once},
                 {"try", do_try}};
    char *rest, name[64];
    long only = strtol(step, &rest, 10);
    if (*rest == ':')
        return only == rank ? do_step(rest + 1, error) : COLLATE_OK;
    int length = (int)strcspn(step, "=");
    const char *argument = step + length + (step[length] == '=');
    snprintf(name, sizeof name, "%.*s", length, step);
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (strcmp(name, steps[i].name) == 0)
            return steps[i].run(argument, error);
    return collate_options_set(options, name, argument, error);
}

int main(int argc, char **argv) {
    collate_error error;
    setvbuf(stdout, NULL, _IOLBF, 0);
    collate_status status = collate_options_create(&options, &error);
    if (status == COLLATE_OK)
        status = collate_group_detect(options, &group, &error);
    if (status == COLLATE_OK)
        rank = collate_group_member(group)->rank;
    for (int i = 1; i < argc && status == COLLATE_OK; i++)
        status = do_step(argv[i], &error);
    if (status != COLLATE_OK)
        say("error", error.message);
    collate_group_close(group);
    collate_options_destroy(options);
    return status == COLLATE_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
