#include "dataset/dataset.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "base/convert.h"
#include "convert/auto_index.h"
#include "dataset/path_list.h"

/* ---- Finding a record ------------------------------------------------------------------------ */

/* The source that has the record. Puts the record, and any field, in its terms. */
static inline const source *source_of(const collate_dataset *dataset, int64_t *record,
                                      size_t *field) {
    int64_t at = run_of(dataset->source_offsets, dataset->source_count, *record);
    *record -= dataset->source_offsets[at];
    if (field)
        *field = dataset->source_fields[(size_t)at * dataset->field_count + *field];
    return dataset->sources[at];
}

bool dataset_is_remote(const collate_dataset *dataset) {
    for (int64_t i = 0; i < dataset->source_count; i++)
        if (dataset->sources[i]->type->reads_urls)
            return true;
    return false;
}

const char *dataset_key(const collate_dataset *dataset, int64_t record) {
    const source *owner = source_of(dataset, &record, NULL);
    return source_key(owner, record);
}

int64_t dataset_length(const collate_dataset *dataset, size_t field, int64_t record) {
    const source *owner = source_of(dataset, &record, &field);
    return source_length(owner, field, record);
}

location dataset_locate(const collate_dataset *dataset, size_t field, int64_t record) {
    const source *owner = source_of(dataset, &record, &field);
    return source_locate(owner, field, record);
}

piece dataset_piece(const collate_dataset *dataset, size_t field, int64_t record) {
    piece whole = {.location = dataset_locate(dataset, field, record)};
    whole.bytes = location_bytes(&whole.location, &dataset->fields[field]);
    return whole;
}

/* Inlined, or GCC takes a function that only prefetches for one that does nothing. */
__attribute__((always_inline)) static inline void prefetch_value(const collate_dataset *dataset,
                                                                 size_t field, int64_t record) {
    const source *owner = source_of(dataset, &record, &field);
    const field_index *index = &owner->field_indexes[field];
    if (index->offsets)
        __builtin_prefetch(index->offsets + record);
    else if (index->values)
        __builtin_prefetch(index->values + record * dtype_size(owner->fields[field].dtype));
    if (index->checksum_offsets)
        __builtin_prefetch(index->checksum_offsets + record);
}

void dataset_prefetch(const collate_dataset *dataset, int64_t record) {
    for (size_t i = 0; i < dataset->field_count; i++)
        if (dataset->choices[i].wanted)
            prefetch_value(dataset, i, record);
    const source *owner = source_of(dataset, &record, NULL);
    __builtin_prefetch(owner->keys.offsets + record);
}

static const char *key_in(const void *dataset, int64_t record) {
    return dataset_key(dataset, record);
}

static int64_t length_in(const void *dataset, size_t field, int64_t record) {
    return dataset_length(dataset, field, record);
}

static location locate_in(const void *dataset, size_t field, int64_t record) {
    return dataset_locate(dataset, field, record);
}

static int rate_in(const void *context, size_t field, int64_t position) {
    const collate_dataset *dataset = context;
    for (int64_t i = 0; i < dataset->source_count; i++) {
        size_t own = dataset->source_fields[(size_t)i * dataset->field_count + field];
        const field_index *index = &dataset->sources[i]->field_indexes[own];
        int64_t count = index->rate_varies ? (int64_t)index->form_count : 1;
        if (position < count)
            return index->rate_varies ? index->forms[position].sample_rate
                                      : dataset->sources[i]->fields[own].sample_rate;
        position -= count;
    }
    return -1;
}

int64_t dataset_revision(const collate_dataset *dataset, size_t field) {
    uint32_t sum = 0;
    for (int64_t i = 0; i < dataset->source_count; i++)
        sum += (uint32_t)dataset_field_index(dataset, i, field)->revision;
    return sum;
}

collate_status dataset_check(const collate_dataset *dataset, collate_error *error) {
    for (int64_t i = 0; i < dataset->source_count; i++)
        TRY(source_check(dataset->sources[i], error));
    return COLLATE_OK;
}

record_set dataset_records(const collate_dataset *dataset) {
    return (record_set){.context = dataset,
                        .dataset = dataset,
                        .count = dataset->summary.records,
                        .fields = dataset->fields,
                        .field_count = dataset->field_count,
                        .audio = dataset->audio,
                        .key = key_in,
                        .length = length_in,
                        .locate = locate_in,
                        .rate_at = rate_in};
}

/* ---- Joining the sources --------------------------------------------------------------------- */

static bool same_classes(const collate_field *a, const collate_field *b) {
    for (size_t i = 0; i < a->class_count && i < b->class_count; i++)
        if (strcmp(a->classes[i], b->classes[i]) != 0)
            return false;
    return a->class_count == b->class_count;
}

/* What keeps two fields of one name from being one field, or NULL. */
static const char *difference(const collate_field *a, const collate_field *b, bool is_resampled) {
    if ((a->dtype == COLLATE_TEXT) != (b->dtype == COLLATE_TEXT))
        return "is text in only one of them";
    if (a->ndim != b->ndim || memcmp(a->shape + 1, b->shape + 1,
                                     (size_t)size_max(a->ndim - 1, 0) * sizeof *a->shape) != 0)
        return "has different shapes";
    if (a->is_audio != b->is_audio)
        return "is the audio in only one of them";
    if (a->sample_rate != b->sample_rate && !is_resampled)
        return "has different sample rates, which the transform resample would bring to one";
    if (a->has_rate != b->has_rate || a->rate != b->rate)
        return "has different rates in rows a second (field_rate gives them one)";
    return same_classes(a, b) ? NULL : "has different classes, so its ids mean different things";
}

/* Merges field `position` of source `owner` over all sources. A refusal is in `why`. */
static bool merge_field(const collate_dataset *dataset, int64_t owner, size_t position,
                        bool is_resampled, collate_field *merged, collate_error *why) {
    const source *first = dataset->sources[owner];
    const collate_field *model = &first->fields[position];
    *merged = *model;
    merged->total_length = 0;
    for (int64_t i = 0; i < dataset->source_count; i++) {
        const source *each = dataset->sources[i];
        int at = fields_position(each->fields, each->field_count, model->name);
        const char *problem =
            at < 0 ? "is in only the first" : difference(model, &each->fields[at], is_resampled);
        if (problem) {
            error_set(why, COLLATE_ERROR_ARGUMENT,
                      "cannot open %s and %s as one: field \"%s\" %s. Leave it out with the option "
                      "fields, or convert them alike.",
                      first->path, each->path, model->name, problem);
            return false;
        }
        const collate_field *field = &each->fields[at];
        if (field->sample_rate != model->sample_rate)
            merged->sample_rate = 0;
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
    const source *first = dataset->sources[0];
    for (int64_t owner = 0; owner < dataset->source_count; owner++) {
        const source *each = dataset->sources[owner];
        for (size_t i = 0; i < each->field_count; i++) {
            const char *name = each->fields[i].name;
            if (owner > 0 && fields_position(first->fields, first->field_count, name) >= 0)
                continue;
            collate_error why;
            if (merge_field(dataset, owner, i, settings->user && settings->user->resamples,
                            &dataset->fields[dataset->field_count], &why))
                dataset->field_count++;
            else if (selection_includes(settings, name))
                return FAIL(error, COLLATE_ERROR_ARGUMENT, "%s", why.message);
        }
    }
    return COLLATE_OK;
}

static void chain(const collate_dataset *dataset, uint64_t *sum, uint64_t next) {
    *sum = dataset->source_count == 1 ? next : checksum_join(*sum, next);
}

static void add_source(collate_dataset *dataset, int64_t position) {
    const source *each = dataset->sources[position];
    collate_summary *summary = &dataset->summary;
    summary->records += each->summary.records;
    summary->shards += each->summary.shards;
    summary->skipped += each->summary.skipped;
    summary->uses_libhdf5 |= each->summary.uses_libhdf5;
    summary->bytes = size_add(summary->bytes, each->summary.bytes);
    summary->format_version = (int)size_max(summary->format_version, each->summary.format_version);
    if (position == 0 || strcmp(summary->codec, "raw") == 0)
        summary->codec = each->summary.codec;
    dataset->source_offsets[position + 1] = summary->records;
    dataset->key_field.shape[0] = size_max(dataset->key_field.shape[0], each->key_field.shape[0]);
    chain(dataset, &dataset->checksum, each->checksum);
    chain(dataset, &dataset->origin, each->origin ? each->origin : each->checksum);
    size_t *fields = dataset->source_fields + (size_t)position * dataset->field_count;
    for (size_t i = 0; i < dataset->field_count; i++)
        fields[i] =
            (size_t)fields_position(each->fields, each->field_count, dataset->fields[i].name);
}

static collate_status join_sources(collate_dataset *dataset, const settings *settings,
                                   collate_error *error) {
    size_t sources = (size_t)dataset->source_count, room = dataset->sources[0]->field_count + 1;
    dataset->fields = calloc(room, sizeof *dataset->fields);
    dataset->source_fields = calloc(sources, room * sizeof *dataset->source_fields);
    dataset->source_offsets = calloc(sources + 1, sizeof *dataset->source_offsets);
    if (!dataset->fields || !dataset->source_fields || !dataset->source_offsets)
        return FAIL_MEMORY(error);
    TRY(join_fields(dataset, settings, error));
    for (int64_t i = 0; i < dataset->source_count; i++)
        add_source(dataset, i);
    if (dataset->summary.records > INT32_MAX)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "%s have more than %d records together",
                    dataset->path, INT32_MAX);
    return COLLATE_OK;
}

/* Where a source's main audio field is among the joined fields, or -1. */
static int main_audio_of(const collate_dataset *dataset, const source *each) {
    if (each->audio < 0)
        return -1;
    return fields_position(dataset->fields, dataset->field_count, each->fields[each->audio].name);
}

static collate_status join_main_audio(collate_dataset *dataset, collate_error *error) {
    dataset->audio = main_audio_of(dataset, dataset->sources[0]);
    for (int64_t i = 1; i < dataset->source_count; i++)
        if (main_audio_of(dataset, dataset->sources[i]) != dataset->audio)
            return REFUSE(error,
                          "cannot open %s and %s as one: their main audio fields differ. Choose "
                          "one with the option audio_field.",
                          dataset->sources[0]->path, dataset->sources[i]->path);
    if (dataset->audio >= 0)
        dataset->summary.audio_field = dataset->fields[dataset->audio].name;
    return COLLATE_OK;
}

/* ---- Opening and closing --------------------------------------------------------------------- */

static bool is_in_any_index(const collate_dataset *dataset, size_t field) {
    for (int64_t i = 0; i < dataset->source_count; i++) {
        size_t own = dataset->source_fields[(size_t)i * dataset->field_count + field];
        if (dataset->sources[i]->field_indexes[own].values)
            return true;
    }
    return false;
}

/* A label that wraps would train silently wrong, and the index has every label at hand. */
static collate_status check_range(const collate_dataset *dataset, size_t position,
                                  collate_error *error) {
    const collate_field *info = &dataset->fields[position];
    collate_dtype to = dataset->choices[position].dtype;
    if (info->dtype == to || info->is_audio || !is_in_any_index(dataset, position))
        return COLLATE_OK;
    for (int64_t record = 0; record < dataset->summary.records; record++) {
        location value = dataset_locate(dataset, position, record);
        if (value.memory &&
            convert_would_wrap(value.memory, value.dtype, to, value.length * field_width(info)))
            return REFUSE(error, "option dtype: field \"%s\" of record \"%s\" does not fit into %s",
                          info->name, dataset_key(dataset, record), collate_dtype_name(to));
    }
    return COLLATE_OK;
}

static collate_status choose_fields(collate_dataset *dataset, const settings *settings,
                                    collate_error *error) {
    TRY(join_main_audio(dataset, error));
    dataset->choices = calloc(dataset->field_count + 1, sizeof *dataset->choices);
    if (!dataset->choices)
        return FAIL_MEMORY(error);
    TRY(selection_make(dataset->fields, dataset->field_count, settings, dataset->choices, error));
    for (size_t i = 0; i < dataset->field_count; i++)
        TRY(check_range(dataset, i, error));
    return COLLATE_OK;
}

/* Neighbours that are no datasets get one index, and so the same classes, as the tar files of one
 * corpus need. To be weighed against each other, they have to stay apart. */
static int64_t count_to_index(char *const *paths, int64_t count, const settings *settings) {
    int64_t most = settings->weights.given || !isnan(settings->weight_exponent) ? 1 : count;
    int64_t taken = 0;
    while (taken < most && auto_index_is_needed(paths[taken]))
        taken++;
    return taken;
}

static collate_status open_sources(collate_dataset *dataset, const source_type *const *types,
                                   const char *list, buffer *found, const settings *settings,
                                   collate_error *error) {
    TRY(path_list_expand(list, found, error));
    char *const *paths = BUFFER_ITEMS(*found, char *);
    int64_t count = BUFFER_COUNT(*found, char *);
    dataset->verify = settings->verify;
    dataset->path = strdup(count == 1 ? paths[0] : list);
    dataset->sources = calloc((size_t)count, sizeof(source *));
    if (!dataset->path || !dataset->sources)
        return FAIL_MEMORY(error);
    int64_t i = 0, taken;
    do { /* a list names at least one */
        source **next = &dataset->sources[dataset->source_count++];
        taken = count_to_index(paths + i, count - i, settings);
        TRY(taken ? auto_index_open(types, paths + i, (size_t)taken, settings, next, error)
                  : source_open(types, paths[i], settings, next, error));
    } while ((i += size_max(taken, 1)) < count);
    TRY(join_sources(dataset, settings, error));
    collate_status status = choose_fields(dataset, settings, error);
    TRY(dataset_check(dataset, error));
    return status;
}

collate_status dataset_open(const source_type *const *types, const char *list,
                            const settings *settings, collate_dataset **out, collate_error *error) {
    collate_dataset *dataset = calloc(1, sizeof *dataset);
    if (!dataset)
        return FAIL_MEMORY(error);
    buffer paths = {0};
    collate_status status = open_sources(dataset, types, list, &paths, settings, error);
    path_list_free(&paths);
    if (status == COLLATE_OK)
        *out = dataset;
    else
        collate_dataset_close(dataset);
    return status;
}

const collate_summary *collate_dataset_summary(const collate_dataset *dataset) {
    return &dataset->summary;
}

const collate_field *collate_dataset_field(const collate_dataset *dataset, size_t position) {
    return position < dataset->field_count ? &dataset->fields[position] : NULL;
}

void collate_dataset_close(collate_dataset *dataset) {
    if (!dataset)
        return;
    for (int64_t i = 0; i < dataset->source_count; i++)
        source_close(dataset->sources[i]);
    free(dataset->sources);
    free(dataset->source_offsets);
    free(dataset->source_fields);
    free(dataset->fields);
    free(dataset->choices);
    free(dataset->key_table);
    free(dataset->path);
    free(dataset);
}
