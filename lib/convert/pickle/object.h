/* Python's objects, as far as a pickle of data has them. Large contents stay in the file. */
#pragma once

#include "convert/files.h"
#include "convert/item.h"

typedef enum {
    PY_NONE,
    PY_BOOL,
    PY_INT,
    PY_HUGE_INT, /* beyond 64 bits */
    PY_FLOAT,
    PY_STR,
    PY_BYTES,
    PY_LIST,
    PY_TUPLE,
    PY_DICT, /* its items are keys and values in turn */
    PY_SET,
    PY_NUMBERS, /* in a list, a run of number opcodes that stands for many items */
    PY_GLOBAL,
    PY_DTYPE,
    PY_ARRAY, /* a NumPy array or scalar, or a torch tensor */
    PY_STORAGE
} py_kind;

typedef enum {
    ELEMENT_NUMBER,
    ELEMENT_BYTES,
    ELEMENT_UNICODE,
    ELEMENT_OBJECT,
    ELEMENT_OTHER
} element_kind;

typedef struct {
    element_kind kind;
    collate_dtype dtype; /* of a number */
    int64_t size;
    bool is_big_endian;
    const char *name; /* of a kind that no field can have */
} py_dtype;

/* Bytes in the file. Protocol 2 stores each as a Latin-1 character in UTF-8. */
typedef struct {
    span stored;
    bool is_latin1;
    int64_t *marks; /* for Latin-1: where each 2^MARK_SHIFT bytes start; made on demand */
    int64_t mark_count;
    py_dtype type; /* of a torch storage */
} py_bytes;

typedef struct {
    py_dtype type;
    py_bytes *bytes; /* NULL until the array is built */
    int ndim;
    int64_t offset, *shape, *strides; /* offset and strides are in bytes, and not negative */
} py_array;

typedef struct py {
    py_kind kind;
    union {
        int64_t integer;
        double real;
        span text; /* UTF-8 */
        py_bytes *bytes;
        struct {
            struct py **items;
            int64_t count, capacity;
        };
        struct {
            span opcodes;
            int32_t run_length;
            bool any_real;
        };
        const struct py_global *global;
        py_dtype *dtype;
        py_array *array;
    };
} py;

/* What the reading of one file shares. */
typedef struct {
    conversion *conversion;
    arena *arena;
    const char *path;
    int64_t budget;  /* the bytes that its objects and records may still take */
    int64_t records; /* so far */
    string_set storage_keys;
    buffer storages; /* py *, by a key's number */
    bool has_storages, is_nested;
} py_file;

py_file py_file_open(conversion *conversion, const char *path, int64_t size);
void py_file_close(py_file *file);
/* Fails once the file has expanded beyond the limit. */
collate_status py_spend(py_file *file, int64_t bytes, collate_error *error);

py *py_new(py_file *file, py value);
collate_status py_append(py_file *file, py *container, py *const *items, int64_t count,
                         collate_error *error);
bool py_is_sequence(const py *object);
/* For messages: "a list". */
const char *py_describe(const py *object);

/* Reads one number opcode, passing over frames. NULL if there is none at `at`. */
const char *py_read_number(const char *at, const char *end, py *number);

/* Lists, tuples and arrays of one or more axes have rows; anything else has -1 of them. */
int64_t py_length(const py *object);
/* Must come before py_row, and before a list's items are taken one by one. */
collate_status py_expand(py_file *file, py *object, collate_error *error);
py *py_row(py_file *file, const py *object, int64_t index);

/* ---- Bytes and arrays ---- */

py_bytes *py_bytes_new(py_file *file, span stored, bool is_latin1);
/* The bytes that are left after the first `count`. */
py_bytes py_bytes_after(const py_bytes *bytes, int64_t count);
/* Up to `most` bytes from the start. */
collate_status py_bytes_head(const py_bytes *bytes, int64_t most, arena *arena, span *head,
                             collate_error *error);

/* NumPy's "f4" or "U12". */
py_dtype py_dtype_parse(const char *code);
py_array *py_array_new(py_file *file, py_dtype type, int ndim, const int64_t *shape,
                       bool is_fortran, py_bytes *bytes);
/* Checks that the array lies within its bytes, and readies it for py_array_load on any thread. */
collate_status py_array_check(py_file *file, const py_array *array, collate_error *error);
/* Gives dense values in the machine's byte order. Strings come as their raw bytes. */
collate_status py_array_load(const py_array *array, job *job, collate_value *value,
                             collate_error *error);

/* Strings, bytes, and NumPy's strings with no axes. */
bool py_is_text(const py *object);
collate_status py_text(py_file *file, const py *object, const char **text, collate_error *error);
/* False unless it is a Python integer or an array of one integer with no axes. */
bool py_integer(py_file *file, const py *object, int64_t *value);
