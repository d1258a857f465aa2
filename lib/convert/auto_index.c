#include "convert/auto_index.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/cache_folder.h"
#include "base/checksum.h"
#include "base/log.h"
#include "base/machine.h"
#include "convert/call.h"
#include "formats/hdf5/signature.h"
#include "formats/native/format.h"
#include "writer/staging.h"

#define STAMPS_NAME "stamps"
#define LOCK_NAME "lock"

enum { SECONDS_BETWEEN_LOGS = 10, WAIT_MICROSECONDS = 50000 };

static _Thread_local collate_progress_fn own_report;
static _Thread_local void *own_context;

void collate_private_report_indexing(collate_progress_fn report, void *context) {
    own_report = report;
    own_context = context;
}

static bool is_hdf5(int fd) {
    char found[HDF5_SIGNATURE_BYTES];
    for (int64_t at = 0; file_read_at(fd, found, sizeof found, at, NULL) == COLLATE_OK;
         at = hdf5_next_signature_place(at))
        if (memcmp(found, HDF5_SIGNATURE, sizeof found) == 0)
            return true;
    return false;
}

/* A dataset that has lost its index, or has none yet, must not be taken for a corpus. */
static bool has_part_of_dataset(int folder) {
    struct stat unused;
    const char *const names[] = {FORMAT_INDEX_NAME, FORMAT_FIRST_SHARD_NAME, STAGING_NAME};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (fstatat(folder, names[i], &unused, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT)
            return true;
    return false;
}

static bool is_named_as_hdf5(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && name_is_in(dot + 1, "h5 hdf5 hdf");
}

bool auto_index_is_needed(const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    struct stat about;
    bool is_needed = fstat(fd, &about) == 0 &&
                     (S_ISDIR(about.st_mode)
                          ? !has_part_of_dataset(fd)
                          : S_ISREG(about.st_mode) && !is_named_as_hdf5(path) && !is_hdf5(fd));
    close(fd);
    return is_needed;
}

typedef struct {
    const char *name; /* the first path, as it was given */
    buffer inputs;    /* char *, absolute */
    collate_options *options;
    char *folder;
    int folder_fd, lock_fd;
    buffer stamps; /* a stamps_header, and then as in convert_call */
    int64_t records, skipped;
    double logged_at;
} indexing;

typedef struct {
    uint64_t checksum; /* of all that follows it */
    int64_t skipped;
} stamps_header;

/* ---- Which index ----------------------------------------------------------------------------- */

static bool says_how_to_read(const collate_option *option) {
    return name_is_in(option->name, "root columns encoding time_unit decimal_mark replace_path "
                                    "multi_label audio_field audio_fields");
}

static uint64_t mix_text(uint64_t sum, const char *text) {
    return checksum_join(sum, checksum(text, strlen(text)));
}

static collate_status choose_options(indexing *self, const settings *settings, uint64_t *sum,
                                     collate_error *error) {
    bool skips = settings->on_bad_record == BAD_RECORD_SKIP;
    TRY(options_copy_some(settings->options, says_how_to_read, &self->options, error));
    *sum = options_checksum(settings->options, says_how_to_read);
    *sum = mix_text(mix_text(*sum, COLLATE_VERSION), skips ? "skip" : "");
    TRY(collate_options_set(self->options, "skip_bad", skips ? "true" : "false", error));
    TRY(collate_options_set(self->options, "overwrite", "true", error));
    return collate_options_set(self->options, "codec", "link", error);
}

/* A symbolic link stays in the path, since a list's relative paths start beside it. */
static collate_status add_input(indexing *self, const char *path, collate_error *error) {
    TRY(buffer_reserve(&self->inputs, sizeof(char *), error));
    char *whole = file_absolute_path(path);
    if (!whole)
        return FAIL_ERRNO(error, "%s", path);
    for (size_t end = strlen(whole); end > 1 && whole[end - 1] == '/';)
        whole[--end] = '\0';
    return buffer_append(&self->inputs, &whole, sizeof whole, error);
}

static collate_status find_folder(indexing *self, char *const *paths, size_t count,
                                  const settings *settings, collate_error *error) {
    uint64_t sum;
    TRY(choose_options(self, settings, &sum, error));
    for (size_t i = 0; i < count; i++) {
        TRY(add_input(self, paths[i], error));
        sum = mix_text(sum, BUFFER_ITEMS(self->inputs, char *)[i]);
    }
    char name[32];
    snprintf(name, sizeof name, "indexes/%016" PRIx64, sum);
    TRY(cache_folder(settings->cache_dir, name, &self->folder, error));
    self->folder_fd = open(self->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (self->folder_fd >= 0)
        self->lock_fd = openat(self->folder_fd, LOCK_NAME, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (self->lock_fd < 0 &&
        (errno == EACCES || errno == EROFS)) /* a fresh index can still be used */
        self->lock_fd = openat(self->folder_fd, LOCK_NAME, O_RDONLY | O_CLOEXEC);
    return self->lock_fd < 0 ? FAIL_ERRNO(error, "cannot write in %s (cache_dir)", self->folder)
                             : COLLATE_OK;
}

/* ---- Whether it is fresh --------------------------------------------------------------------- */

static bool stamps_hold(indexing *self, const file_map *file) {
    stamps_header header;
    if (file->bytes < (int64_t)sizeof header)
        return false;
    memcpy(&header, file->data, sizeof header);
    if (header.checksum != checksum(file->data + 8, (size_t)file->bytes - 8))
        return false;
    self->skipped = header.skipped;
    for (const char *at = file->data + sizeof header; at < file->data + file->bytes;) {
        uint64_t stamp;
        memcpy(&stamp, at, sizeof stamp);
        const char *path = at + sizeof stamp;
        if (file_stamp(path) != stamp)
            return false;
        at = path + strlen(path) + 1;
    }
    return true;
}

static bool is_fresh(indexing *self) {
    int fd = openat(self->folder_fd, STAMPS_NAME, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    file_map file = {0};
    bool holds = faccessat(self->folder_fd, FORMAT_INDEX_NAME, F_OK, 0) == 0 &&
                 file_map_open(fd, &file, NULL) == COLLATE_OK && stamps_hold(self, &file);
    file_map_close(&file);
    close(fd);
    return holds;
}

/* ---- Making it ------------------------------------------------------------------------------- */

static collate_status report(void *context, const collate_progress *now, collate_error *error) {
    indexing *self = context;
    self->records = now->records;
    self->skipped = now->skipped;
    if (own_report)
        return own_report(own_context, now, error);
    if (machine_seconds() - self->logged_at >= SECONDS_BETWEEN_LOGS) {
        self->logged_at = machine_seconds();
        log_message(COLLATE_LOG_INFO, "indexing %s: %" PRId64 " of %" PRId64 " records", self->name,
                    now->written + now->filtered + now->skipped, now->records);
    }
    return convert_report_to_log(NULL, now, error);
}

/* A file system without locks fails in another way, and goes unguarded. */
static collate_status lock_shared(indexing *self, collate_error *error) {
    collate_progress waiting = {.event = COLLATE_EVENT_READING, .text = self->name};
    while (flock(self->lock_fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        usleep(WAIT_MICROSECONDS);
        if (own_report)
            TRY(own_report(own_context, &waiting, error));
    }
    return COLLATE_OK;
}

static collate_status write_stamps(indexing *self, collate_error *error) {
    stamps_header *header = BUFFER_ITEMS(self->stamps, stamps_header);
    header->skipped = self->skipped;
    header->checksum = checksum(self->stamps.data + 8, (size_t)self->stamps.size - 8);
    int fd = openat(self->folder_fd, STAMPS_NAME, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    collate_status status = fd < 0 ? FAIL_ERRNO(error, "cannot create")
                                   : file_write_at(fd, header, self->stamps.size, 0, error);
    if (fd >= 0)
        close(fd);
    if (status != COLLATE_OK)
        error_prefix(error, "%s/" STAMPS_NAME, self->folder);
    return status;
}

static collate_status make(indexing *self, collate_error *error) {
    if (unlinkat(self->folder_fd, STAMPS_NAME, 0) != 0 && errno != ENOENT)
        return FAIL_ERRNO(error, "cannot write in %s", self->folder);
    log_message(COLLATE_LOG_INFO, "making an index of %s in %s", self->name, self->folder);
    TRY(buffer_append(&self->stamps, &(stamps_header){0}, sizeof(stamps_header), error));
    convert_call call = {BUFFER_ITEMS(self->inputs, const char *),
                         (size_t)BUFFER_COUNT(self->inputs, char *),
                         self->folder,
                         .report = report,
                         .context = self,
                         .stamps = &self->stamps};
    self->logged_at = machine_seconds();
    collate_status status = convert_run(&call, self->options, error);
    if (status == COLLATE_OK)
        return write_stamps(self, error);
    error_prefix(error, "%s is not a dataset, and cannot be indexed as one", self->name);
    if (error && status != COLLATE_ERROR_CANCELLED)
        error_append(error, " (For any flag of the converter's, make the index with "
                            "`collate-convert --codec=link INPUT -o FOLDER`.)");
    struct stat about;
    if (status != COLLATE_ERROR_DATA || self->records > 0 || stat(self->name, &about) != 0 ||
        !S_ISDIR(about.st_mode))
        return status;
    if (error)
        error->status = COLLATE_ERROR_NOT_FOUND; /* it is a folder with nothing to load */
    return COLLATE_ERROR_NOT_FOUND;
}

/* It is opened under the lock, so that nobody replaces it meanwhile. Of the ranks that find it
 * stale, one gets to make it, and the others then find it fresh. */
static collate_status make_fresh(indexing *self, collate_error *error) {
    for (;;) {
        TRY(lock_shared(self, error));
        if (is_fresh(self))
            return COLLATE_OK;
        flock(self->lock_fd, LOCK_UN);
        if (flock(self->lock_fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return is_fresh(self) ? COLLATE_OK : make(self, error);
        usleep(WAIT_MICROSECONDS + (useconds_t)getpid() % 64 * 1000); /* to get out of step */
    }
}

collate_status auto_index_open(const source_type *const *types, char *const *paths, size_t count,
                               const settings *settings, source **out, collate_error *error) {
    indexing self = {.name = paths[0], .folder_fd = -1, .lock_fd = -1};
    collate_status status = find_folder(&self, paths, count, settings, error);
    if (status == COLLATE_OK)
        status = make_fresh(&self, error);
    if (status == COLLATE_OK)
        status = source_open(types, self.folder, settings, out, error);
    if (status == COLLATE_OK)
        (*out)->summary.skipped = self.skipped;
    if (self.lock_fd >= 0) {
        flock(self.lock_fd, LOCK_UN); /* a child that was forked meanwhile would keep it */
        close(self.lock_fd);
    }
    if (self.folder_fd >= 0)
        close(self.folder_fd);
    for (int64_t i = 0; i < BUFFER_COUNT(self.inputs, char *); i++)
        free(BUFFER_ITEMS(self.inputs, char *)[i]);
    buffer_free(&self.inputs);
    buffer_free(&self.stamps);
    collate_options_destroy(self.options);
    free(self.folder);
    return status;
}
