#include "dataset/hdf5_access.h"

#include <pthread.h>

/* Not every build of HDF5 has a lock of its own. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static H5E_auto2_t saved_printer;
static void *saved_context;
static bool printer_saved;

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void drop_lock(void) {
    pthread_mutex_unlock(&lock);
}

static void guard_forks(void) {
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

void hdf5_enter(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_forks);
    take_lock();
    printer_saved = H5Eget_auto2(H5E_DEFAULT, &saved_printer, &saved_context) >= 0;
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

void hdf5_leave(void) {
    if (printer_saved)
        H5Eset_auto2(H5E_DEFAULT, saved_printer, saved_context);
    drop_lock();
}

static herr_t append_reason(unsigned depth, const H5E_error2_t *entry, void *error) {
    if (depth == 0 && entry->desc)
        error_append(error, ": %s", entry->desc);
    return 0;
}

void hdf5_explain(collate_status status, const char *what, collate_error *error) {
    error_set(error, status, "%s", what);
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, append_reason, error);
}

void hdf5_close(hid_t id) {
    if (id >= 0)
        H5Idec_ref(id);
}

collate_status hdf5_open_file(const char *path, hid_t *file, collate_error *error) {
    collate_status status = COLLATE_OK;
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    *file = H5I_INVALID_HID;
    if (access >= 0 && H5Pset_fapl_sec2(access) >= 0 &&
        H5Pset_file_locking(access, false, true) >= 0)
        *file = H5Fopen(path, H5F_ACC_RDONLY, access);
    if (*file < 0)
        status = FAIL_HDF5(error, COLLATE_ERROR_DATA, "HDF5 cannot open it");
    hdf5_close(access);
    return status;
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
