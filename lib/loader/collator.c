/* collate_collator: the loader's slot, run on the caller's records and thread. */
#include "loader/collator.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "base/convert.h"
#include "base/memory.h"
#include "group/launcher.h"
#include "loader/slot.h"

enum { POSITION_BYTES = 24 };

struct collate_collator {
    collate_options *options; /* NULL if the settings are the writer's */
    settings settings;
    pool *pool;
    /* Two, so that on a GPU one batch is staged while the last is still being copied. */
    slot slots[2];
    int turn;
    pipeline pipeline; /* kept from call to call, since making it is slow */
    uint64_t made_for; /* the checksum of the fields that it is for, or 0 */
    int rate;
    char *workspace;
    int64_t workspace_bytes;
    int64_t calls; /* stands for the epoch in random draws */
};

/* What one call works with. The fields are found anew each time. */
typedef struct {
    const settings *settings;
    const collate_record *records;
    int64_t count, longest_key;
    schema schema;
    batch_layout layout;
    buffer ordered, values; /* `const collate_value *`: of one record, and [record][field] */
    buffer positions;
} collation;

static collate_status open_device(collate_collator *collator, collate_error *error) {
    const settings *settings = &collator->settings;
    const char *device = settings->device ? settings->device : "cpu";
    placement place = {0};
    if (strcmp(device, "auto") == 0 || strcmp(device, "cuda") == 0)
        TRY(launcher_detect(settings, &place, error));
    backend backend;
    TRY(backend_open(device, place.rank, place.local_rank, &backend, error));
    TRY(pool_create(&backend, &collator->pool, error));
    pool_limit_growth(collator->pool, settings->pool_bytes);
    return COLLATE_OK;
}

collate_status collator_open_borrowing(const settings *settings, collate_collator **out,
                                       collate_error *error) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return FAIL_MEMORY(error);
    (*out)->settings = settings_for(settings, COLLATE_FOR_COLLATOR);
    collate_status status = open_device(*out, error);
    if (status != COLLATE_OK) {
        collate_collator_close(*out);
        *out = NULL;
    }
    return status;
}

collate_status collate_collator_open(const collate_options *options, collate_collator **out,
                                     collate_error *error) {
    REQUIRE(error, out);
    *out = NULL;
    collate_options *copy;
    TRY(options_copy(options, &copy, error));
    collate_status status = collator_open_borrowing(settings_of(copy), out, error);
    if (status == COLLATE_OK)
        (*out)->options = copy;
    else
        collate_options_destroy(copy);
    return status;
}

void collator_keep_rate(collate_collator *collator) {
    if (collator->rate)
        collator->settings.sample_rate = collator->rate;
}

void collate_collator_close(collate_collator *collator) {
    if (!collator || (collator->pool && pool_check_process(collator->pool, NULL) != COLLATE_OK))
        return;
    slot_free(&collator->slots[0]);
    slot_free(&collator->slots[1]);
    pipeline_free(&collator->pipeline);
    memory_destroy(collator->workspace, collator->workspace_bytes);
    pool_close(collator->pool);
    collate_options_destroy(collator->options);
    free(collator);
}

/* Only features depend on the rate, so without them a batch may mix rates. */
static collate_status take_rate(collation *job, collate_error *error) {
    schema *schema = &job->schema;
    if (schema->audio < 0 || job->settings->features == UNSET)
        return COLLATE_OK;
    int *known = &schema->fields[schema->audio].sample_rate;
    int rate = schema_rate_of(schema, BUFFER_ITEMS(job->ordered, const collate_value *));
    if (!*known)
        *known = job->settings->sample_rate == UNSET ? rate : (int)job->settings->sample_rate;
    if (rate && rate != *known)
        return FAIL(error, COLLATE_ERROR_RECORD,
                    "its audio is at %d Hz, but the features are for %d Hz", rate, *known);
    return COLLATE_OK;
}

static collate_status take_record(collation *job, const collate_record *record,
                                  collate_error *error) {
    schema *schema = &job->schema;
    collate_status status =
        schema_check(schema, record, job->settings->audio_field, &job->ordered, error);
    if (status == COLLATE_OK)
        status = take_rate(job, error);
    if (status == COLLATE_ERROR_RECORD && job->count > 1)
        error_prefix(error, "record %" PRId64, schema->records);
    TRY(status);
    for (size_t i = 0; i < schema->count; i++)
        schema_note(&schema->fields[i], BUFFER_ITEMS(job->ordered, const collate_value *)[i]);
    schema->records++;
    job->longest_key =
        size_max(job->longest_key, record->key ? (int64_t)strlen(record->key) : POSITION_BYTES);
    return buffer_append(&job->values, job->ordered.data, (int64_t)(schema->count * sizeof(void *)),
                         error);
}

/* A label that wraps would train silently wrong. */
static collate_status check_ranges(const collation *job, collate_error *error) {
    size_t fields = job->schema.count;
    for (size_t i = 0; i < (size_t)job->count * fields; i++) {
        const collate_value *value = BUFFER_ITEMS(job->values, const collate_value *)[i];
        field_choice choice = job->layout.choices[i % fields];
        if (choice.wanted &&
            convert_would_wrap(value->data, value->dtype, choice.dtype, value_elements(value)))
            return FAIL(error, COLLATE_ERROR_RECORD,
                        "option dtype: field \"%s\" of record %zu does not fit into %s",
                        value->name, i / fields, collate_dtype_name(choice.dtype));
    }
    return COLLATE_OK;
}

/* Of all that a pipeline depends on. */
static uint64_t identify_fields(const schema *schema) {
    uint64_t sum = (uint64_t)schema->audio;
    for (const collate_field *each = schema->fields; each < schema->fields + schema->count;
         each++) {
        uint64_t facts[] = {sum, checksum(each->name, strlen(each->name)), (uint64_t)each->ndim,
                            (uint64_t)field_width(each), (uint64_t)each->sample_rate};
        sum = checksum(facts, sizeof facts);
    }
    return sum | 1;
}

static collate_status take_records(collate_collator *collator, collation *job, bool on_host,
                                   collate_error *error) {
    for (int64_t i = 0; i < job->count; i++)
        TRY(take_record(job, &job->records[i], error));
    const schema *schema = &job->schema;
    TRY(buffer_reserve(&job->positions, job->count * POSITION_BYTES, error));
    transform_inputs inputs = {job->settings, schema->fields, schema->count, schema->audio, NULL};
    if (collator->made_for != identify_fields(schema)) {
        collator->made_for = 0;
        pipeline_free(&collator->pipeline);
        TRY(pipeline_make(&collator->pipeline, &inputs, error));
        collator->made_for = identify_fields(schema);
        collator->rate = schema->audio < 0 ? 0 : schema->fields[schema->audio].sample_rate;
    }
    TRY(layout_make(&job->layout, &collator->pipeline, &inputs, error));
    TRY(check_ranges(job, error));
    return layout_size(&job->layout, &(batch_bounds){.count = 1, .rows = &job->count},
                       job->longest_key, on_host, error);
}

static location locate(const collation *job, size_t field, int64_t record) {
    const collate_value *value = BUFFER_ITEMS(
        job->values, const collate_value *)[(size_t)record * job->schema.count + field];
    return (location){.length = value_length(value), .dtype = value->dtype, .memory = value->data};
}

static void list_rows(const collation *job, slot *slot) {
    recipe *recipe = &slot->recipe;
    const batch_layout *layout = &job->layout;
    recipe->count = job->count;
    for (int64_t i = 0; i < job->count; i++)
        recipe->rows[i] = (recipe_row){.record = i, .valid = true};
    if (layout->sort_field >= 0) {
        size_t field = (size_t)layout->sort_field,
               source = pipeline_source(layout->pipeline, field);
        for (int64_t i = 0; i < job->count; i++)
            recipe->rows[i].length =
                pipeline_derive(layout->pipeline, field, locate(job, source, i).length);
        recipe_sort(recipe);
    }

    for (int64_t i = 0; i < job->count; i++) {
        int64_t record = recipe->rows[i].record;
        char *position = job->positions.data + i * POSITION_BYTES;
        snprintf(position, POSITION_BYTES, "%" PRId64, record);
        slot->keys[i] = job->records[record].key ? job->records[record].key : position;
        for (size_t field = 0; field < job->schema.count; field++)
            *slot_piece(slot, i, field) = (piece){.location = locate(job, field, record)};
    }
}

static collate_status reserve_workspace(collate_collator *collator, int64_t bytes,
                                        collate_error *error) {
    if (collator->workspace && bytes <= collator->workspace_bytes)
        return COLLATE_OK;
    memory_destroy(collator->workspace, collator->workspace_bytes);
    bytes = size_max(bytes, size_mul(collator->workspace_bytes, 2));
    collator->workspace = memory_create(bytes);
    collator->workspace_bytes = collator->workspace ? bytes : 0;
    return collator->workspace ? COLLATE_OK : FAIL_MEMORY(error);
}

static collate_status assemble(collate_collator *collator, collation *job, slot *slot,
                               collate_error *error) {
    const backend *backend = pool_backend(collator->pool);
    TRY(take_records(collator, job, backend_is_host(backend), error));
    TRY(layout_prepare(&job->layout, &collator->pipeline, backend, error));
    TRY(reserve_workspace(collator, job->layout.workspace_bytes, error));
    TRY(batch_create(collator->pool, &job->layout, true, &slot->batch, error));
    TRY(slot_reserve(slot, backend, &job->layout, error));
    TRY(slot_begin(slot, error));
    list_rows(job, slot);
    slot->recipe.epoch = collator->calls++;
    TRY(slot_lay_out(slot, error));

    reader reader; /* holds nothing, since every piece is in memory */
    reader_start(&reader, NULL, NULL);
    for (int64_t row = 0; row < job->count; row++)
        TRY(slot_fill(slot, row, &reader, collator->workspace, error));
    slot_flush(slot);
    return slot_submit(slot, error);
}

collate_status collate_collator_run(collate_collator *collator, const collate_record *records,
                                    size_t count, collate_stream stream, collate_batch **batch,
                                    collate_error *error) {
    REQUIRE(error, batch);
    *batch = NULL;
    REQUIRE(error, collator);
    TRY(pool_check_process(collator->pool, error));
    if (!records || count == 0 || count > INT32_MAX)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "a batch needs from 1 to %d records", INT32_MAX);

    collation job = {.settings = &collator->settings, .records = records, .count = (int64_t)count};
    collator->turn = !backend_is_host(pool_backend(collator->pool)) && !collator->turn;
    slot *slot = &collator->slots[collator->turn];
    slot->batch = NULL;
    collate_status status = assemble(collator, &job, slot, error);
    if (status == COLLATE_OK)
        status = batch_use_stream(slot->batch, stream, error);
    if (status == COLLATE_OK)
        *batch = slot->batch;
    else
        collate_batch_release(slot->batch);

    layout_free(&job.layout);
    schema_free(&job.schema);
    buffer_free(&job.ordered);
    buffer_free(&job.values);
    buffer_free(&job.positions);
    return status;
}
