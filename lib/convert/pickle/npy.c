/* NumPy's .npy files: a header in the form of a Python dict, then the values. */
#include <stdlib.h>
#include <string.h>

#include "convert/pickle/fields.h"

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
    if (bytes.size < start)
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

void item_add_npy(conversion *run, item *into, const char *name, span bytes) {
    py_file file = py_file_open(run, into->file, bytes.size);
    py_block block = {0};
    py_array *array = parse(&file, bytes, &block);
    collate_error error;
    if (!array)
        item_reject(run, into, "its .npy file has a damaged header");
    else if (item_add_object(&file, into, name ? name : py_block_name(&block),
                             py_new(&file, (py){PY_ARRAY, .array = array}), &error) != COLLATE_OK)
        item_reject(run, into, "its .npy file: %s", error.message);
    py_file_close(&file);
}
