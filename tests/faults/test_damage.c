/* Damaged, changing and half-written datasets: right values or an error, never a wrong batch. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "faults/faults.h"

enum { FILES = 4, MOST_BYTES = 1 << 16 };

typedef struct {
    const char *name;
    int fd;
    ssize_t size;
    unsigned char bytes[MOST_BYTES];
} kept_file;

static const char *path;
static const collate_options *readers[3];
static kept_file files[FILES] = {{"index.h5", .fd = -1},
                                 {"shard-00000.h5", .fd = -1},
                                 {"shard-00001.h5", .fd = -1},
                                 {"shard-00002.h5", .fd = -1}};
static uint64_t wanted;

static void keep_files_of(const char *options) {
    path = scratch("data");
    OK(write_small(path, options_from("%s", options), 9, 0));
    readers[0] = options_from("device=cpu batch_size=4 workers=1");
    readers[1] = options_from("device=cpu batch_size=4 workers=2 io=mmap");
    readers[2] = options_from("device=cpu batch_size=4 workers=1 resident_bytes=all");
    OK(digest_epoch(path, readers[0], &wanted));
    int folder = open(path, O_RDONLY);
    for (kept_file *file = files; file < files + FILES; file++) {
        file->fd = openat(folder, file->name, O_RDWR);
        file->size = pread(file->fd, file->bytes, MOST_BYTES, 0);
        cr_assert(file->size > 0 && file->size < MOST_BYTES);
    }
    close(folder);
}

static void keep_files(void) {
    keep_files_of("shard_bytes=4K");
}

/* FLAC is verified whatever the option says. */
static void keep_files_of_version_2(void) {
    keep_files_of("shard_bytes=1 codec=flac");
    readers[0] = options_from("device=cpu batch_size=4 workers=1 verify=false");
}

static collate_status verify(const char *folder) {
    collate_dataset *dataset;
    TRY(collate_dataset_open(folder, NULL, &dataset, &error));
    collate_status status = collate_dataset_verify(dataset, NULL, NULL, &error);
    collate_dataset_close(dataset);
    return status;
}

/* Tells whether the loader met the damage. It does not read a shard's HDF5 structures. */
static bool check_and_mend(const kept_file *file, int64_t at) {
    uint64_t digest;
    collate_status status = digest_epoch(path, readers[draw_below(3)], &digest);
    cr_assert(status == COLLATE_OK
                  ? digest == wanted
                  : status == COLLATE_ERROR_DATA &&
                        strstr(error.message, file == files ? "index" : file->name),
              "%s, byte %d: %s", file->name, (int)at, error.message);
    cr_assert_eq(verify(path), COLLATE_ERROR_DATA, "%s, byte %d", file->name, (int)at);
    cr_assert_eq(pwrite(file->fd, file->bytes, (size_t)file->size, 0), file->size);
    return status != COLLATE_OK;
}

static void change_bytes(int64_t changes, int64_t least_met) {
    int64_t met = 0;
    for (int64_t i = 0; i < changes; i++) {
        const kept_file *file = &files[draw_below(FILES)];
        int64_t at =
            draw_below(i % 10 ? file->size : 40); /* or else few would hit the header's numbers */
        unsigned char changed = file->bytes[at] ^ (unsigned char)(1 + draw_below(255));
        cr_assert_eq(pwrite(file->fd, &changed, 1, at), 1);
        met += check_and_mend(file, at);
    }
    cr_assert(met > least_met && met < changes);
    OK(verify(path));
}

Test(damage, a_changed_byte_is_harmless_or_an_error, .init = keep_files) {
    change_bytes(quick_or_long(1000, 5000), quick_or_long(500, 2500));
}

Test(damage, a_changed_byte_of_version_2_is_harmless_or_an_error, .init = keep_files_of_version_2) {
    change_bytes(quick_or_long(600, 5000), quick_or_long(200, 1500));
}

static void cut_files(void) {
    for (int64_t i = 0; i < quick_or_long(200, 1000); i++) {
        const kept_file *file = &files[draw_below(FILES)];
        int64_t size = i % 10 ? draw_below(file->size) : draw_below(2) * (file->size - 1);
        cr_assert_eq(ftruncate(file->fd, size), 0);
        cr_assert(check_and_mend(file, size));
    }
}

Test(damage, a_cut_file_is_an_error, .init = keep_files) {
    cut_files();
}

Test(damage, a_cut_file_of_version_2_is_an_error, .init = keep_files_of_version_2) {
    cut_files();
}

/* The first three leave a mapped file as it is. */
enum { DELETE, REPLACE, CONVERT_AGAIN, SHORTEN, OVERWRITE, CHANGES };

static void change_shard(int change, const char *shard, const char *other) {
    static char bytes[MOST_BYTES];
    int from = open(other, O_RDONLY), to = open(shard, O_WRONLY);
    ssize_t size = read(from, bytes, sizeof bytes);
    cr_assert(size > 0 && to >= 0);
    if (change == CONVERT_AGAIN)
        OK(write_small(path, options_from("overwrite=true shard_bytes=4K"), 30, 1));
    else
        cr_assert(change == DELETE    ? unlink(shard) == 0
                  : change == REPLACE ? rename(other, shard) == 0
                  : change == SHORTEN ? ftruncate(to, draw_below(size)) == 0
                                      : write(to, bytes, (size_t)size) == size);
    close(from);
    close(to);
}

static bool change_in_an_epoch(int change, const collate_options *options) {
    const collate_options *writing = options_from("overwrite=true shard_bytes=4K");
    OK(write_small(path, writing, 30, 0));
    OK(write_small(scratch("other"), writing, 30, 1));
    OK(digest_epoch(path, options, &wanted));
    char shard[256], other[256];
    int number = (int)draw_below(8);
    snprintf(shard, sizeof shard, "%s/shard-%05d.h5", path, number);
    snprintf(other, sizeof other, "%s/shard-%05d.h5", scratch("other"), number);

    uint64_t digest = 0;
    collate_loader *loader = open_loader(path, options);
    OK(digest_steps(loader, 1 + draw_below(6), &digest));
    change_shard(change, shard, other);
    collate_status status = digest_steps(loader, INT64_MAX, &digest);
    collate_loader_close(loader);
    cr_assert(status == COLLATE_OK ? digest == wanted : !!strstr(error.message, ".h5: record \""),
              "change %d: %s", change, error.message);
    return status != COLLATE_OK;
}

Test(damage, a_shard_that_changes_in_an_epoch_gives_the_old_values_or_an_error) {
    path = scratch("data");
    const collate_options *by_read = options_from("device=cpu workers=2 prefetch=2");
    const collate_options *by_map = options_from("device=cpu workers=2 prefetch=2 io=mmap");
    for (int change = 0; change < CHANGES; change++) {
        int errors = 0;
        for (int i = 0; i < quick_or_long(10, 100); i++)
            errors += change_in_an_epoch(change, i % 2 && change < SHORTEN ? by_map : by_read);
        cr_assert_gt(errors, 0, "change %d was never met", change);
    }
}

static bool is_killed_writing(const collate_options *options, int64_t first, int64_t nth) {
    pid_t child = fork();
    if (child == 0) {
        spoil_file_call(nth, CALL_KILLS);
        _exit(write_small_from(path, options, first, 7, 1) != COLLATE_OK);
    }
    int status;
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_assert(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
    return status != 0;
}

Test(damage, a_kill_at_any_call_leaves_the_old_dataset_the_new_one_or_none) {
    const collate_options *again = options_from("overwrite=true shard_bytes=4K");
    const collate_options *fresh = options_from("shard_bytes=4K");
    const collate_options *reading = options_from("device=cpu workers=1");
    uint64_t old, new, digest;
    path = scratch("data");
    OK(write_small(path, again, 7, 1));
    OK(digest_epoch(path, reading, &new));
    int olds = 0, news = 0, nones = 0;
    for (int64_t nth = 1, killed = true; killed; nth++) {
        OK(write_small(path, again, 10, 0));
        OK(digest_epoch(path, reading, &old));
        killed = is_killed_writing(again, 0, nth);
        bool opens = digest_epoch(path, reading, &digest) == COLLATE_OK;
        cr_assert(opens ? digest == old || digest == new : !!strstr(error.message, "no index.h5"),
                  "call %d: %s", (int)nth, error.message);
        ++*(!opens ? &nones : digest == old ? &olds : &news);
        collate_writer *given_up;
        OK(collate_writer_open(path, opens ? again : fresh, &given_up, &error));
        collate_writer_close(given_up);
        OK(write_small(path, opens ? again : fresh, 7, 1));
        OK(verify(path));
        cr_assert_neq(access(scratch("data/.collate-partial"), F_OK), 0);
    }
    cr_assert(olds > 0 && news > 0 && nones > 0);
}

Test(damage, a_kill_at_any_call_of_an_append_leaves_the_old_dataset_or_the_new) {
    const collate_options *again = options_from("overwrite=true shard_bytes=4K");
    const collate_options *more = options_from("append=true shard_bytes=4K");
    const collate_options *reading = options_from("device=cpu workers=1");
    uint64_t old, new, digest;
    path = scratch("data");
    OK(write_small(path, again, 4, 0));
    OK(digest_epoch(path, reading, &old));
    OK(write_small_from(path, more, 4, 7, 1));
    OK(digest_epoch(path, reading, &new));
    int olds = 0, news = 0;
    for (int64_t nth = 1, killed = true; killed; nth++) {
        OK(write_small(path, again, 4, 0));
        killed = is_killed_writing(more, 4, nth);
        OK(digest_epoch(path, reading, &digest));
        ++*(digest == old ? &olds : &news);
        if (digest == old)
            OK(write_small_from(path, more, 4, 7, 1));
        OK(digest_epoch(path, reading, &digest));
        cr_assert_eq(digest, new, "call %d", (int)nth);
        OK(verify(path));
    }
    cr_assert(olds > 0 && news > 1);
}

/* If every rename fails from some moment on, the old dataset cannot be moved back either. */
Test(damage, no_failure_during_an_overwrite_loses_both_datasets) {
    const collate_options *again = options_from("overwrite=true shard_bytes=4K");
    const collate_options *reading = options_from("device=cpu workers=1");
    uint64_t old, new, digest;
    path = scratch("data");
    OK(write_small(path, again, 7, 1));
    OK(digest_epoch(path, reading, &new));
    int moved_back = 0, kept_aside = 0;
    for (int64_t nth = 2, reached = true; reached; nth++) {
        OK(write_small(path, again, 10, 0));
        OK(digest_epoch(path, reading, &old));
        int64_t before = file_calls_so_far();
        spoil_file_call(nth / 2, nth % 2 ? RENAMES_FAIL : CALL_FAILS);
        bool failed = write_small(path, again, 7, 1) != COLLATE_OK;
        spoil_file_call(0, CALL_FAILS);
        reached = file_calls_so_far() - before >= nth / 2;
        moved_back += failed && nth % 2 == 0 && strstr(error.message, "in place");
        char folder[512], command[2048];
        const char *advice = failed ? strstr(error.message, "move the files in ") : NULL;
        if (advice && sscanf(advice, "move the files in %511s", folder) == 1) {
            snprintf(command, sizeof command, "mv %s/* %s", folder, path);
            cr_assert_eq(system(command), 0);
            kept_aside++;
        }
        OK(digest_epoch(path, reading, &digest));
        cr_assert(digest == (failed ? old : new), "call %d", (int)nth / 2);
    }
    cr_assert(moved_back > 0 && kept_aside > 0);
}
