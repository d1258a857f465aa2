#include "convert/pickle/fields.h"

#include <inttypes.h>
#include <string.h>

#include "base/convert.h"
#include "base/size.h"
#include "base/text.h"
#include "convert/audio.h"
#include "convert/classes.h"
#include "convert/formats/kaldi_matrix.h"
#include "convert/names.h"
#include "convert/roles.h"
#include "convert/text_file.h"

#define LOCATION_NAMES "feats feat arkname"

enum { COST_OF_FIELD = 256, COST_OF_ITEM = 16, LONGEST_TEXT_AS_BYTES = 1 << 20 };

/* ---- Blocks of numbers ---- */

static void meet_type(py_block *block, collate_dtype dtype) {
    block->dtype = block->has_dtype ? dtype_promote(block->dtype, dtype) : dtype;
    block->has_dtype = true;
}

static bool fits_block(py_file *file, const py *object, py_block *block, int axis) {
    if (py_spend(file, COST_OF_ITEM, NULL) != COLLATE_OK)
        return false;
    switch (object->kind) {
    case PY_BOOL: meet_type(block, COLLATE_BOOL); break;
    case PY_INT: meet_type(block, COLLATE_INT64); break;
    case PY_FLOAT: meet_type(block, COLLATE_FLOAT64); break;
    case PY_NUMBERS: meet_type(block, object->any_real ? COLLATE_FLOAT64 : COLLATE_INT64); break;
    case PY_ARRAY: {
        const py_array *array = object->array;
        if (array->type.kind != ELEMENT_NUMBER || array->ndim != block->ndim - axis)
            return false;
        meet_type(block, array->type.dtype);
        return memcmp(array->shape, block->shape + axis, (size_t)array->ndim * sizeof(int64_t)) ==
                   0 &&
               py_array_check(file, array, NULL) == COLLATE_OK;
    }
    case PY_LIST:
    case PY_TUPLE:
        if (axis == block->ndim || py_spend(file, object->count, NULL) != COLLATE_OK ||
            py_length(object) != block->shape[axis])
            return false;
        for (int64_t i = 0; i < object->count; i++)
            if (!fits_block(file, object->items[i], block, axis + 1))
                return false;
        return true;
    default: return false;
    }
    return axis == block->ndim;
}

bool py_measure(py_file *file, const py *object, py_block *block) {
    *block = (py_block){.dtype = COLLATE_FLOAT64};
    const py *first = object;
    for (; first && py_is_sequence(first); first = first->count > 0 ? first->items[0] : NULL) {
        if (block->ndim == MOST_VALUE_DIMS || py_spend(file, first->count, NULL) != COLLATE_OK)
            return false;
        block->shape[block->ndim++] = py_length(first);
    }
    for (int axis = 0; first && first->kind == PY_ARRAY && axis < first->array->ndim; axis++) {
        if (block->ndim == MOST_VALUE_DIMS)
            return false;
        block->shape[block->ndim++] = first->array->shape[axis];
    }
    return fits_block(file, object, block, 0);
}

const char *py_block_name(const py_block *block) {
    bool is_clip = block->ndim == 1 ||
                   (block->ndim == 2 && block->shape[0] <= 2 && block->shape[1] > 256) ||
                   (block->ndim == 2 && block->shape[1] <= 2 && block->shape[0] > 256);
    return is_clip ? "audio" : "feats";
}

static void put_number(char **into, collate_dtype dtype, const py *number) {
    bool is_real = number->kind == PY_FLOAT;
    uint64_t bits =
        element_convert(is_real ? double_to_bits(number->real) : (uint64_t)number->integer,
                        is_real ? COLLATE_FLOAT64 : COLLATE_INT64, dtype, false);
    if (dtype_size(dtype) == sizeof bits)
        memcpy(*into, &bits, sizeof bits);
    else
        memcpy(*into, &bits, (size_t)dtype_size(dtype));
    *into += dtype_size(dtype);
}

static collate_status fill_block(const py *object, job *work, collate_dtype dtype, char **into,
                                 collate_error *error) {
    if (py_is_sequence(object)) {
        for (int64_t i = 0; i < object->count; i++)
            TRY(fill_block(object->items[i], work, dtype, into, error));
    } else if (object->kind == PY_ARRAY) {
        collate_value part;
        TRY(py_array_load(object->array, work, &part, error));
        int64_t count = size_product(part.shape, part.ndim);
        convert_elements(*into, dtype, part.data, part.dtype, count, false);
        *into += count * dtype_size(dtype);
    } else if (object->kind == PY_NUMBERS) {
        const char *at = object->opcodes.data, *end = at + object->opcodes.size;
        for (py number; (at = py_read_number(at, end, &number));)
            put_number(into, dtype, &number);
        work->bytes += object->opcodes.size;
    } else {
        put_number(into, dtype, object);
    }
    return COLLATE_OK;
}

static collate_status load_block(const void *data, job *work, collate_value *value,
                                 collate_error *error) {
    const py *object = data;
    if (object->kind == PY_ARRAY)
        return py_array_load(object->array, work, value, error);
    void *memory;
    TRY(arena_reserve(&work->arena,
                      size_mul(size_product(value->shape, value->ndim), dtype_size(value->dtype)),
                      &memory, error));
    value->data = memory;
    return fill_block(object, work, value->dtype, &(char *){memory}, error);
}

static collate_status add_block(py_file *file, item *into, const char *name, const py *object,
                                const py_block *block, collate_error *error) {
    if (object->kind != PY_ARRAY)
        TRY(py_spend(file,
                     size_mul(size_product(block->shape, block->ndim), dtype_size(block->dtype)),
                     error));
    field made = field_of_array(file->conversion, block->dtype, block->ndim, block->shape, object);
    made.load = load_block;
    item_add_field(file->conversion, into, name, made);
    return COLLATE_OK;
}

/* ---- Other values ---- */

const char *py_name(py_file *file, const py *object) {
    const char *text;
    int64_t integer;
    if (py_integer(file, object, &integer))
        return arena_format(file->arena, "%" PRId64, integer);
    return py_is_text(object) && py_text(file, object, &text, NULL) == COLLATE_OK ? text : NULL;
}

/* A file is the main audio, unless audio_fields names it or, for NAME.bytes, its dict. */
static void add_audio_file(conversion *run, item *into, const char *name, span bytes) {
    audio_source source = {.bytes = bytes};
    const char *dot = strrchr(name, '.');
    if (dot && strcmp(dot, ".bytes") == 0 && !roles_name_audio(run, name))
        name = arena_text(&run->arena, name, (size_t)(dot - name));
    if (roles_name_audio(run, name))
        item_add_field(run, into, name, field_of_audio(run, source));
    else
        item_add_audio(run, into, source);
}

/* Python 2's strings, and NumPy's of type S, are bytes in some encoding. */
static collate_status recode(py_file *file, const py *object, const char **text,
                             collate_error *error) {
    bool is_bytes = object->kind == PY_BYTES ||
                    (object->kind == PY_ARRAY && object->array->type.kind == ELEMENT_BYTES);
    if (!is_bytes || (!file->conversion->request.encoding && text_is_utf8(*text)))
        return COLLATE_OK;
    char *decoded = NULL;
    collate_status status = text_decode(file->conversion, file->arena,
                                        (span){*text, (int64_t)strlen(*text)}, &decoded, error);
    *text = decoded;
    return status == COLLATE_ERROR_DATA ? COLLATE_ERROR_RECORD : status;
}

/* Bytes are an audio file, as Hugging Face keeps one, or text, as in Python 2. */
static collate_status add_bytes(py_file *file, item *into, const char *name, const py *object,
                                collate_error *error) {
    span head;
    const char *text;
    TRY(py_bytes_head(object->bytes, 16, file->arena, &head, error));
    if (audio_has_signature(head)) {
        TRY(py_spend(file, object->bytes->stored.size, error));
        TRY(py_bytes_head(object->bytes, SIZE_HUGE, file->arena, &head, error));
        add_audio_file(file->conversion, into, name, head);
    } else if (object->bytes->stored.size <= LONGEST_TEXT_AS_BYTES &&
               py_text(file, object, &text, NULL) == COLLATE_OK &&
               (text_is_utf8(text) || file->conversion->request.encoding ||
                name_is_in(name, LABEL_NAMES " " TRANSCRIPT_NAMES))) {
        TRY(recode(file, object, &text, error));
        item_add_text(file->conversion, into, name, text);
    } else {
        item_leave_out(file->conversion, into, name,
                       "bytes that are neither text nor an audio file");
    }
    return COLLATE_OK;
}

static collate_status add_text(py_file *file, item *into, const char *name, const py *object,
                               collate_error *error) {
    const char *text;
    if (name_is_in(name, LOCATION_NAMES) && (text = py_name(file, object)) &&
        kaldi_is_location(text)) {
        item_add_matrix(file->conversion, into, text, file->path);
        return COLLATE_OK;
    }
    if (object->kind == PY_BYTES)
        return add_bytes(file, into, name, object, error);
    TRY(py_text(file, object, &text, error));
    TRY(recode(file, object, &text, error));
    item_add_text(file->conversion, into, name, text);
    return COLLATE_OK;
}

/* Words or phones in a list become a transcript, which --tokens can take. */
static collate_status add_words(py_file *file, item *into, const char *name, py *list,
                                collate_error *error) {
    TRY(py_expand(file, list, error));
    int64_t count = py_length(list);
    TRY(py_spend(file, size_mul(count, COST_OF_FIELD), error));
    bool are_classes = classes_are_several(file->conversion, name);
    buffer joined = {0};
    collate_status status = COLLATE_OK;
    for (int64_t i = 0; i < count && status == COLLATE_OK; i++) {
        const py *each = py_row(file, list, i);
        const char *word, *space = i > 0 ? " " : "";
        status = py_is_text(each) ? py_text(file, each, &word, error) : COLLATE_END;
        if (status == COLLATE_OK)
            status = recode(file, each, &word, error);
        if (status == COLLATE_OK)
            classes_append(&joined, are_classes ? LABEL_NAME_MARK : space, word);
    }
    if (status == COLLATE_OK) {
        classes_add_joined(file->conversion, into, name, classes_keep(file->conversion, &joined),
                           count > 1);
    } else if (status == COLLATE_END) {
        item_leave_out(file->conversion, into, name, "a list that is not a block of numbers");
    }
    buffer_free(&joined);
    return status == COLLATE_END ? COLLATE_OK : status;
}

static collate_status add_leaf(py_file *file, item *into, const char *name, py *object,
                               collate_error *error) {
    py_block block;
    if (object->kind == PY_NONE)
        item_add_absent(file->conversion, into, name);
    else if (py_is_text(object))
        return add_text(file, into, name, object, error);
    else if (py_measure(file, object, &block))
        return add_block(file, into, name, object, &block, error);
    else if (object->kind == PY_ARRAY && object->array->ndim > MOST_VALUE_DIMS)
        return FAIL(error, COLLATE_ERROR_RECORD, "it has more than %d axes, which is the limit",
                    MOST_VALUE_DIMS);
    else if (py_is_sequence(object) || object->kind == PY_ARRAY)
        return add_words(file, into, name, object, error);
    else
        item_leave_out(file->conversion, into, name, py_describe(object));
    return COLLATE_OK;
}

static collate_status add_nested(py_file *file, item *into, const char *name, py *object, int depth,
                                 collate_error *error) {
    TRY(py_spend(file, COST_OF_FIELD + (name ? (int64_t)strlen(name) : 0), error));
    if (object->kind != PY_DICT) {
        collate_status status = add_leaf(file, into, name ? name : "value", object, error);
        if (status != COLLATE_ERROR_RECORD)
            return status == COLLATE_OK ? py_spend(file, 0, error) : status;
        item_reject(file->conversion, into, "field \"%s\": %s", name ? name : "value",
                    error->message);
        return COLLATE_OK;
    }
    if (depth > MOST_NESTING)
        item_reject(file->conversion, into,
                    "it is nested more than %d deep, which is the limit, or holds itself",
                    MOST_NESTING);
    if (name && object->count == 0)
        item_add_absent(file->conversion, into, name);
    for (int64_t i = 0; i < object->count && !into->problem; i += 2) {
        const char *member = py_name(file, object->items[i]);
        py *value = object->items[i + 1];
        if (!member)
            item_reject(file->conversion, into, "one of its dicts has %s as a key",
                        py_describe(object->items[i]));
        else
            TRY(add_nested(file, into, field_name(file->conversion, into, name, member), value,
                           depth + 1, error));
    }
    return COLLATE_OK;
}

collate_status item_add_object(py_file *file, item *into, const char *name, py *object,
                               collate_error *error) {
    return add_nested(file, into, name, object, 1, error);
}
