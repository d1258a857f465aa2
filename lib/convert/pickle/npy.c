/* NumPy's .npy files: a header in the form of a Python dict, then the values, or for an array of
 * objects a pickle. A .npz file is a zip file of them. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "convert/archive.h"
#include "convert/audio_source.h"
#include "convert/input.h"
#include "convert/pickle/fields.h"
#include "convert/pickle/machine.h"
#include "convert/pickle/record.h"

/* What follows the key in the header, or "". */
static const char *value_of(const char *header, const char *key) {
    const char *found = strstr(header, key);
    return found ? found + strlen(key) + strspn(found + strlen(key), ": ") : "";
}

static bool parse_shape(const char *text, py_block *block) {
    if (*text++ != '(')
        return false;
    for (char *end; *(text += strspn(text, ", ")) != ')'; text = end) {
        int64_t size = strtoll(text, &end, 10);
        if (end == text || size < 0 || block->ndim == MOST_VALUE_DIMS)
            return false;
        block->shape[block->ndim++] = size;
    }
    return true;
}

static py_array *parse(py_file *file, span bytes, py_block *block) {
    int64_t start = span_has(bytes, 6, "\1", 1) ? 10 : 12;
    uint32_t size = 0;
    if (bytes.size < start || !SPAN_STARTS_WITH(bytes, NPY_SIGNATURE))
        return NULL;
    memcpy(&size, bytes.data + 8, (size_t)start - 8);
    if (size > bytes.size - start)
        return NULL;
    const char *header = arena_text(file->arena, bytes.data + start, size);
    const char *code = value_of(header, "'descr'");
    if (strlen(code) < 2 || !parse_shape(value_of(header, "'shape'"), block))
        return NULL;
    py_dtype type = py_dtype_parse(
        *code == '\'' ? arena_text(file->arena, code + 2, strcspn(code + 2, "'")) : "V");
    type.is_big_endian = code[1] == '>';
    span data = {bytes.data + start + size, bytes.size - start - size};
    return py_array_new(file, type, block->ndim, block->shape,
                        *value_of(header, "'fortran_order'") == 'T',
                        py_bytes_new(file, data, false));
}

static collate_status read_object(py_file *file, span bytes, py **object, collate_error *error) {
    py_array *array = parse(file, bytes, &(py_block){0});
    if (!array)
        return FAIL(error, COLLATE_ERROR_DATA, "the .npy file has a damaged header");
    if (array->type.kind == ELEMENT_OBJECT)
        return py_unpickle(file, &array->bytes->stored, object, error);
    *object = py_new(file, (py){PY_ARRAY, .array = array});
    return COLLATE_OK;
}

void item_add_npy(conversion *run, item *into, const char *name, span bytes) {
    py_file file = py_file_open(run, into->file, bytes.size);
    py *object;
    py_block block;
    collate_error error;
    collate_status status = read_object(&file, bytes, &object, &error);
    if (status == COLLATE_OK && !name && object->kind != PY_DICT)
        name = py_measure(&file, object, &block) ? py_block_name(&block) : "feats";
    if (status == COLLATE_OK)
        status = item_add_object(&file, into, name, object, &error);
    if (status != COLLATE_OK)
        item_reject(run, into, "its .npy file: %s", error.message);
    py_file_close(&file);
}

/* ---- A file for each record ---- */

/* There may be millions of files, so none stays mapped. `data` is the array, without its bytes. */
static collate_status load_from_file(const void *data, job *work, collate_value *value,
                                     collate_error *error) {
    py_array array = *(const py_array *)data;
    int64_t size = array.bytes->stored.size;
    void *memory;
    int fd;
    TRY(arena_reserve(&work->arena, size, &memory, error));
    TRY(files_open(work->item->file, &fd, error));
    collate_status status = file_read_at(fd, memory, size, array.offset, error);
    close(fd);
    TRY(status);
    array.bytes = &(py_bytes){.stored = {memory, size}};
    array.offset = 0;
    return py_array_load(&array, work, value, error);
}

/* False unless the file is a sound array of numbers. */
static bool add_unread(conversion *run, item *into) {
    int fd;
    file_map map;
    files_depend_on(run, into->file);
    if (files_open(into->file, &fd, NULL) != COLLATE_OK)
        return false;
    collate_status status = file_map_open(fd, &map, NULL);
    close(fd);
    if (status != COLLATE_OK)
        return false;
    py_file file = py_file_open(run, into->file, map.bytes);
    py_block block = {0};
    py_array *array = parse(&file, (span){map.data, map.bytes}, &block);
    bool is_sound = array && array->type.kind == ELEMENT_NUMBER &&
                    py_array_check(&file, array, NULL) == COLLATE_OK;
    if (is_sound) {
        array->offset = array->bytes->stored.data - map.data;
        array->bytes->stored.data = NULL;
        field made = field_of_array(run, array->type.dtype, block.ndim, block.shape, array);
        made.load = load_from_file;
        item_add_field(run, into, py_block_name(&block), made);
    }
    py_file_close(&file);
    file_map_close(&map);
    return is_sound;
}

void npy_file_read(conversion *run, const char *path, const char *relative) {
    item *added = item_add(run, path, 0);
    item_name_after_file(run, added, relative, &(audio_source){.path = {.text = path}});
    span bytes;
    collate_error error;
    if (add_unread(run, added))
        note(run, "each .npy file is a record, and its array is \"%s\"", added->fields->name);
    else if (files_map(run, path, &bytes, &error) == COLLATE_OK)
        item_add_npy(run, added, NULL, bytes);
    else
        item_reject(run, added, "%s", error.message);
}

/* ---- A file of records ---- */

static bool ends_with_npy(span name) {
    return name.size >= 4 && span_has(name, name.size - 4, ".npy", 4);
}

static bool is_npz(span bytes) {
    enum { NAME_SIZE_AT = 26, NAME_AT = 30 }; /* in the header of the first member */
    uint16_t size;
    if (!SPAN_STARTS_WITH(bytes, ZIP_SIGNATURE) || bytes.size < NAME_AT)
        return false;
    memcpy(&size, bytes.data + NAME_SIZE_AT, sizeof size);
    return size <= bytes.size - NAME_AT && ends_with_npy((span){bytes.data + NAME_AT, size});
}

static collate_status read_members(py_file *file, const buffer *members, collate_error *error) {
    py *arrays = py_new(file, (py){.kind = PY_DICT});
    for (int64_t i = 0; i < BUFFER_COUNT(*members, archive_member); i++) {
        const archive_member *member = &BUFFER_ITEMS(*members, archive_member)[i];
        span name = {member->name, (int64_t)strlen(member->name)};
        py *pair[2];
        if (!ends_with_npy(name) || !member->bytes.data)
            return FAIL(error, COLLATE_ERROR_DATA,
                        "it starts like an npz file, but %s is no array. Unpack it", name.data);
        name.size -= 4;
        pair[0] = py_new(file, (py){PY_STR, .text = name});
        if (read_object(file, member->bytes, &pair[1], error) != COLLATE_OK) {
            error_prefix(error, "%s", member->name);
            return error->status;
        }
        TRY(py_append(file, arrays, pair, 2, error));
    }
    return py_read_arrays(file, arrays, "npz", error);
}

static collate_status read_npz(py_file *file, span bytes, collate_error *error) {
    buffer members = {0};
    collate_status status = archive_list(file->conversion, bytes, true, &members, error);
    if (status == COLLATE_OK)
        status = read_members(file, &members, error);
    buffer_free(&members);
    return status;
}

static collate_status read_lone_npy(py_file *file, span bytes, collate_error *error) {
    py *object;
    TRY(read_object(file, bytes, &object, error));
    if (object->kind != PY_ARRAY)
        return py_read_top(file, object, true, error);
    return FAIL(error, COLLATE_ERROR_DATA,
                "one .npy file does not say whether its rows are records. If each file is a "
                "record, give their folder. If each row is, pass them to libcollate.write");
}

static collate_status read_bytes(conversion *run, const char *path, span bytes,
                                 collate_error *error) {
    if (!is_npz(bytes) && !SPAN_STARTS_WITH(bytes, NPY_SIGNATURE))
        return COLLATE_END;
    py_file file = py_file_open(run, path, bytes.size);
    collate_status status = (is_npz(bytes) ? read_npz : read_lone_npy)(&file, bytes, error);
    if (status == COLLATE_ERROR_RECORD) /* but there is no record to skip */
        status = error->status = COLLATE_ERROR_DATA;
    py_file_close(&file);
    return status;
}

const input_format numpy_format = {.read_bytes = read_bytes};
