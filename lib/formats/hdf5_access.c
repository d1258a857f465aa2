#include "formats/hdf5_access.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/file.h"
#include "base/thread.h"

/* Not every build of HDF5 has a lock of its own. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static H5E_auto2_t saved_printer;
static void *saved_context;
static bool printer_saved;

static pthread_mutex_t unclosed_lock = PTHREAD_MUTEX_INITIALIZER; /* is taken inside `lock` */
static buffer unclosed;

static void take_locks(void) {
    pthread_mutex_lock(&lock);
    pthread_mutex_lock(&unclosed_lock);
}

static void drop_locks(void) {
    pthread_mutex_unlock(&unclosed_lock);
    pthread_mutex_unlock(&lock);
}

static bool take_lock_soon(void) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += STALLED_SECONDS;
    return pthread_mutex_timedlock(&lock, &deadline) == 0;
}

/* HDF5's own exit handler comes next, and would wait for ever for a thread whose read has stalled
 * inside it. The handlers behind that one would never have their turn either way. */
static void pass_stalled_read(int exit_status, void *unused) {
    (void)unused;
    if (take_lock_soon()) {
        pthread_mutex_unlock(&lock);
        return;
    }
    fflush(NULL);
    _exit(exit_status);
}

static void guard_forks_and_exit(void) {
    pthread_atfork(take_locks, drop_locks, drop_locks);
    H5open(); /* which registers its handler before ours */
    on_exit(pass_stalled_read, NULL);
}

static void silence_errors(void) {
    printer_saved = H5Eget_auto2(H5E_DEFAULT, &saved_printer, &saved_context) >= 0;
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

void hdf5_enter(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_forks_and_exit);
    pthread_mutex_lock(&lock);
    silence_errors();
}

bool hdf5_enter_soon(void) {
    bool has_lock = take_lock_soon();
    if (has_lock)
        silence_errors();
    return has_lock;
}

void hdf5_close_later(hid_t id) {
    pthread_mutex_lock(&unclosed_lock);
    buffer_append(&unclosed, &id, sizeof id, NULL); /* or else it stays open */
    pthread_mutex_unlock(&unclosed_lock);
}

void hdf5_leave(void) {
    pthread_mutex_lock(&unclosed_lock);
    buffer ids = unclosed;
    unclosed = (buffer){0};
    pthread_mutex_unlock(&unclosed_lock);
    for (int64_t i = 0; i < BUFFER_COUNT(ids, hid_t); i++)
        hdf5_close(BUFFER_ITEMS(ids, hid_t)[i]);
    buffer_free(&ids);
    if (printer_saved)
        H5Eset_auto2(H5E_DEFAULT, saved_printer, saved_context);
    pthread_mutex_unlock(&lock);
}

hdf5_version hdf5_get_version(void) {
    unsigned major = H5_VERS_MAJOR, minor = H5_VERS_MINOR, release = H5_VERS_RELEASE;
    H5get_libversion(&major, &minor, &release);
    hdf5_version version;
    snprintf(version.text, sizeof version.text, "%u.%u.%u", major, minor, release);
    return version;
}

typedef struct {
    collate_error *error;
    bool is_about_version, is_about_storage;
} explanation;

static herr_t append_reason(unsigned depth, const H5E_error2_t *entry, void *context) {
    explanation *found = context;
    if (depth == 0 && entry->desc) {
        error_append(found->error, ": %s", entry->desc);
        found->is_about_version =
            strstr(entry->desc, "version n") || strstr(entry->desc, "bad version");
        found->is_about_storage = entry->maj_num == H5E_IO && entry->min_num == H5E_READERROR;
    }
    return 0;
}

bool hdf5_explain(collate_status status, const char *what, collate_error *error) {
    explanation found = {.error = error};
    error_set(error, status, "%s", what);
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, append_reason, &found);
    if (found.is_about_version)
        error_append(error,
                     ". The file is damaged, or has a newer format version than the installed "
                     "HDF5 %s reads. Write it without libver=\"latest\", or build libcollate with "
                     "a newer HDF5",
                     hdf5_get_version().text);
    if (found.is_about_storage && error)
        error->status = COLLATE_ERROR_IO;
    return found.is_about_storage;
}

void hdf5_close(hid_t id) {
    if (id >= 0)
        H5Idec_ref(id);
}

/* HDF5 opens by name, and a writer may have put another file there meanwhile. */
static collate_status check_same_file(hid_t file, int fd, collate_error *error) {
    void *handle;
    struct stat ours, theirs;
    if (H5Fget_vfd_handle(file, H5P_DEFAULT, &handle) < 0)
        return FAIL_HDF5(error, COLLATE_ERROR_IO, "HDF5 cannot read it");
    if (fstat(fd, &ours) != 0 || fstat(*(int *)handle, &theirs) != 0)
        return FAIL_ERRNO(error, "cannot read");
    if (ours.st_ino != theirs.st_ino || ours.st_dev != theirs.st_dev)
        return FAIL(error, COLLATE_ERROR_IO, "it was replaced while it was being opened");
    return COLLATE_OK;
}

collate_status hdf5_open_file(const char *path, int fd, hid_t *file, collate_error *error) {
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    *file = H5I_INVALID_HID;
    if (access >= 0 && H5Pset_fapl_sec2(access) >= 0 &&
        H5Pset_file_locking(access, false, true) >= 0)
        *file = H5Fopen(path, H5F_ACC_RDONLY, access);
    collate_status status = COLLATE_OK;
    if (*file < 0) {
        status = FAIL_HDF5(error, COLLATE_ERROR_DATA, "HDF5 cannot open it");
        /* If the program has it open too, recent versions insist on the same locking. */
        *file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
    }
    if (*file >= 0)
        status = check_same_file(*file, fd, error);
    hdf5_close(access);
    return status;
}

/* HDF5 would copy an image twice. With these, each copy is the map itself. */
static void *lend_image(size_t bytes, H5FD_file_image_op_t op, void *map) {
    (void)bytes, (void)op;
    return map;
}

static void *skip_copy(void *to, const void *from, size_t bytes, H5FD_file_image_op_t op,
                       void *map) {
    (void)from, (void)bytes, (void)op, (void)map;
    return to;
}

static herr_t keep_image(void *image, H5FD_file_image_op_t op, void *map) {
    (void)image, (void)op, (void)map;
    return 0;
}

static void *share_context(void *map) {
    return map;
}

static herr_t keep_context(void *map) {
    (void)map;
    return 0;
}

collate_status hdf5_open_map(const file_map *map, hid_t *file, collate_error *error) {
    void *data = (void *)map->data;
    H5FD_file_image_callbacks_t lent = {lend_image,    skip_copy,    NULL, keep_image,
                                        share_context, keep_context, data};
    char name[64]; /* which no file may have, and by which HDF5 tells images apart */
    snprintf(name, sizeof name, "/dev/null/%p", data);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    *file = H5I_INVALID_HID;
    if (access >= 0 && H5Pset_fapl_core(access, 1, false) >= 0 &&
        H5Pset_file_image_callbacks(access, &lent) >= 0 &&
        H5Pset_file_image(access, data, (size_t)map->bytes) >= 0)
        *file = H5Fopen(name, H5F_ACC_RDONLY, access);
    collate_status status =
        *file < 0 ? FAIL_HDF5(error, COLLATE_ERROR_DATA, "HDF5 cannot open it") : COLLATE_OK;
    hdf5_close(access);
    return status;
}

collate_status hdf5_renew_file(hid_t file, int fresh, collate_error *error) {
    void *handle;
    if (H5Fget_vfd_handle(file, H5P_DEFAULT, &handle) < 0)
        return FAIL_HDF5(error, COLLATE_ERROR_IO, "HDF5 cannot open it again");
    int kept = *(int *)handle;
    /* Some builds of HDF5 remember where the descriptor stands. */
    if (lseek(fresh, lseek(kept, 0, SEEK_CUR), SEEK_SET) < 0)
        return FAIL_ERRNO(error, "cannot open again");
    return file_renew(kept, fresh, error);
}

static hid_t make_short_float(size_t exponent_bits) {
    size_t mantissa_bits = 15 - exponent_bits;
    hid_t type = H5Tcopy(H5T_IEEE_F32LE);
    if (type >= 0 && H5Tset_fields(type, 15, mantissa_bits, exponent_bits, 0, mantissa_bits) >= 0 &&
        H5Tset_size(type, 2) >= 0 &&
        H5Tset_ebias(type, ((size_t)1 << (exponent_bits - 1)) - 1) >= 0)
        return type;
    hdf5_close(type);
    return H5I_INVALID_HID;
}

static hid_t make_bool(void) {
    static const int8_t no = 0, yes = 1;
    hid_t type = H5Tenum_create(H5T_STD_I8LE);
    if (type >= 0 && H5Tenum_insert(type, "FALSE", &no) >= 0 &&
        H5Tenum_insert(type, "TRUE", &yes) >= 0)
        return type;
    hdf5_close(type);
    return H5I_INVALID_HID;
}

hid_t hdf5_make_type(collate_dtype dtype) {
    switch (dtype) {
    case COLLATE_BOOL: return make_bool();
    case COLLATE_INT8: return H5Tcopy(H5T_STD_I8LE);
    case COLLATE_INT16: return H5Tcopy(H5T_STD_I16LE);
    case COLLATE_INT32: return H5Tcopy(H5T_STD_I32LE);
    case COLLATE_INT64: return H5Tcopy(H5T_STD_I64LE);
    case COLLATE_UINT16: return H5Tcopy(H5T_STD_U16LE);
    case COLLATE_UINT32: return H5Tcopy(H5T_STD_U32LE);
    case COLLATE_UINT64: return H5Tcopy(H5T_STD_U64LE);
    case COLLATE_FLOAT16: return make_short_float(5);
    case COLLATE_BFLOAT16: return make_short_float(8);
    case COLLATE_FLOAT32: return H5Tcopy(H5T_IEEE_F32LE);
    case COLLATE_FLOAT64: return H5Tcopy(H5T_IEEE_F64LE);
    default: return H5Tcopy(H5T_STD_U8LE);
    }
}
