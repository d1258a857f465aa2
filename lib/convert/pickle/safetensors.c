/* safetensors files: the size of a header, that header as JSON, and the arrays' bytes. */
#include <jansson.h>
#include <string.h>

#include "base/dtype.h"
#include "base/size.h"
#include "convert/input.h"
#include "convert/pickle/record.h"

#define METADATA "__metadata__"

enum { HEADER_AT = 8, LARGEST_HEADER = 100000000 /* as the format has it */ };

static py_dtype parse_dtype(const char *code) {
    static const char *const codes[] = {
        [COLLATE_BOOL] = "BOOL",   [COLLATE_INT8] = "I8",       [COLLATE_INT16] = "I16",
        [COLLATE_INT32] = "I32",   [COLLATE_INT64] = "I64",     [COLLATE_UINT8] = "U8",
        [COLLATE_UINT16] = "U16",  [COLLATE_UINT32] = "U32",    [COLLATE_UINT64] = "U64",
        [COLLATE_FLOAT16] = "F16", [COLLATE_BFLOAT16] = "BF16", [COLLATE_FLOAT32] = "F32",
        [COLLATE_FLOAT64] = "F64"};
    for (collate_dtype dtype = 0; dtype < COUNT_OF(codes); dtype++)
        if (strcmp(code, codes[dtype]) == 0)
            return (py_dtype){ELEMENT_NUMBER, dtype, .size = dtype_size(dtype)};
    return (py_dtype){ELEMENT_OTHER, .name = "8-bit floats or another rare type"};
}

/* NULL if the entry is damaged, or lies outside `data`. */
static py *parse_tensor(py_file *file, json_t *entry, span data) {
    const char *code;
    json_t *sizes;
    json_int_t first, end;
    if (json_unpack(entry, "{s:s,s:o,s:[II!]}", "dtype", &code, "shape", &sizes, "data_offsets",
                    &first, &end) != 0 ||
        !json_is_array(sizes) || json_array_size(sizes) > COLLATE_MAX_DIMS || first < 0 ||
        end < first || end > data.size)
        return NULL;
    int64_t shape[COLLATE_MAX_DIMS];
    int ndim = (int)json_array_size(sizes);
    for (int axis = 0; axis < ndim; axis++) {
        json_t *size = json_array_get(sizes, (size_t)axis);
        shape[axis] = json_integer_value(size);
        if (!json_is_integer(size) || shape[axis] < 0)
            return NULL;
    }
    py_dtype type = parse_dtype(code);
    if (!type.name && size_mul(size_product(shape, ndim), type.size) != end - first)
        return NULL;
    py_bytes *bytes = py_bytes_new(file, (span){data.data + first, end - first}, false);
    return py_new(file,
                  (py){PY_ARRAY, .array = py_array_new(file, type, ndim, shape, false, bytes)});
}

/* Of the metadata, only a sample rate is about the records. */
static void add_rates(conversion *run, json_t *metadata, item_range records) {
    const char *name;
    json_t *value;
    json_object_foreach (metadata, name, value) {
        if (!name_is_in(name, RATE_NAMES) || !json_is_string(value))
            continue;
        const char *rate = arena_format(&run->arena, "%s", json_string_value(value));
        for (int64_t i = 0; i < records.count; i++)
            if (!item_find(records.at[i], "sample_rate"))
                item_add_cell(run, records.at[i], "sample_rate", rate);
    }
}

static collate_status read_header(py_file *file, json_t *header, span data, collate_error *error) {
    py *arrays = py_new(file, (py){.kind = PY_DICT});
    const char *name;
    json_t *entry;
    json_object_foreach (header, name, entry) {
        if (strcmp(name, METADATA) == 0)
            continue;
        span own = {arena_format(file->arena, "%s", name), (int64_t)strlen(name)};
        py *pair[] = {py_new(file, (py){PY_STR, .text = own}), parse_tensor(file, entry, data)};
        if (!pair[1])
            return FAIL(error, COLLATE_ERROR_DATA,
                        "the safetensors file is damaged or cut off at \"%.200s\"", name);
        TRY(py_append(file, arrays, pair, 2, error));
    }
    int64_t first = items_count(file->conversion);
    TRY(py_read_arrays(file, arrays, "safetensors", error));
    add_rates(file->conversion, json_object_get(header, METADATA),
              items_from(file->conversion, first));
    return COLLATE_OK;
}

static collate_status read_bytes(conversion *run, const char *path, span bytes,
                                 collate_error *error) {
    int64_t size;
    if (!span_has(bytes, HEADER_AT, "{", 1))
        return COLLATE_END;
    memcpy(&size, bytes.data, sizeof size);
    if (size < 2 || size > LARGEST_HEADER)
        return COLLATE_END;
    int64_t left = bytes.size - HEADER_AT - size;
    json_t *header =
        left < 0 ? NULL
                 : json_loadb(bytes.data + HEADER_AT, (size_t)size, JSON_REJECT_DUPLICATES, NULL);
    if (!header)
        return FAIL(error, COLLATE_ERROR_DATA, "its safetensors header is damaged or cut off");
    py_file file = py_file_open(run, path, bytes.size);
    collate_status status =
        read_header(&file, header, (span){bytes.data + HEADER_AT + size, left}, error);
    if (status == COLLATE_ERROR_RECORD) /* but there is no record to skip */
        status = error->status = COLLATE_ERROR_DATA;
    py_file_close(&file);
    json_decref(header);
    return status;
}

const input_format safetensors_format = {.read_bytes = read_bytes};
