/* A group of one process, and the pieces that need no other. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "group/rendezvous.h"
#include "group/slurm.h"
#include "harness/harness.h"

static collate_group *open_alone(void) {
    collate_group *group;
    OK(collate_group_open(options_from("device=cpu"), NULL, &group, &error));
    return group;
}

static collate_status count_call(void *calls, collate_error *cause) {
    return ++*(int *)calls == 1 ? COLLATE_OK : FAIL(cause, COLLATE_ERROR_DATA, "twice");
}

Test(group, every_call_works_with_no_launcher) {
    collate_group *group = open_alone();
    const collate_member *me = collate_group_member(group);
    cr_assert(me->world_size == 1 && me->local_rank == 0 && me->node == 0 && me->node_count == 1);
    cr_assert(collate_group_is_main(group) && !collate_group_nccl_comm(group));

    float value = 2;
    OK(collate_group_barrier(group, &error));
    OK(collate_group_broadcast(group, &value, sizeof value, 0, NULL, &error));
    OK(collate_group_all_reduce(group, &value, 1, COLLATE_FLOAT32, COLLATE_MEAN, NULL, &error));
    OK(collate_group_wait(group, NULL, &error));
    cr_assert_eq(value, 2);
    const collate_bytes *parts;
    OK(collate_group_all_gather(group, "words", 4, &parts, &error));
    cr_assert_str_eq(parts[0].data, "word");

    int calls = 0;
    OK(collate_group_run_once(group, count_call, &calls, &error));
    FAILS(collate_group_run_once(group, count_call, &calls, &error), COLLATE_ERROR_DATA, "twice");
    collate_loader *loader = open_loader(sample_dataset(3), options_from("device=cpu"));
    OK(collate_group_check_loader(group, loader, &error));
    collate_loader_close(loader);
    const char *summary;
    OK(collate_group_summary(group, &summary, &error));
    cr_assert(strstr(summary, ": rank 0 on the CPU"), "%s", summary);

    OK(collate_group_finish(group, &error));
    FAILS(collate_group_barrier(group, &error), COLLATE_ERROR_STATE, "finished");
    collate_group_close(group);
}

Test(group, wrong_arguments_are_named_and_leave_it_usable) {
    collate_group *group = open_alone();
    int64_t data = 0;
    const collate_status wrong = COLLATE_ERROR_ARGUMENT;
#define REDUCE(...) collate_group_all_reduce(group, __VA_ARGS__, NULL, &error)
    FAILS(REDUCE(&data, 1, COLLATE_INT16, COLLATE_SUM), wrong, "not int16");
    FAILS(REDUCE(&data, 1, (collate_dtype)99, COLLATE_SUM), wrong, "unknown type");
    FAILS(REDUCE(&data, 1, COLLATE_INT64, COLLATE_MEAN), wrong, "a mean needs floats");
    FAILS(REDUCE(&data, 1, COLLATE_INT64, (collate_reduction)9), wrong, "no reduction 9");
    FAILS(REDUCE(NULL, 1, COLLATE_INT64, COLLATE_SUM), wrong, "NULL");
    FAILS(REDUCE(&data, SIZE_MAX, COLLATE_INT64, COLLATE_SUM), wrong, "too large");
    FAILS(collate_group_broadcast(group, &data, 8, 1, NULL, &error), wrong, "root is 1");
    OK(collate_group_barrier(group, &error));
    collate_group_close(group);

    FAILS(collate_group_open(options_from("timeout=0"), NULL, &group, &error), wrong, "above 0");
    FAILS(collate_group_open(NULL, &(collate_store){0}, &group, &error), wrong, "store->set");
    FAILS(collate_group_open(options_from("device=cpu engine=nccl"), NULL, &group, &error),
          COLLATE_ERROR_DEVICE, "no GPU");
    cr_assert_null(group);
}

Test(group, a_forked_child_cannot_use_it) {
    collate_group *group = open_alone();
    pid_t child = fork();
    if (child == 0)
        _exit(collate_group_barrier(group, NULL) != COLLATE_ERROR_STATE);
    int status;
    cr_assert(waitpid(child, &status, 0) == child && status == 0);
    collate_group_close(group);
}

static int compare_seeds(const void *a, const void *b) {
    return memcmp(a, b, sizeof(uint64_t));
}

Test(group, no_two_ranks_of_any_runs_share_a_seed) {
    enum { RANKS = 8, RUNS = 100 };
    uint64_t seeds[RANKS * RUNS];
    for (int rank = 0; rank < RANKS; rank++) {
        collate_group *group;
        OK(collate_group_detect(options_from("rank=%d world_size=8", rank), &group, &error));
        for (int run = 0; run < RUNS; run++)
            seeds[rank * RUNS + run] = collate_group_seed(group, (uint64_t)run);
        FAILS(collate_group_barrier(group, &error), COLLATE_ERROR_STATE, "collate_group_open");
        collate_group_close(group);
    }
    qsort(seeds, RANKS * RUNS, sizeof *seeds, compare_seeds);
    for (int i = 1; i < RANKS * RUNS; i++)
        cr_assert_neq(seeds[i - 1], seeds[i]);
}

static collate_status refuse_set(void *context, const char *key, const void *value, size_t size,
                                 collate_error *cause) {
    (void)context, (void)key, (void)value, (void)size;
    return FAIL(cause, COLLATE_ERROR_IO, "connection lost");
}

static collate_status find_nothing(void *context, const char *key, void *value, size_t size,
                                   collate_error *cause) {
    (void)context, (void)key, (void)value, (void)size, (void)cause;
    return COLLATE_TIMEOUT;
}

Test(group, a_stores_failure_is_passed_on) {
    collate_group *group;
    FAILS(collate_group_open(options_from("device=cpu rank=1 world_size=2"),
                             &(collate_store){refuse_set, find_nothing, NULL}, &group, &error),
          COLLATE_ERROR_IO, "the store: connection lost");
}

Test(group, lists_of_ranks_are_short) {
    rank_list list = {0};
    for (int rank = 2; rank < 12; rank++)
        if (rank != 3 && rank != 10)
            rank_list_add(&list, rank);
    cr_assert_str_eq(list.text, "2, 4-9, 11");
    for (int rank = 13; rank < 100000; rank++)
        if (rank % 3)
            rank_list_add(&list, rank);
    cr_assert_str_eq(strrchr(list.text, ','), ", ...");
    cr_assert_eq(strchr(list.text, '.'), list.text + strlen(list.text) - 3);
}

Test(group, slurms_lists_are_read) {
    static const char *const lists[][2] = {{"gpu[03-05,09],login", "gpu03"},
                                           {"a-1,b", "a-1"},
                                           {"n[7,9]-ib", "n7-ib"},
                                           {"rack[1-2]n[008-016]", "rack1n008"},
                                           {"", NULL},
                                           {"n[1", NULL},
                                           {"n[]", NULL},
                                           {"n]", NULL},
                                           {"a-name-that-is-too-long", NULL}};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        char host[16];
        bool found = slurm_first_host(lists[i][0], host, sizeof host);
        cr_assert(lists[i][1] ? found && !strcmp(host, lists[i][1]) : !found, "%s", lists[i][0]);
    }
    for (int node = 0; node < 6; node++)
        cr_assert_eq(slurm_tasks_on_node("4(x3),2,1", node), ((int[]){4, 4, 4, 2, 1, -1})[node]);
    cr_assert_eq(slurm_tasks_on_node("4(x", 0), -1);
    cr_assert_eq(slurm_tasks_on_node("4", -1), -1);
}
