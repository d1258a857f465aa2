#include "formats/hdf5/shape.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "dataset/schema.h"

typedef enum { MISSING, NUMBER, TEXT, ARRAY } kind;

#define FOR_EACH_CELL(at, field)                                                                   \
    for (cell *at = (field)->cells; at < (field)->cells + (field)->keys->count; at++)

static const char *key_of(const field_cells *field, const cell *cell) {
    return string_set_at(field->keys, cell - field->cells);
}

/* The shape as it is stored, of cell_ndim axes. */
static const int64_t *stored_shape(const field_cells *field, const cell *cell) {
    return node_shape(field->tree, cell->node) + cell_lead(cell);
}

static int64_t stored_elements(const field_cells *field, const cell *cell) {
    return size_product(stored_shape(field, cell), cell_ndim(cell));
}

static kind kind_of(const field_cells *field, const cell *cell) {
    if (!cell->node)
        return MISSING;
    if (cell->node->kind == NODE_TEXT)
        return TEXT;
    return cell_ndim(cell) == 0 || field->is_boxed ? NUMBER : ARRAY;
}

static bool is_present(const field_cells *field, const cell *cell) {
    return kind_of(field, cell) != MISSING;
}

/* An empty array has no say in type or shape: NumPy makes an empty list float64 [0]. */
static bool has_elements(const field_cells *field, const cell *cell) {
    return kind_of(field, cell) == ARRAY && cell->length != 0 && stored_elements(field, cell) > 0;
}

/* ---- Choosing ----------------------------------------------------------------------------- */

static bool same_kind(const field_cells *field, const cell *a, const cell *b) {
    return kind_of(field, a) == kind_of(field, b);
}

static bool same_shape(const field_cells *field, const cell *a, const cell *b) {
    int64_t first[COLLATE_MAX_DIMS] = {0}, second[COLLATE_MAX_DIMS] = {0};
    cell_shape(field->tree, a, first);
    cell_shape(field->tree, b, second);
    return memcmp(first + 1, second + 1, sizeof first - sizeof *first) == 0;
}

/* One of the majority, if there is one (Boyer and Moore). NULL if no cell has a vote. */
static const cell *elect(const field_cells *field, bool (*votes)(const field_cells *, const cell *),
                         bool (*same)(const field_cells *, const cell *, const cell *)) {
    const cell *leader = NULL;
    int64_t lead = 0;
    FOR_EACH_CELL(at, field) {
        if (!votes(field, at))
            continue;
        leader = lead ? leader : at;
        lead += same(field, leader, at) ? 1 : -1;
    }
    return leader;
}

static bool holds_boxed_numbers(const field_cells *field) {
    if (!name_is_boxed_number(field->name))
        return false;
    FOR_EACH_CELL(at, field) {
        if (at->node && (at->length != OPEN_LENGTH || stored_elements(field, at) != 1))
            return false;
    }
    return true;
}

/* Whether the arrays are [N] or [1, N], and the second kind means N samples. */
static bool holds_clips(const field_cells *field, const cell *example) {
    int64_t samples = stored_elements(field, example);
    bool is_clear = field->is_named_audio || samples > WIDEST_FRAME;
    FOR_EACH_CELL(at, field) {
        if (!has_elements(field, at))
            continue;
        if (cell_ndim(at) > 2 || (cell_ndim(at) == 2 && stored_shape(field, at)[0] != 1))
            return false;
        is_clear |= cell_ndim(at) == 1 || stored_elements(field, at) != samples;
    }
    return is_clear;
}

/* The axis that changes most often. If none does, the first, unless that is audio's channels. */
static int varying_axis(const field_cells *field, const cell *example) {
    int64_t changes[COLLATE_MAX_DIMS] = {0};
    const cell *previous = example;
    FOR_EACH_CELL(at, field) {
        if (!has_elements(field, at))
            continue;
        for (int i = 0; i < cell_ndim(at) && cell_ndim(at) == cell_ndim(previous); i++)
            changes[i] += stored_shape(field, at)[i] != stored_shape(field, previous)[i];
        previous = at;
    }
    bool is_tied; /* then the check of each record's shape fails */
    int found = axis_that_varies(changes, COLLATE_MAX_DIMS, &is_tied);
    if (found == NO_AXIS && field->is_named_audio && cell_ndim(example) == 2)
        return audio_time_axis(stored_shape(field, example), 0);
    return found < 0 ? 0 : found;
}

static void set_length(const field_cells *field, cell *cell, int axis) {
    if (kind_of(field, cell) == TEXT) {
        cell->length = (int64_t)strlen(field->tree->values.data + cell->first);
    } else if (kind_of(field, cell) == NUMBER) {
        cell->length = 1;
    } else if (!has_elements(field, cell)) {
        cell->length = 0;
    } else if (cell->length == OPEN_LENGTH) {
        axis = (int)size_min(axis, cell_ndim(cell) - 1);
        cell->axis = (uint8_t)(cell_lead(cell) + axis);
        cell->length = stored_shape(field, cell)[axis];
    }
}

void shape_choose(field_cells *field) {
    field->is_boxed = holds_boxed_numbers(field);
    const cell *example = elect(field, has_elements, same_kind);
    int axis = 0;
    if (example && example->length == OPEN_LENGTH)
        axis = holds_clips(field, example) ? 1 : varying_axis(field, example);
    FOR_EACH_CELL(at, field) {
        set_length(field, at, axis);
    }
    field->model = elect(field, is_present, same_kind);
    if (example && kind_of(field, field->model) == ARRAY)
        field->model = elect(field, has_elements, same_shape);
}

/* ---- Checking ----------------------------------------------------------------------------- */

static void append_shape(collate_error *error, const field_cells *field, const cell *cell) {
    for (int i = 0; i < cell_ndim(cell); i++)
        error_append(error, "%s%" PRId64, i ? ", " : "[", stored_shape(field, cell)[i]);
    error_append(error, "] in record \"%s\"", key_of(field, cell));
}

static collate_status check_array(const field_cells *field, const cell *at, collate_error *error) {
    if (!same_shape(field, at, field->model)) {
        error_set(error, COLLATE_ERROR_DATA, "its shape is ");
        append_shape(error, field, at);
        error_append(error, ", but ");
        append_shape(error, field, field->model);
        error_append(error, "; only one axis may vary");
        return COLLATE_ERROR_DATA;
    }
    if (cell_position(field->tree, at) < 0 && cell_bytes(field->tree, at) > MOST_VALUE_BYTES)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "record \"%s\" claims %" PRId64 " bytes, and at most %" PRId64
                    " GiB are decoded at once",
                    key_of(field, at), cell_bytes(field->tree, at), MOST_VALUE_BYTES >> 30);
    return COLLATE_OK;
}

collate_status shape_check(const field_cells *field, int64_t record, collate_error *error) {
    static const char *const words[] = {"missing", "a number", "text", "an array"};
    const cell *at = field->cells + record;
    kind own = kind_of(field, at), usual = kind_of(field, field->model);
    if (own != usual)
        return FAIL(error, COLLATE_ERROR_DATA, "it is %s in record \"%s\", but %s in \"%s\"",
                    words[own], key_of(field, at), words[usual], key_of(field, field->model));
    if (own == TEXT && !text_is_utf8(field->tree->values.data + at->first))
        return FAIL(error, COLLATE_ERROR_DATA, "the text of record \"%s\" is not UTF-8",
                    key_of(field, at));
    return has_elements(field, at) ? check_array(field, at, error) : COLLATE_OK;
}

/* ---- Describing --------------------------------------------------------------------------- */

collate_status shape_describe(const field_cells *field, collate_field *info, collate_error *error) {
    info->dtype = field->cells->node->dtype;
    info->ndim = kind_of(field, field->cells) == ARRAY;
    FOR_EACH_CELL(at, field) {
        if (at->length == 0)
            continue;
        if (info->total_length == 0) {
            info->dtype = at->node->dtype;
            info->ndim = info->ndim ? cell_shape(field->tree, at, info->shape) : 0;
        }
        info->dtype = dtype_promote(info->dtype, at->node->dtype);
        info->shape[0] = size_max(info->shape[0], at->length);
        info->total_length = size_add(info->total_length, at->length);
    }
    if (size_mul(size_mul(field_width(info), 8), info->total_length) == SIZE_HUGE)
        return FAIL(error, COLLATE_ERROR_DATA, "field \"%s\" is too large", field->name);
    return COLLATE_OK;
}
