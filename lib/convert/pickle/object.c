#include "convert/pickle/object.h"

#include <string.h>

#include "base/element.h"
#include "base/size.h"
#include "convert/pickle/opcodes.h"

py_file py_file_open(conversion *run, const char *path, int64_t size) {
    return (py_file){run, &run->arena, path, .budget = files_expansion_limit(size)};
}

void py_file_close(py_file *file) {
    string_set_free(&file->storage_keys);
    buffer_free(&file->storages);
}

collate_status py_spend(py_file *file, int64_t bytes, collate_error *error) {
    file->budget = bytes > file->budget ? -1 : file->budget - bytes;
    if (file->budget < 0)
        return FAIL(error, COLLATE_ERROR_DATA, "it expands to more than " EXPANSION_LIMIT_TEXT);
    return COLLATE_OK;
}

py *py_new(py_file *file, py value) {
    return arena_copy(file->arena, &value, sizeof value);
}

collate_status py_append(py_file *file, py *container, py *const *items, int64_t count,
                         collate_error *error) {
    if (count == 0)
        return COLLATE_OK;
    if (container->count + count > container->capacity) {
        int64_t capacity = size_max(container->count + count, 2 * container->capacity);
        int64_t bytes = size_mul(capacity, sizeof(void *));
        void *larger;
        TRY(py_spend(file, bytes, error));
        TRY(arena_reserve(file->arena, bytes, &larger, error));
        if (container->count > 0)
            memcpy(larger, container->items, (size_t)container->count * sizeof(void *));
        container->items = larger;
        container->capacity = capacity;
    }
    memcpy(container->items + container->count, items, (size_t)count * sizeof(void *));
    container->count += count;
    return COLLATE_OK;
}

bool py_is_sequence(const py *object) {
    return object->kind == PY_LIST || object->kind == PY_TUPLE;
}

const char *py_describe(const py *object) {
    static const char *const names[] = {
        [PY_NONE] = "None",      [PY_BOOL] = "a bool",
        [PY_INT] = "an integer", [PY_HUGE_INT] = "an integer beyond 64 bits",
        [PY_FLOAT] = "a number", [PY_STR] = "a string",
        [PY_BYTES] = "bytes",    [PY_LIST] = "a list",
        [PY_TUPLE] = "a tuple",  [PY_DICT] = "a dict",
        [PY_SET] = "a set",      [PY_NUMBERS] = "a number",
        [PY_GLOBAL] = "a class", [PY_DTYPE] = "a dtype",
        [PY_ARRAY] = "an array", [PY_STORAGE] = "a storage"};
    return names[object->kind];
}

const char *py_read_number(const char *at, const char *end, py *number) {
    if (end - at > 9 && (uint8_t)*at == OP_FRAME)
        at += 9;
    int opcode = at < end ? (uint8_t)*at : 0;
    size_t size = opcode == OP_BINFLOAT  ? 8
                  : opcode == OP_BININT  ? 4
                  : opcode == OP_BININT2 ? 2
                                         : opcode == OP_BININT1;
    if (size == 0 || (size_t)(end - at) <= size)
        return NULL;
    uint64_t bits = 0;
    memcpy(&bits, at + 1, size);
    if (opcode == OP_BINFLOAT)
        *number = (py){PY_FLOAT, .real = double_from_bits(__builtin_bswap64(bits))};
    else
        *number = (py){PY_INT, .integer = (int32_t)bits};
    return at + 1 + size;
}

int64_t py_length(const py *object) {
    if (object->kind == PY_ARRAY)
        return object->array->ndim > 0 ? object->array->shape[0] : -1;
    if (!py_is_sequence(object))
        return -1;
    int64_t length = 0;
    for (int64_t i = 0; i < object->count; i++)
        length += object->items[i]->kind == PY_NUMBERS ? object->items[i]->run_length : 1;
    return length;
}

collate_status py_expand(py_file *file, py *object, collate_error *error) {
    if (object->kind == PY_ARRAY)
        return py_array_check(file, object->array, error);
    if (object->kind != PY_LIST)
        return COLLATE_OK;
    bool has_runs = false;
    for (int64_t i = 0; i < object->count; i++)
        has_runs |= object->items[i]->kind == PY_NUMBERS;
    TRY(py_spend(file, object->count, error));
    py expanded = {.kind = PY_LIST};
    for (int64_t i = 0; has_runs && i < object->count; i++) {
        py *each = object->items[i], number;
        if (each->kind != PY_NUMBERS) {
            TRY(py_append(file, &expanded, &each, 1, error));
            continue;
        }
        const char *at = each->opcodes.data, *end = at + each->opcodes.size;
        while ((at = py_read_number(at, end, &number)))
            TRY(py_append(file, &expanded, (py *[]){py_new(file, number)}, 1, error));
    }
    if (has_runs)
        *object = expanded;
    return COLLATE_OK;
}

py *py_row(py_file *file, const py *object, int64_t index) {
    if (object->kind != PY_ARRAY)
        return object->items[index];
    py_array *row = arena_copy(file->arena, object->array, sizeof *row);
    row->offset = size_add(row->offset, size_mul(index, row->strides[0]));
    row->ndim--;
    row->shape++;
    row->strides++;
    return py_new(file, (py){PY_ARRAY, .array = row});
}
