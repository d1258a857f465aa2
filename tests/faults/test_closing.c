/* Loaders that share a process, and close at any moment and on any thread. TSan runs these too. */
#include <pthread.h>
#include <unistd.h>

#include "faults/faults.h"

enum { LOADERS = 4, HELD = 3 };

typedef struct {
    collate_loader *loader;
    collate_batch *held[HELD];
    int64_t steps, jump_to;
    collate_status status;
    pthread_t thread;
} job;

/* What follows leaves the ring in any state: planning, reading, replacing rows, or idle. */
static void *use(void *argument) {
    job *self = argument;
    for (int64_t i = 0; i < self->steps && self->status >= 0; i++)
        self->status = collate_loader_next(self->loader, NULL, &self->held[i], NULL);
    if (self->status >= 0 && self->jump_to > 0)
        self->status = collate_loader_seek(self->loader, self->jump_to, 1, NULL);
    return NULL;
}

static void *close_it(void *loader) {
    collate_loader_close(loader);
    return NULL;
}

static uint64_t digest_held(const job *self) {
    uint64_t digest = 0;
    for (int64_t i = 0; i < self->steps; i++)
        OK(digest_batch(self->held[i], &digest));
    return digest;
}

static void run_round(const char *path, const collate_options *const *options,
                      uint64_t wanted[LOADERS][HELD + 1]) {
    job jobs[LOADERS];
    for (int i = 0; i < LOADERS; i++) {
        jobs[i] = (job){open_loader(path, options[i]), .steps = draw_below(HELD + 1),
                        .jump_to = draw_below(3)};
        cr_assert_eq(pthread_create(&jobs[i].thread, NULL, use, &jobs[i]), 0);
    }
    for (job *each = jobs; each < jobs + LOADERS; each++) {
        pthread_join(each->thread, NULL);
        cr_assert_eq(each->status, COLLATE_OK);
        usleep((useconds_t)(draw_below(2) * draw_below(300)));
        cr_assert_eq(pthread_create(&each->thread, NULL, close_it, each->loader), 0);
        cr_assert_eq(digest_held(each), wanted[each - jobs][each->steps]);
        for (int i = 0; i < HELD; i++)
            collate_batch_release(each->held[i]);
    }
    for (int i = 0; i < LOADERS; i++)
        pthread_join(jobs[i].thread, NULL);
}

static void close_at_any_moment(const char *device, int64_t rounds) {
    static const char *const kinds[LOADERS] = {
        "batch_size=5 io=mmap layout=audio:time_major",
        "batch_seconds=0.5 buckets=3 speed=0.9,1.1 resident_bytes=all",
        "batch_size=3 features=nemo n_mels=2 hop_length=500 crop_seconds=0.1 time_masks=1",
        "batch_size=2 sort=descending resident_bytes=20K prefetch=8"};
    const char *path = small_dataset("data", 40);
    cr_assert_eq(unlink(scratch("data/shard-00002.h5")), 0);
    const collate_options *options[LOADERS];
    uint64_t wanted[LOADERS][HELD + 1] = {0};
    for (int i = 0; i < LOADERS; i++) {
        options[i] = options_from("device=%s workers=3 on_bad_record=skip %s", device, kinds[i]);
        collate_loader *loader = open_loader(path, options[i]);
        for (int step = 1; step <= HELD; step++) {
            wanted[i][step] = wanted[i][step - 1];
            OK(digest_steps(loader, 1, &wanted[i][step]));
        }
        collate_loader_close(loader);
    }
    int descriptors = open_descriptors();
    for (int64_t i = 0; i < rounds; i++)
        run_round(path, options, wanted);
    cr_assert_eq(open_descriptors(), descriptors);
}

Test(closing, several_loaders_close_at_any_moment_on_any_thread) {
    close_at_any_moment("cpu", quick_or_long(40, 500));
}

Test(closing, so_they_do_on_cuda, .init = need_cuda) {
    close_at_any_moment("cuda", quick_or_long(4, 50));
}
