/* The classes and functions that a pickle may name, and what each would have made. */
#include <stdio.h>
#include <string.h>

#include "base/dtype.h"
#include "base/size.h"
#include "convert/pickle/machine.h"

typedef struct {
    py_file *file;
    py **at;
    int64_t count;
    py **result;
} call;

/* COLLATE_END means that the arguments are not what the real one takes. */
typedef collate_status (*maker_fn)(call call, collate_error *error);

struct py_global {
    const char *name;
    maker_fn make; /* NULL for one that is only passed around */
    py_dtype type; /* that torch means by it; its size is 0 if there is none */
};

static collate_status give(call with, py value) {
    *with.result = py_new(with.file, value);
    return COLLATE_OK;
}

static bool has(call with, int64_t position, py_kind kind) {
    return position < with.count && with.at[position]->kind == kind;
}

/* A short string, as Python 2 or 3 pickles it; "" for anything else. */
static const char *word_of(py_file *file, const py *object) {
    const char *text;
    return py_is_text(object) && py_text(file, object, &text, NULL) == COLLATE_OK ? text : "";
}

static collate_status read_sizes(py_file *file, const py *tuple, int64_t *sizes, int *count,
                                 collate_error *error) {
    if (tuple->kind != PY_TUPLE)
        return COLLATE_END;
    if (tuple->count > COLLATE_MAX_DIMS)
        return FAIL(error, COLLATE_ERROR_DATA, "an array has more than %d axes, which is the limit",
                    MOST_VALUE_DIMS);
    for (*count = 0; *count < tuple->count; ++*count)
        if (!py_integer(file, tuple->items[*count], &sizes[*count]) || sizes[*count] < 0)
            return COLLATE_END;
    return COLLATE_OK;
}

/* ---- Python's own ---- */

static collate_status make_dict(call with, collate_error *error) {
    (void)error;
    bool is_empty = with.count == 0 || has(with, 0, PY_GLOBAL) || has(with, 0, PY_NONE);
    return is_empty ? give(with, (py){.kind = PY_DICT}) : COLLATE_END;
}

static collate_status make_set(call with, collate_error *error) {
    (void)error;
    return give(with, (py){.kind = PY_SET}); /* no field can hold it, so its items do not matter */
}

static collate_status make_bytes(call with, collate_error *error) {
    (void)error;
    if (with.count == 0)
        return give(with, (py){PY_BYTES, .bytes = py_bytes_new(with.file, (span){"", 0}, false)});
    if (with.count == 1 && has(with, 0, PY_BYTES))
        return give(with, *with.at[0]);
    const char *encoding = with.count == 2 ? word_of(with.file, with.at[1]) : "";
    if (!has(with, 0, PY_STR) ||
        (strcmp(encoding, "latin1") != 0 && strcmp(encoding, "latin-1") != 0))
        return COLLATE_END;
    return give(with, (py){PY_BYTES, .bytes = py_bytes_new(with.file, with.at[0]->text, true)});
}

/* For wrappers that add nothing to their first argument. */
static collate_status make_first(call with, collate_error *error) {
    (void)error;
    if (!has(with, 0, PY_ARRAY) && !has(with, 0, PY_TUPLE))
        return COLLATE_END;
    *with.result = with.at[0];
    return COLLATE_OK;
}

/* ---- NumPy ---- */

static collate_status make_dtype(call with, collate_error *error) {
    (void)error;
    py_dtype type = py_dtype_parse(with.count > 0 ? word_of(with.file, with.at[0]) : "");
    return give(with, (py){PY_DTYPE, .dtype = arena_copy(with.file->arena, &type, sizeof type)});
}

static collate_status make_blank_array(call with, collate_error *error) {
    (void)error;
    return give(with, (py){PY_ARRAY, .array = py_array_new(with.file, py_dtype_parse("u1"), 0, NULL,
                                                           false, NULL)});
}

static collate_status make_scalar(call with, collate_error *error) {
    (void)error;
    if (!has(with, 0, PY_DTYPE) || !has(with, 1, PY_BYTES))
        return COLLATE_END;
    return give(with, (py){PY_ARRAY, .array = py_array_new(with.file, *with.at[0]->dtype, 0, NULL,
                                                           false, with.at[1]->bytes)});
}

/* The order "K" comes with the permutation that turns the stored axes into the array's. */
static collate_status permute_axes(py_file *file, py_array *array, const py *order,
                                   collate_error *error) {
    int64_t axes[COLLATE_MAX_DIMS], shape[COLLATE_MAX_DIMS], strides[COLLATE_MAX_DIMS];
    int ndim;
    TRY(read_sizes(file, order, axes, &ndim, error));
    for (int i = 0; i < ndim; i++) {
        if (ndim != array->ndim || axes[i] >= ndim)
            return COLLATE_END;
        shape[i] = array->shape[axes[i]];
        strides[i] = array->strides[axes[i]];
    }
    memcpy(array->shape, shape, (size_t)ndim * sizeof *shape);
    memcpy(array->strides, strides, (size_t)ndim * sizeof *strides);
    return COLLATE_OK;
}

static collate_status make_from_buffer(call with, collate_error *error) {
    int64_t shape[COLLATE_MAX_DIMS];
    int ndim;
    if (with.count < 4 || !has(with, 0, PY_BYTES) || !has(with, 1, PY_DTYPE))
        return COLLATE_END;
    TRY(read_sizes(with.file, with.at[2], shape, &ndim, error));
    py_array *array = py_array_new(with.file, *with.at[1]->dtype, ndim, shape,
                                   *word_of(with.file, with.at[3]) == 'F', with.at[0]->bytes);
    if (has(with, 4, PY_TUPLE))
        TRY(permute_axes(with.file, array, with.at[4], error));
    return give(with, (py){PY_ARRAY, .array = array});
}

/* An array of objects becomes nested lists. */
static collate_status nest_objects(py_file *file, py *const *objects, const int64_t *shape,
                                   int ndim, py *into, collate_error *error) {
    *into = (py){.kind = PY_LIST};
    if (ndim == 1)
        return py_append(file, into, objects, shape[0], error);
    for (int64_t i = 0; i < shape[0]; i++) {
        py *row = py_new(file, (py){0});
        TRY(py_spend(file, 16 * sizeof *row, error));
        TRY(nest_objects(file, objects + i * size_product(shape + 1, ndim - 1), shape + 1, ndim - 1,
                         row, error));
        TRY(py_append(file, into, &row, 1, error));
    }
    return COLLATE_OK;
}

/* The state is (version, shape, dtype, is Fortran, data). */
static collate_status build_array(py_file *file, py *object, const py *state,
                                  collate_error *error) {
    int64_t shape[COLLATE_MAX_DIMS];
    int ndim;
    if (state->kind != PY_TUPLE || state->count != 5 || state->items[2]->kind != PY_DTYPE)
        return COLLATE_END;
    TRY(read_sizes(file, state->items[1], shape, &ndim, error));
    const py_dtype *type = state->items[2]->dtype;
    py *order = state->items[3], *data = state->items[4];
    if (type->kind != ELEMENT_OBJECT) {
        bool is_fortran = (order->kind == PY_BOOL || order->kind == PY_INT) && order->integer;
        object->array = py_array_new(file, *type, ndim, shape, is_fortran,
                                     data->kind == PY_BYTES ? data->bytes : NULL);
        return COLLATE_OK;
    }
    TRY(py_expand(file, data, error));
    if (data->kind != PY_LIST || data->count != size_product(shape, ndim))
        return COLLATE_END;
    if (data->count == 0) {
        *object = (py){.kind = PY_LIST};
        return COLLATE_OK;
    }
    if (ndim > 0)
        return nest_objects(file, data->items, shape, ndim, object, error);
    *object = *data->items[0];
    if (py_is_sequence(object) || object->kind == PY_DICT || object->kind == PY_SET)
        object->capacity = object->count; /* so that the two never write to the same items */
    return COLLATE_OK;
}

/* ---- torch ---- */

/* (storage, offset, shape, strides, requires_grad, hooks), and in version 3 then a dtype. */
static collate_status make_tensor(call with, collate_error *error) {
    int64_t shape[COLLATE_MAX_DIMS], strides[COLLATE_MAX_DIMS], offset;
    int ndim, stride_count;
    if (with.count < 4 || !has(with, 0, PY_STORAGE) || !py_integer(with.file, with.at[1], &offset))
        return COLLATE_END;
    TRY(read_sizes(with.file, with.at[2], shape, &ndim, error));
    TRY(read_sizes(with.file, with.at[3], strides, &stride_count, error));
    if (stride_count != ndim)
        return COLLATE_END;
    const py *last = with.at[with.count - 1];
    py_bytes *storage = with.at[0]->bytes;
    py_dtype type =
        with.count > 6 && py_torch_type(with.at[6]) ? *py_torch_type(with.at[6]) : storage->type;
    type.is_big_endian = storage->type.is_big_endian;
    if (with.count > 6 && last->kind == PY_DICT && last->count > 0)
        type.name = "values that are still to be negated or conjugated";
    py_array *array = py_array_new(with.file, type, ndim, shape, false, storage);
    array->offset = size_mul(offset, type.size);
    for (int axis = 0; axis < ndim; axis++)
        array->strides[axis] = size_mul(strides[axis], type.size);
    return give(with, (py){PY_ARRAY, .array = array});
}

/* A tensor with attributes: (function, class, its arguments, the attributes). */
static collate_status make_tensor_of_type(call with, collate_error *error) {
    if (!has(with, 0, PY_GLOBAL) || with.at[0]->global->make != make_tensor ||
        !has(with, 2, PY_TUPLE))
        return COLLATE_END;
    note(with.file->conversion, "%s: the Python attributes of its tensors are left out",
         with.file->path);
    return py_call(with.file, with.at[0], with.at[2], with.result, error);
}

static collate_status make_storage(call with, collate_error *error) {
    return has(with, 0, PY_BYTES)
               ? torch_read_nested(with.file, with.at[0]->bytes, with.result, error)
               : COLLATE_END;
}

#define FUNCTION(text, maker)                                                                      \
    { .name = text, .make = maker }
#define TORCH_TYPE(text, element, bytes)                                                           \
    {                                                                                              \
        .name = "torch." text, .type = {.dtype = element, .size = bytes }                          \
    }
#define TORCH_COMPLEX(text, bytes)                                                                 \
    {                                                                                              \
        .name = "torch." text, .type = { ELEMENT_OTHER, .size = bytes, .name = "complex numbers" } \
    }

/* numpy.core is spelled numpy._core here, and __builtin__ builtins. */
static const struct py_global globals[] = {
    FUNCTION("numpy._core.multiarray._reconstruct", make_blank_array),
    FUNCTION("numpy._core.multiarray.scalar", make_scalar),
    FUNCTION("numpy._core.numeric._frombuffer", make_from_buffer),
    FUNCTION("numpy.dtype", make_dtype),
    FUNCTION("numpy.ndarray", NULL),
    FUNCTION("numpy.memmap", NULL),
    FUNCTION("_codecs.encode", make_bytes),
    FUNCTION("builtins.bytes", make_bytes),
    FUNCTION("builtins.bytearray", make_bytes),
    FUNCTION("builtins.set", make_set),
    FUNCTION("builtins.frozenset", make_set),
    FUNCTION("builtins.list", NULL),
    FUNCTION("builtins.dict", NULL),
    FUNCTION("collections.OrderedDict", make_dict),
    FUNCTION("collections.defaultdict", make_dict),
    FUNCTION("torch._utils._rebuild_tensor", make_tensor),
    FUNCTION("torch._utils._rebuild_tensor_v2", make_tensor),
    FUNCTION("torch._utils._rebuild_tensor_v3", make_tensor),
    FUNCTION("torch._utils._rebuild_parameter", make_first),
    FUNCTION("torch._tensor._rebuild_from_type_v2", make_tensor_of_type),
    FUNCTION("torch.storage._load_from_bytes", make_storage),
    FUNCTION("torch.Size", make_first),
    FUNCTION("torch.Tensor", NULL),
    TORCH_TYPE("storage.UntypedStorage", COLLATE_UINT8, 1),
    TORCH_TYPE("BoolStorage", COLLATE_BOOL, 1),
    TORCH_TYPE("CharStorage", COLLATE_INT8, 1),
    TORCH_TYPE("ShortStorage", COLLATE_INT16, 2),
    TORCH_TYPE("IntStorage", COLLATE_INT32, 4),
    TORCH_TYPE("LongStorage", COLLATE_INT64, 8),
    TORCH_TYPE("ByteStorage", COLLATE_UINT8, 1),
    TORCH_TYPE("HalfStorage", COLLATE_FLOAT16, 2),
    TORCH_TYPE("BFloat16Storage", COLLATE_BFLOAT16, 2),
    TORCH_TYPE("FloatStorage", COLLATE_FLOAT32, 4),
    TORCH_TYPE("DoubleStorage", COLLATE_FLOAT64, 8),
    TORCH_TYPE("uint16", COLLATE_UINT16, 2),
    TORCH_TYPE("uint32", COLLATE_UINT32, 4),
    TORCH_TYPE("uint64", COLLATE_UINT64, 8),
    TORCH_COMPLEX("ComplexFloatStorage", 8),
    TORCH_COMPLEX("ComplexDoubleStorage", 16),
};

const py_dtype *py_torch_type(const py *object) {
    return object->kind == PY_GLOBAL && object->global->type.size > 0 ? &object->global->type
                                                                      : NULL;
}

static bool spells(const char *known, const char *name) {
    static const char *const aliases[][2] = {{"numpy.core.", "numpy._core."},
                                             {"__builtin__.", "builtins."},
                                             {"torch.cuda.", "torch."},
                                             {"", ""}};
    size_t i = 0;
    while (strncmp(name, aliases[i][0], strlen(aliases[i][0])) != 0)
        i++;
    return strncmp(known, aliases[i][1], strlen(aliases[i][1])) == 0 &&
           strcmp(known + strlen(aliases[i][1]), name + strlen(aliases[i][0])) == 0;
}

collate_status py_find_global(py_file *file, span module, span name, py **found,
                              collate_error *error) {
    char full[256];
    snprintf(full, sizeof full, "%.*s.%.*s", (int)size_min(module.size, 120), module.data,
             (int)size_min(name.size, 120), name.data);
    for (size_t i = 0; i < COUNT_OF(globals); i++) {
        if (spells(globals[i].name, full)) {
            *found = py_new(file, (py){PY_GLOBAL, .global = &globals[i]});
            return COLLATE_OK;
        }
    }
    return FAIL(error, COLLATE_ERROR_DATA,
                "the pickle holds a %s, which cannot be read without running its code. Load it in "
                "Python, and pass its records to libcollate.write",
                full);
}

collate_status py_call(py_file *file, const py *callable, const py *arguments, py **result,
                       collate_error *error) {
    if (callable->kind != PY_GLOBAL || arguments->kind != PY_TUPLE)
        return FAIL(error, COLLATE_ERROR_DATA, "the pickle is damaged: it calls %s",
                    py_describe(callable));
    maker_fn make = callable->global->make;
    collate_status status =
        make ? make((call){file, arguments->items, arguments->count, result}, error) : COLLATE_END;
    if (status != COLLATE_END)
        return status;
    return FAIL(error, COLLATE_ERROR_DATA,
                "the pickle calls %s in a way that is not known. If Python loads it, pass its "
                "records to libcollate.write",
                callable->global->name);
}

collate_status py_build(py_file *file, py *object, const py *state, collate_error *error) {
    if (object->kind == PY_DICT) /* the attributes of a state_dict */
        return COLLATE_OK;
    if (object->kind == PY_DTYPE && state->kind == PY_TUPLE && state->count > 1) {
        object->dtype->is_big_endian = *word_of(file, state->items[1]) == '>';
        return COLLATE_OK;
    }
    collate_status status =
        object->kind == PY_ARRAY ? build_array(file, object, state, error) : COLLATE_END;
    if (status != COLLATE_END)
        return status;
    return FAIL(error, COLLATE_ERROR_DATA, "the pickle is damaged: %s has a wrong state",
                py_describe(object));
}
