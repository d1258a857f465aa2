#include "convert/pickle/record.h"

#include <inttypes.h>
#include <string.h>

#include "base/dtype.h"
#include "convert/formats/kaldi_matrix.h"
#include "convert/names.h"
#include "convert/pickle/fields.h"

#define USUAL_RATES "8000 11025 16000 22050 24000 32000 44100 48000 96000"

int64_t py_find_member(py_file *file, const py *dict, const char *names) {
    int64_t best = -1;
    int best_rank = INT32_MAX;
    for (int64_t i = 0; i < dict->count; i += 2) {
        const py *key = dict->items[i];
        char name[32] = "";
        span text = key->kind == PY_STR     ? key->text
                    : key->kind == PY_BYTES ? key->bytes->stored
                                            : (span){"", 0};
        if (text.size < (int64_t)sizeof name)
            memcpy(name, text.data, (size_t)text.size);
        int rank = name_rank(name, names);
        if (rank >= 0 && rank < best_rank) {
            best = i + 1;
            best_rank = rank;
        }
    }
    return py_spend(file, 8 * dict->count, NULL) == COLLATE_OK ? best : -1;
}

static collate_status read_dict(py_file *file, item *into, py *dict, collate_error *error) {
    int64_t position = py_find_member(file, dict, KEY_NAMES);
    if (into->key || position < 0 || !(into->key = py_name(file, dict->items[position])))
        return item_add_object(file, into, NULL, dict, error);
    py rest = {.kind = PY_DICT};
    TRY(py_append(file, &rest, dict->items, position - 1, error));
    TRY(py_append(file, &rest, dict->items + position + 1, dict->count - position - 1, error));
    return item_add_object(file, into, NULL, &rest, error);
}

static bool is_location(py_file *file, const py *object) {
    const char *text = py_is_text(object) ? py_name(file, object) : NULL;
    return text && kaldi_is_location(text);
}

/* A tuple's members have no names, so they get those that their kinds and places suggest. */
static const char *name_member(py_file *file, const item *into, const py *tuple, int64_t position,
                               bool is_cat) {
    const py *member = tuple->items[position];
    bool has_input = item_find(into, "audio") || item_find(into, "feats");
    bool is_last = position == tuple->count - 1;
    const char *word = py_name(file, member), *name = NULL;
    py_block block;
    if (is_cat && position > 0 && position < 4)
        name = (const char *[]){"feats", "label", "weight"}[position - 1];
    else if (!has_input && py_measure(file, member, &block) && block.ndim > 0 &&
             (dtype_holds_samples(block.dtype) || !is_last))
        name = py_block_name(&block);
    else if (word && !py_is_text(member) && name_is_in(word, USUAL_RATES) &&
             into->field_count == 1 && item_find(into, "audio"))
        name = "sample_rate";
    else if (is_last || (position == 0 && tuple->count == 2))
        name = "label";
    return name && !item_find(into, name) ? name
                                          : arena_format(file->arena, "item_%" PRId64, position);
}

static collate_status read_tuple(py_file *file, item *into, py *tuple, collate_error *error) {
    TRY(py_expand(file, tuple, error));
    bool is_cat = tuple->count >= 3 && is_location(file, tuple->items[1]);
    bool has_key = !into->key && tuple->count > 1 && py_is_text(tuple->items[0]);
    if (has_key)
        into->key = py_name(file, tuple->items[0]);
    for (int64_t i = has_key; i < tuple->count && !into->problem; i++) {
        py *member = tuple->items[i];
        const char *name =
            member->kind == PY_DICT ? NULL : name_member(file, into, tuple, i, is_cat);
        if (name && !is_cat)
            note(file->conversion, "member %" PRId64 " of each tuple is stored as \"%s\"", i, name);
        TRY(item_add_object(file, into, name, member, error));
    }
    return COLLATE_OK;
}

collate_status py_read_record(py_file *file, const char *key, py *record, collate_error *error) {
    TRY(py_spend(file, COST_OF_RECORD, error));
    item *added = item_add(file->conversion, file->path, 0);
    added->number = ++file->records;
    added->key = key;
    py_block block;
    if (record->kind == PY_DICT)
        TRY(read_dict(file, added, record, error));
    else if (record->kind != PY_TUPLE && py_measure(file, record, &block) && block.ndim > 0)
        TRY(item_add_object(file, added, py_block_name(&block), record, error));
    else if (py_is_sequence(record))
        TRY(read_tuple(file, added, record, error));
    else if (record->kind == PY_ARRAY && record->array->ndim > 0)
        TRY(item_add_object(file, added, "audio", record, error));
    else
        item_reject(file->conversion, added, "it is %s, and not a dict, a tuple or an array",
                    py_describe(record));
    if (added->field_count == 0)
        item_reject(file->conversion, added, "it has no fields");
    return py_spend(file, 0, error);
}
