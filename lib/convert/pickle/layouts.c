/* Finding the records in a pickle: in a list, in a dict by their keys, or across columns. */
#include <inttypes.h>
#include <string.h>

#include "base/dtype.h"
#include "base/size.h"
#include "convert/archive.h"
#include "convert/audio_source.h"
#include "convert/input.h"
#include "convert/names.h"
#include "convert/pickle/fields.h"
#include "convert/pickle/machine.h"
#include "convert/pickle/record.h"

#define FIELD_NAMES                                                                                \
    KEY_NAMES " " AUDIO_NAMES " " LABEL_NAMES " " TRANSCRIPT_NAMES " " RATE_NAMES                  \
              " feats features fft_mag waveform arkname"

/* ---- A dict of columns ---- */

typedef struct {
    int64_t shortest, longest, count;
    bool has_objects; /* a column of things that one record's field would not be a list of */
    bool has_matrix;
} column_facts;

static collate_status examine_columns(py_file *file, const py *dict, int depth, column_facts *facts,
                                      collate_error *error) {
    for (int64_t i = 1; i < dict->count && depth <= MOST_NESTING; i += 2) {
        const py *value = dict->items[i];
        TRY(py_spend(file, COST_OF_RECORD + (py_is_sequence(value) ? value->count : 0), error));
        if (value->kind == PY_DICT)
            TRY(examine_columns(file, value, depth + 1, facts, error));
        int64_t length = py_length(value);
        if (length < 0)
            continue;
        facts->shortest = facts->count++ ? size_min(facts->shortest, length) : length;
        facts->longest = size_max(facts->longest, length);
        const py *first = length == 0 ? NULL : py_row(file, value, 0);
        bool is_rows = first && py_length(first) >= 0;
        facts->has_objects |=
            first && (first->kind == PY_DICT || (is_rows && value->kind != PY_ARRAY));
        facts->has_matrix |= is_rows || (first && py_is_text(first));
    }
    return COLLATE_OK;
}

static collate_status expand_columns(py_file *file, const py *dict, int depth,
                                     collate_error *error) {
    for (int64_t i = 1; i < dict->count && depth <= MOST_NESTING; i += 2) {
        py *value = dict->items[i];
        if (value->kind == PY_DICT)
            TRY(expand_columns(file, value, depth + 1, error));
        else if (value->kind != PY_ARRAY) /* an array's rows are checked one by one */
            TRY(py_expand(file, value, error));
    }
    return COLLATE_OK;
}

/* What is not a column, such as one sample rate, goes into every record. */
static collate_status take_row(py_file *file, const py *dict, int64_t index, int depth, py **row,
                               collate_error *error) {
    *row = py_new(file, (py){.kind = PY_DICT});
    TRY(py_append(file, *row, dict->items, dict->count, error));
    for (int64_t i = 1; i < dict->count && depth <= MOST_NESTING; i += 2) {
        py **value = &(*row)->items[i];
        TRY(py_spend(file, sizeof(py) + sizeof(py_array), error));
        if ((*value)->kind == PY_DICT)
            TRY(take_row(file, *value, index, depth + 1, value, error));
        else if (py_is_sequence(*value) || py_length(*value) >= 0)
            *value = py_row(file, *value, index);
    }
    return COLLATE_OK;
}

/* CAT's third layout pads each label with -1, and puts its length last. */
static void unpad_cat_label(py_file *file, py *row) {
    int64_t position = py_find_member(file, row, "label"), length;
    if (position < 0 || py_find_member(file, row, "arkname") < 0 ||
        py_find_member(file, row, "linfo") < 0)
        return;
    const py *label = row->items[position];
    int64_t width = label->kind == PY_ARRAY && label->array->ndim == 1 ? label->array->shape[0] : 0;
    if (width == 0 || !py_integer(file, py_row(file, label, width - 1), &length) || length < 0 ||
        length >= width) {
        row->items[position] = py_new(file, (py){.kind = PY_NONE});
        return;
    }
    py_array *cut = arena_copy(file->arena, label->array, sizeof *cut);
    cut->shape = arena_copy(file->arena, &length, sizeof length);
    row->items[position] = py_new(file, (py){PY_ARRAY, .array = cut});
}

static collate_status read_columns(py_file *file, const py *dict, const column_facts *facts,
                                   collate_error *error) {
    if (facts->shortest != facts->longest)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "it is a dict of columns, but they have from %" PRId64 " to %" PRId64 " rows",
                    facts->shortest, facts->longest);
    TRY(expand_columns(file, dict, 1, error));
    for (int64_t i = 0; i < facts->longest; i++) {
        py *row;
        TRY(take_row(file, dict, i, 1, &row, error));
        unpad_cat_label(file, row);
        TRY(py_read_record(file, NULL, row, error));
    }
    return COLLATE_OK;
}

/* ---- The top level ---- */

static bool has_single(py_file *file, const py *dict, const char *names) {
    int64_t position = py_find_member(file, dict, names);
    return position >= 0 && py_length(dict->items[position]) < 0 &&
           dict->items[position]->kind != PY_DICT;
}

static bool are_alike(const py *a, const py *b) {
    if (a->kind == PY_ARRAY && b->kind == PY_ARRAY)
        return a->array->ndim == b->array->ndim &&
               dtype_is_float(a->array->type.dtype) == dtype_is_float(b->array->type.dtype);
    return a->kind == b->kind || (py_is_sequence(a) && py_is_sequence(b));
}

/* Whether a list is one record, such as [samples, label], and not a row of like things. */
static bool is_mixed(const py *sequence) {
    for (int64_t i = 1; i < sequence->count; i++)
        if (are_alike(sequence->items[i - 1], sequence->items[i]) && sequence->count > 4)
            return false;
    return sequence->count > 1 &&
           !(are_alike(sequence->items[0], sequence->items[sequence->count - 1]) &&
             are_alike(sequence->items[0], sequence->items[1]));
}

/* Under names that are not a field's, a dict of like things is records by their keys. */
static bool is_keyed(py_file *file, const py *dict) {
    if (py_find_member(file, dict, FIELD_NAMES) >= 0)
        return false;
    int64_t records = 0;
    for (int64_t i = 1; i < dict->count; i += 2) {
        const py *value = dict->items[i], *first = dict->items[1];
        bool is_samples =
            value->kind == PY_LIST && value->count > 0 && value->items[0]->kind == PY_NUMBERS;
        records += value->kind == PY_DICT || value->kind == PY_TUPLE ||
                   (value->kind == PY_ARRAY && value->array->ndim > 0 && are_alike(first, value)) ||
                   (is_samples && value->items[0]->any_real) ||
                   (value->kind == PY_LIST && !is_samples && value->count <= 16 && is_mixed(value));
    }
    return 4 * records > dict->count;
}

static collate_status read_top_dict(py_file *file, py *dict, bool is_alone, collate_error *error) {
    if (is_keyed(file, dict)) {
        for (int64_t i = 0; i < dict->count; i += 2) {
            const char *key = py_name(file, dict->items[i]);
            TRY(py_spend(file, 0, error));
            if (!key)
                return FAIL(error, COLLATE_ERROR_DATA,
                            "a record's key is %s, and not text or an integer",
                            py_describe(dict->items[i]));
            TRY(py_read_record(file, key, dict->items[i + 1], error));
        }
        return COLLATE_OK;
    }
    column_facts facts = {0};
    TRY(examine_columns(file, dict, 1, &facts, error));
    bool is_even = facts.shortest == facts.longest;
    bool is_columns = facts.has_objects
                          ? is_even || is_alone
                          : facts.has_matrix && is_even && facts.count > 1 && is_alone;
    if (has_single(file, dict, KEY_NAMES " " LABEL_NAMES " " TRANSCRIPT_NAMES) || !is_columns)
        return dict->count > 0 ? py_read_record(file, NULL, dict, error) : COLLATE_OK;
    return read_columns(file, dict, &facts, error);
}

static bool is_one_record(const py *sequence, bool is_alone) {
    if (sequence->count == 0)
        return false;
    const py *first = sequence->items[0];
    if (first->kind == PY_DICT || py_is_sequence(first))
        return sequence->kind == PY_TUPLE && !is_alone && is_mixed(sequence);
    if (first->kind == PY_NUMBERS)
        return true;
    return sequence->count <= 16 && (py_is_text(first) || first->kind == PY_ARRAY) &&
           (is_mixed(sequence) || (sequence->kind == PY_TUPLE && !is_alone));
}

/* (X, y), as scikit-learn has it. */
static bool is_pair_of_columns(py_file *file, const py *top) {
    if (!py_is_sequence(top) || top->count != 2)
        return false;
    int64_t length = py_length(top->items[0]);
    if (length < 1 || length != py_length(top->items[1]))
        return false;
    const py *input = py_row(file, top->items[0], 0), *label = py_row(file, top->items[1], 0);
    return py_length(input) >= 0 && py_length(label) < 0 && label->kind != PY_DICT &&
           label->kind != PY_NONE;
}

static collate_status read_pair_of_columns(py_file *file, const py *top, collate_error *error) {
    for (int i = 0; i < 2; i++)
        TRY(py_expand(file, top->items[i], error));
    for (int64_t i = 0, count = py_length(top->items[0]); i < count; i++) {
        py *row = py_new(file, (py){.kind = PY_TUPLE});
        TRY(py_append(file, row,
                      (py *[]){py_row(file, top->items[0], i), py_row(file, top->items[1], i)}, 2,
                      error));
        TRY(py_read_record(file, NULL, row, error));
    }
    return COLLATE_OK;
}

collate_status py_read_top(py_file *file, py *top, bool is_alone, collate_error *error) {
    if (is_alone && is_pair_of_columns(file, top))
        return read_pair_of_columns(file, top, error);
    if (top->kind == PY_DICT)
        return read_top_dict(file, top, is_alone, error);
    if (top->kind == PY_ARRAY || (py_is_sequence(top) && is_one_record(top, is_alone)))
        return py_read_record(file, NULL, top, error);
    if (!py_is_sequence(top))
        return FAIL(error, COLLATE_ERROR_DATA,
                    "the pickle holds %s, and not a list of records, a dict of records or a dict "
                    "of columns",
                    py_describe(top));
    TRY(py_expand(file, top, error));
    for (int64_t i = 0; i < top->count; i++)
        TRY(py_read_record(file, NULL, top->items[i], error));
    return COLLATE_OK;
}

/* ---- Files of named arrays ---- */

static bool has_frames(const py *dict) {
    for (int64_t i = 1; i < dict->count; i += 2) {
        const py *value = dict->items[i];
        if (value->kind == PY_ARRAY && value->array->ndim == 2 &&
            value->array->shape[1] <= WIDEST_FRAME)
            return true;
    }
    return false;
}

/* Among many files, a few arrays with names such as "mel" are fields, and not records by keys. */
static bool names_fields(py_file *file, const py *dict) {
    enum { MOST_ARRAYS = 16 };
    int64_t numbered = 0, count = dict->count / 2;
    for (int64_t i = 0; i < count && count <= MOST_ARRAYS; i++) {
        const char *name = py_name(file, dict->items[2 * i]);
        numbered += name && strpbrk(name, "0123456789") && strncmp(name, "arr_", 4) != 0;
    }
    return count <= MOST_ARRAYS && numbered < count;
}

/* One of many files is one record if its matrices may be frames, beside a label for each frame. */
collate_status py_read_arrays(py_file *file, py *dict, const char *format, collate_error *error) {
    conversion *run = file->conversion;
    bool is_alone = input_is_alone(run, file->path);
    bool may_be_columns =
        is_alone || !has_frames(dict) || py_find_member(file, dict, CLIP_NAMES " " KEY_NAMES) >= 0;
    column_facts facts = {0};
    TRY(examine_columns(file, dict, 1, &facts, error));
    int64_t first = items_count(run);
    if (!is_alone && is_keyed(file, dict) && names_fields(file, dict))
        TRY(py_read_record(file, NULL, dict, error));
    else
        TRY(read_top_dict(file, dict, may_be_columns, error));
    item_range records = items_from(run, first);
    bool was_columns = facts.count > 1 && facts.shortest == 1 && facts.longest == 1;
    if (records.count != 1 || records.at[0]->key || was_columns)
        return COLLATE_OK;
    if (is_alone)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "the arrays of this %s file are not a clip for each key, nor two or more "
                    "columns with a row for each record. If the file is one record, give its "
                    "folder. Otherwise pass its records to libcollate.write",
                    format);
    note(run, "each %s file is a record, and its arrays are the fields", format);
    item_name_after_file(run, records.at[0], file->path,
                         &(audio_source){.path = {.text = file->path}});
    return COLLATE_OK;
}

/* ---- Pickles ---- */

static bool starts_pickle(span bytes) {
    return bytes.size > 1 && bytes.data[0] == '\x80' && bytes.data[1] >= 2 && bytes.data[1] < ' ';
}

static collate_status read_all(py_file *file, span bytes, collate_error *error) {
    py *top;
    if (SPAN_STARTS_WITH(bytes, ZIP_SIGNATURE)) {
        TRY(torch_read_zip(file, bytes, &top, error));
        return py_read_top(file, top, true, error);
    }
    const char *start = bytes.data;
    while (bytes.size > 0) {
        bool is_first = bytes.data == start;
        if (!starts_pickle(bytes))
            return FAIL(error, COLLATE_ERROR_DATA,
                        "byte %td: what follows the pickle is not another one", bytes.data - start);
        TRY(torch_is_legacy(bytes) ? torch_read_legacy(file, &bytes, &top, error)
                                   : py_unpickle(file, &bytes, &top, error));
        TRY(py_read_top(file, top, is_first && bytes.size == 0, error));
    }
    return COLLATE_OK;
}

collate_status pickle_read(conversion *run, const char *path, span bytes, collate_error *error) {
    py_file file = py_file_open(run, path, bytes.size);
    collate_status status = read_all(&file, bytes, error);
    if (status == COLLATE_ERROR_RECORD) /* but there is no record to skip */
        status = error->status = COLLATE_ERROR_DATA;
    py_file_close(&file);
    return status;
}

static collate_status read_bytes(conversion *run, const char *path, span bytes,
                                 collate_error *error) {
    bool is_pickle = starts_pickle(bytes) || SPAN_STARTS_WITH(bytes, ZIP_SIGNATURE);
    return is_pickle ? pickle_read(run, path, bytes, error) : COLLATE_END;
}

const input_format pickle_format = {.read_bytes = read_bytes};
