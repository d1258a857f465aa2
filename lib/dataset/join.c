#include "dataset/join.h"

#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"

static int find_field(const collate_dataset *part, const char *name) {
    for (size_t i = 0; i < part->field_count; i++)
        if (strcmp(part->fields[i].name, name) == 0)
            return (int)i;
    return -1;
}

static bool same_classes(const collate_field *a, const collate_field *b) {
    for (size_t i = 0; i < a->class_count && i < b->class_count; i++)
        if (strcmp(a->classes[i], b->classes[i]) != 0)
            return false;
    return a->class_count == b->class_count;
}

/* What keeps two fields of one name from being one field, or NULL. */
static const char *difference(const collate_field *a, const collate_field *b) {
    if ((a->dtype == COLLATE_TEXT) != (b->dtype == COLLATE_TEXT))
        return "is text in only one of them";
    if (a->ndim != b->ndim || memcmp(a->shape + 1, b->shape + 1,
                                     (size_t)size_max(a->ndim - 1, 0) * sizeof *a->shape) != 0)
        return "has different shapes";
    if (a->is_audio != b->is_audio)
        return "is the audio in only one of them";
    if (a->sample_rate != b->sample_rate)
        return "has different sample rates";
    return same_classes(a, b) ? NULL : "has different classes, so its ids mean different things";
}

/* Merges field `position` of part `owner` over all parts. A refusal is in `why`. */
static bool merge_field(const collate_dataset *dataset, int64_t owner, size_t position,
                        collate_field *merged, collate_error *why) {
    const collate_dataset *first = dataset->parts[owner];
    const collate_field *model = &first->fields[position];
    *merged = *model;
    merged->total_length = 0;
    for (int64_t i = 0; i < dataset->part_count; i++) {
        const collate_dataset *part = dataset->parts[i];
        int at = find_field(part, model->name);
        const char *problem =
            at < 0 ? "is in only the first" : difference(model, &part->fields[at]);
        if (problem) {
            error_set(why, COLLATE_ERROR_ARGUMENT,
                      "cannot open %s and %s as one: field \"%s\" %s. Leave it out with the option "
                      "fields, or convert them alike.",
                      first->path, part->path, model->name, problem);
            return false;
        }
        const collate_field *field = &part->fields[at];
        /* Empty arrays have no say in the type, as within a dataset. */
        if (field->dtype != COLLATE_TEXT && field->total_length > 0)
            merged->dtype =
                merged->total_length ? dtype_promote(merged->dtype, field->dtype) : field->dtype;
        merged->shape[0] = size_max(merged->shape[0], field->shape[0]);
        merged->total_length = size_add(merged->total_length, field->total_length);
    }
    return true;
}

/* A field that does not join is an error if it is wanted, and otherwise left out. */
static collate_status join_fields(collate_dataset *dataset, const settings *settings,
                                  collate_error *error) {
    for (int64_t owner = 0; owner < dataset->part_count; owner++) {
        const collate_dataset *part = dataset->parts[owner];
        for (size_t i = 0; i < part->field_count; i++) {
            const char *name = part->fields[i].name;
            if (owner > 0 && find_field(dataset->parts[0], name) >= 0)
                continue;
            collate_error why;
            if (merge_field(dataset, owner, i, &dataset->fields[dataset->field_count], &why))
                dataset->field_count++;
            else if (selection_includes(settings, name))
                return FAIL(error, COLLATE_ERROR_ARGUMENT, "%s", why.message);
        }
    }
    return COLLATE_OK;
}

static void add_part(collate_dataset *dataset, int64_t position) {
    const collate_dataset *part = dataset->parts[position];
    collate_summary *summary = &dataset->summary;
    summary->records += part->summary.records;
    summary->shards += part->summary.shards;
    summary->bytes = size_add(summary->bytes, part->summary.bytes);
    summary->format_version = (int)size_max(summary->format_version, part->summary.format_version);
    dataset->part_offsets[position + 1] = summary->records;
    dataset->key_field.shape[0] = size_max(dataset->key_field.shape[0], part->key_field.shape[0]);
    dataset->checksum = checksum((uint64_t[]){dataset->checksum, part->checksum}, 16);
    size_t *fields = dataset->part_fields + (size_t)position * dataset->field_count;
    for (size_t i = 0; i < dataset->field_count; i++)
        fields[i] = (size_t)find_field(part, dataset->fields[i].name);
}

collate_status join_parts(collate_dataset *dataset, const settings *settings,
                          collate_error *error) {
    size_t parts = (size_t)dataset->part_count, room = dataset->parts[0]->field_count + 1;
    dataset->fields = calloc(room, sizeof *dataset->fields);
    dataset->part_fields = calloc(parts, room * sizeof *dataset->part_fields);
    dataset->part_offsets = calloc(parts + 1, sizeof *dataset->part_offsets);
    if (!dataset->fields || !dataset->part_fields || !dataset->part_offsets)
        return FAIL_MEMORY(error);
    TRY(join_fields(dataset, settings, error));
    for (int64_t i = 0; i < dataset->part_count; i++)
        add_part(dataset, i);
    if (dataset->summary.records > INT32_MAX)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "%s have more than %d records together",
                    dataset->path, INT32_MAX);
    return COLLATE_OK;
}
