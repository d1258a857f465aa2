/* Class ids as a value for each class: a sum of one term, which is 1 where its source says. */
#include <inttypes.h>

#include "base/convert.h"
#include "transforms/table.h"

typedef struct {
    transform head;
    int64_t classes;
    const pipeline_node *ids, *sum;
} multi_hot;

static const option keys[] = {
    KEY(multi_hot, classes, "classes", INTEGER, RANGE(1, MOST_EDITED_BINS), NULL,
        "How many classes there are. Default: as many as the field has names.")};

int64_t labels_length(const pipeline_node *node, const draw_key *key, int64_t length) {
    (void)key;
    return node->size ? node->size : length;
}

static int64_t id_at(const location *value, int64_t position) {
    return element_as_integer(element_load(value->memory, value->dtype, position), value->dtype);
}

bool labels_are_multi_hot(const record_set *records, size_t field, int64_t classes) {
    const collate_field *info = &records->fields[field];
    if (info->ndim != 1 || info->shape[0] < 2 || (classes > 0 && classes != info->shape[0]))
        return false;
    for (int64_t record = 0; record < records->count; record++) {
        location value = records->locate(records->context, field, record);
        if (value.length != info->shape[0])
            return false;
        for (int64_t i = 0; value.memory && i < value.length; i++)
            if ((uint64_t)id_at(&value, i) > 1)
                return false;
    }
    return true;
}

collate_status labels_check_ids(const pipeline_node *read, int64_t classes, collate_error *error) {
    const record_set *records = read->records;
    for (int64_t record = 0; record < records->count; record++) {
        location value = records->locate(records->context, read->stored, record);
        bool is_good = value.length == 0 || (value.memory && !dtype_is_float(value.dtype));
        for (int64_t i = 0; is_good && i < value.length; i++)
            is_good = id_at(&value, i) >= 0 && id_at(&value, i) < classes;
        if (!is_good)
            return REFUSE(error,
                          "field \"%s\" of record \"%s\" is not a short list of class ids below "
                          "%" PRId64,
                          records->fields[read->stored].name,
                          records->key(records->context, record), classes);
    }
    return COLLATE_OK;
}

static void describe(const pipeline_node *node, const row_state *row, const op_row *into) {
    (void)node, (void)row;
    into->terms->count = into->terms->length;
    into->terms->gain = 1;
}

static collate_status check_field(const multi_hot *self, const pipeline *pipeline, int stored,
                                  collate_error *error) {
    const collate_field *field = &pipeline->sets->fields[stored];
    if (pipeline->fields[stored].node != stored)
        return REFUSE(error,
                      "an earlier transform changes field \"%s\". The key labels of mix gives a "
                      "value for each class by itself.",
                      field->name);
    if (field->dtype == COLLATE_TEXT)
        return REFUSE(error,
                      "field \"%s\" is text. Store it as class ids, with the option multi_label.",
                      field->name);
    if (field->is_audio || field->ndim > 1 || field->dtype == COLLATE_BOOL ||
        pipeline->nodes[stored].facts.clock != NO_CLOCK)
        return REFUSE(error, "field \"%s\" is not a class id, or a list of them, for a whole clip",
                      field->name);
    if (self->classes == UNSET && field->class_count == 0)
        return REFUSE(error,
                      "field \"%s\" has no class names. Give their number with the key classes.",
                      field->name);
    return COLLATE_OK;
}

static collate_status configure(transform *head, pipeline *pipeline, collate_error *error) {
    static const node_type type = {OP_SUM, .length = labels_length, .describe = describe};
    multi_hot *self = (multi_hot *)head;
    const record_set *records = pipeline->sets;
    if (!head->field)
        return REFUSE(error, "it needs the key field, which names the field of class ids");
    int stored;
    TRY(fields_find(records->fields, records->field_count, "field", head->field, &stored, error));
    TRY(check_field(self, pipeline, stored, error));
    head->input_field = head->input = stored;

    /* A node of its own reads one id as a list of one. */
    pipeline_node *ids, *sum;
    TRY(pipeline_add_read(pipeline, head, records, (size_t)stored, &ids, error));
    pipeline->fields[stored].node = ids->position;
    TRY(pipeline_emit(pipeline, head, &type, stored, head->output, &sum, error));
    if (head->output)
        pipeline->fields[stored].node = stored;
    sum->size =
        self->classes == UNSET ? (int64_t)records->fields[stored].class_count : self->classes;
    sum->facts.is_float32 = true;
    sum->facts.ndim = 1;
    sum->op->summing = (summing){MEASURE_NONE, .has_ids = true};
    self->ids = ids;
    self->sum = sum;
    return COLLATE_OK;
}

static collate_status check(const transform *head, collate_error *error) {
    const multi_hot *self = (const multi_hot *)head;
    int64_t classes = self->sum->size;
    /* With two classes, [0, 1] can well be both of them. */
    if (classes > 2 && labels_are_multi_hot(self->ids->records, self->ids->stored, classes))
        return REFUSE(error, "field \"%s\" has a value for each class already", head->field);
    return labels_check_ids(self->ids, classes, error);
}

const transform_type multi_hot_transform = {
    NAMED("multi_hot", "Turns a class id, or a list of them, into a float32 for each class: 1 for "
                       "the record's, and 0 for the others. It needs the key field."),
    .size = sizeof(multi_hot),
    KEYS(keys),
    .works_on = ON_ANY,
    .is_always = true,
    .configure = configure,
    .check = check};
