/* Reading the bytes, arrays and strings that stay in a pickle's file. */
#include <stdlib.h>
#include <string.h>

#include "base/convert.h"
#include "base/size.h"
#include "convert/pickle/object.h"
#include "convert/strided.h"

enum { MARK_SHIFT = 12 };

py_bytes *py_bytes_new(py_file *file, span stored, bool is_latin1) {
    return arena_copy(file->arena, &(py_bytes){.stored = stored, .is_latin1 = is_latin1},
                      sizeof(py_bytes));
}

static bool ends_character(char byte) {
    return (uint8_t)byte < 0xc0;
}

static span skip_latin1(span text, int64_t count) {
    for (; count > 0 && text.size > 0; text.data++, text.size--)
        count -= ends_character(*text.data);
    return text;
}

py_bytes py_bytes_after(const py_bytes *bytes, int64_t count) {
    int64_t plain = size_min(count, bytes->stored.size);
    return (py_bytes){.is_latin1 = bytes->is_latin1,
                      .stored = bytes->is_latin1 ? skip_latin1(bytes->stored, count)
                                                 : (span){bytes->stored.data + plain,
                                                          bytes->stored.size - plain}};
}

/* No branch depends on the data, which is as good as random. */
static collate_status decode_latin1(span text, int64_t most, arena *memory, span *decoded,
                                    collate_error *error) {
    most = size_min(most, text.size);
    void *block;
    TRY(arena_reserve(memory, most, &block, error));
    uint8_t *into = block;
    const uint8_t *from = (const uint8_t *)text.data;
    int64_t count = 0;
    unsigned previous = 0, beyond = 0;
    for (int64_t i = 0; i < text.size && count < most; i++) {
        unsigned byte = from[i];
        into[count] = (uint8_t)(byte | (previous & previous >> 6 & byte >> 7) << 6);
        count += byte < 0xc0;
        beyond |= byte + (0x100 - 0xc4);
        previous = byte;
    }
    *decoded = (span){block, count};
    return beyond < 0x100 ? COLLATE_OK
                          : FAIL(error, COLLATE_ERROR_DATA, "the pickle's bytes are damaged");
}

collate_status py_bytes_head(const py_bytes *bytes, int64_t most, arena *memory, span *head,
                             collate_error *error) {
    *head = (span){bytes->stored.data, size_min(most, bytes->stored.size)};
    return bytes->is_latin1 ? decode_latin1(bytes->stored, most, memory, head, error) : COLLATE_OK;
}

py_dtype py_dtype_parse(const char *code) {
    static const char *const numbers[] = {
        [COLLATE_BOOL] = "b1",    [COLLATE_INT8] = "i1",    [COLLATE_INT16] = "i2",
        [COLLATE_INT32] = "i4",   [COLLATE_INT64] = "i8",   [COLLATE_UINT8] = "u1",
        [COLLATE_UINT16] = "u2",  [COLLATE_UINT32] = "u4",  [COLLATE_UINT64] = "u8",
        [COLLATE_FLOAT16] = "f2", [COLLATE_FLOAT32] = "f4", [COLLATE_FLOAT64] = "f8"};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (numbers[i] && strcmp(code, numbers[i]) == 0)
            return (py_dtype){ELEMENT_NUMBER, (collate_dtype)i,
                              .size = dtype_size((collate_dtype)i)};
    int64_t count = *code ? strtoll(code + 1, NULL, 10) : 0;
    if ((*code == 'S' || *code == 'U') && count >= 0 && count <= INT32_MAX)
        return (py_dtype){*code == 'S' ? ELEMENT_BYTES : ELEMENT_UNICODE,
                          .size = *code == 'S' ? count : 4 * count};
    const char *name = *code == 'c'                   ? "complex numbers"
                       : *code == 'V'                 ? "structures"
                       : *code == 'M' || *code == 'm' ? "times"
                       : *code == 'O'                 ? "objects"
                                                      : "an unknown type";
    return (py_dtype){*code == 'O' ? ELEMENT_OBJECT : ELEMENT_OTHER, .name = name};
}

py_array *py_array_new(py_file *file, py_dtype type, int ndim, const int64_t *shape,
                       bool is_fortran, py_bytes *bytes) {
    py_array *array = ARENA_NEW(file->arena, py_array);
    *array = (py_array){type,
                        bytes,
                        ndim,
                        0,
                        arena_copy(file->arena, shape, (size_t)ndim * sizeof *shape),
                        arena_zeros(file->arena, (size_t)ndim * sizeof *shape)};
    strided_row_major(ndim, shape, type.size, array->strides);
    for (int axis = 0; is_fortran && axis < ndim; axis++)
        array->strides[axis] = size_mul(type.size, size_product(shape, axis));
    return array;
}

/* The bytes from the array's first element to the end of its last. */
static int64_t extent_of(const py_array *array) {
    int64_t extent = array->type.size;
    for (int axis = 0; axis < array->ndim; axis++) {
        if (array->shape[axis] == 0)
            return 0;
        extent = size_add(extent, size_mul(array->shape[axis] - 1, array->strides[axis]));
    }
    return extent;
}

/* So that the rows of one large array are not each sought from its start. */
static void make_marks(py_file *file, py_bytes *bytes) {
    bytes->mark_count = (bytes->stored.size >> MARK_SHIFT) + 1;
    bytes->marks = arena_zeros(file->arena, (size_t)bytes->mark_count * sizeof *bytes->marks);
    span rest = bytes->stored;
    for (int64_t i = 0; i < bytes->mark_count; i++, rest = skip_latin1(rest, 1 << MARK_SHIFT))
        bytes->marks[i] = rest.data - bytes->stored.data;
}

collate_status py_array_check(py_file *file, const py_array *array, collate_error *error) {
    if (array->type.name)
        return FAIL(error, COLLATE_ERROR_RECORD, "it is an array of %s, which no field can hold",
                    array->type.name);
    int64_t extent = extent_of(array), nonzero = 1;
    for (int axis = 0; axis < array->ndim; axis++)
        nonzero = size_mul(nonzero, size_max(array->shape[axis], 1));
    if (!array->bytes || nonzero > SIZE_HUGE / 16 ||
        (extent > 0 && size_add(array->offset, extent) > array->bytes->stored.size))
        return FAIL(error, COLLATE_ERROR_RECORD, "the array is larger than its data");
    if (array->bytes->is_latin1 && array->offset > 0 && !array->bytes->marks) {
        TRY(py_spend(file, array->bytes->stored.size, error));
        make_marks(file, array->bytes);
    }
    int64_t bytes = size_mul(size_product(array->shape, array->ndim), array->type.size);
    return py_spend(file, array->bytes->is_latin1 ? size_max(bytes, extent) : bytes, error);
}

collate_status py_array_load(const py_array *array, job *work, collate_value *value,
                             collate_error *error) {
    const py_bytes *bytes = array->bytes;
    int64_t extent = extent_of(array), skip = extent > 0 ? array->offset : 0;
    py_bytes start = *bytes;
    if (bytes->marks) {
        int64_t mark = bytes->marks[skip >> MARK_SHIFT];
        start.stored = (span){bytes->stored.data + mark, bytes->stored.size - mark};
        skip %= 1 << MARK_SHIFT;
    }
    start = py_bytes_after(&start, skip);
    span data;
    TRY(py_bytes_head(&start, extent, &work->arena, &data, error));
    if (data.size < extent)
        return FAIL(error, COLLATE_ERROR_RECORD, "the array is larger than its data");
    value->data = data.data;
    if (array->type.kind != ELEMENT_NUMBER)
        return COLLATE_OK;
    value->dtype = array->type.dtype;
    value->ndim = array->ndim;
    memcpy(value->shape, array->shape, (size_t)array->ndim * sizeof *array->shape);
    return strided_gather(work, value, array->strides, array->type.is_big_endian, error);
}

bool py_is_text(const py *object) {
    return object->kind == PY_STR || object->kind == PY_BYTES ||
           (object->kind == PY_ARRAY && object->array->ndim == 0 &&
            (object->array->type.kind == ELEMENT_BYTES ||
             object->array->type.kind == ELEMENT_UNICODE));
}

static span encode_utf8(arena *memory, span wide, bool is_big_endian) {
    char *text = arena_zeros(memory, (size_t)wide.size), *into = text;
    for (int64_t i = 0; i < wide.size / 4; i++) {
        uint32_t code = (uint32_t)element_load(wide.data, COLLATE_UINT32, i);
        code = is_big_endian ? __builtin_bswap32(code) : code;
        code = code > 0x10ffff ? 0xd800 : code; /* which is refused later, as not UTF-8 */
        int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        *into++ = (char)((following ? 0xff80u >> following : 0) | code >> 6 * following);
        while (following-- > 0)
            *into++ = (char)(0x80 | (code >> 6 * following & 0x3f));
    }
    return (span){text, into - text};
}

static collate_status load_text(py_file *file, const py *object, job *work, span *text,
                                collate_error *error) {
    if (object->kind == PY_BYTES)
        return py_bytes_head(object->bytes, SIZE_HUGE, &work->arena, text, error);
    if (object->kind == PY_STR) {
        *text = object->text;
        return COLLATE_OK;
    }
    const py_dtype *type = &object->array->type;
    collate_value raw;
    TRY(py_array_check(file, object->array, error));
    TRY(py_array_load(object->array, work, &raw, error));
    *text = (span){raw.data, type->size};
    if (type->kind == ELEMENT_UNICODE)
        *text = encode_utf8(&work->arena, *text, type->is_big_endian);
    while (text->size > 0 && text->data[text->size - 1] == '\0')
        text->size--;
    return COLLATE_OK;
}

collate_status py_text(py_file *file, const py *object, const char **text, collate_error *error) {
    job work = {0};
    span found;
    collate_status status = load_text(file, object, &work, &found, error);
    if (status == COLLATE_OK)
        status = py_spend(file, found.size, error);
    if (status == COLLATE_OK && memchr(found.data, '\0', (size_t)found.size))
        status = FAIL(error, COLLATE_ERROR_RECORD, "it holds a zero byte, which text cannot");
    if (status == COLLATE_OK)
        *text = arena_text(file->arena, found.data, (size_t)found.size);
    arena_free(&work.arena);
    return status;
}

bool py_integer(py_file *file, const py *object, int64_t *value) {
    if (object->kind == PY_INT)
        *value = object->integer;
    if (object->kind != PY_ARRAY)
        return object->kind == PY_INT;
    const py_array *array = object->array;
    job work = {0};
    collate_value loaded;
    bool found = array->ndim == 0 && array->type.kind == ELEMENT_NUMBER &&
                 !dtype_is_float(array->type.dtype) &&
                 py_array_check(file, array, NULL) == COLLATE_OK &&
                 py_array_load(array, &work, &loaded, NULL) == COLLATE_OK;
    if (found)
        *value = element_as_integer(element_load(loaded.data, loaded.dtype, 0), loaded.dtype);
    arena_free(&work.arena);
    return found;
}
