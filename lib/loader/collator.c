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

typedef struct {
    int count, rates[MOST_RATIOS + 1];
} rate_list;

struct collate_collator {
    collate_options *options; /* NULL if the settings are the writer's */
    settings settings;
    pool *pool;
    /* Two, so that on a GPU one batch is staged while the last is still being copied. */
    slot slots[2];
    int turn;
    pipeline pipeline; /* kept from call to call, since making it is slow */
    uint64_t made_for; /* the checksum of the fields that it is for, or 0 */
    rate_list *rates;  /* for each of those fields: the rates that it has had */
    bool resamples;
    int rate;
    reader reader; /* for side datasets */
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
    buffer rates;           /* `int`: [record][field] */
    buffer positions;
    const collate_collator *collator;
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

/* The list can only be configured once there are records, but much is wrong without them. */
static collate_status check_list(collate_collator *collator, collate_error *error) {
    if (!collator->settings.transforms)
        return COLLATE_OK;
    TRY(pipeline_parse(&collator->pipeline, &collator->settings, error));
    collator->resamples = collator->pipeline.user.resamples;
    return COLLATE_OK;
}

collate_status collator_open_borrowing(const settings *settings, collate_collator **out,
                                       collate_error *error) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return FAIL_MEMORY(error);
    (*out)->settings = settings_for(settings, COLLATE_FOR_COLLATOR);
    reader_start(&(*out)->reader, NULL, NULL);
    collate_status status = check_list(*out, error);
    if (status == COLLATE_OK)
        status = open_device(*out, error);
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

int collator_rate(const collate_collator *collator) {
    return collator->rate;
}

void collate_collator_close(collate_collator *collator) {
    if (!collator || (collator->pool && pool_check_process(collator->pool, NULL) != COLLATE_OK))
        return;
    slot_free(&collator->slots[0]);
    slot_free(&collator->slots[1]);
    reader_stop(&collator->reader);
    pipeline_free(&collator->pipeline);
    free(collator->rates);
    memory_destroy(collator->workspace, collator->workspace_bytes);
    pool_close(collator->pool);
    collate_options_destroy(collator->options);
    free(collator);
}

/* ---- The caller's records ----------------------------------------------------------------- */

static const char *key_of(const void *context, int64_t record) {
    const collation *job = context;
    const char *key = job->records[record].key;
    return key ? key : job->positions.data + record * POSITION_BYTES;
}

static location locate(const void *context, size_t field, int64_t record) {
    const collation *job = context;
    size_t at = (size_t)record * job->schema.count + field;
    const collate_value *value = BUFFER_ITEMS(job->values, const collate_value *)[at];
    return (location){.length = value_length(value),
                      .dtype = value->dtype,
                      .sample_rate = BUFFER_ITEMS(job->rates, int)[at],
                      .memory = value->data};
}

static int64_t length_of_value(const void *context, size_t field, int64_t record) {
    return locate(context, field, record).length;
}

static int rate_at(const void *context, size_t field, int64_t position) {
    const rate_list *list = &((const collation *)context)->collator->rates[field];
    return position < list->count ? list->rates[position] : -1;
}

/* Without a resampler the first rate that is known, or the option's, holds for all. */
static collate_status take_rate(collation *job, size_t field, int *rate, collate_error *error) {
    const settings *settings = job->settings;
    const collate_value **values = BUFFER_ITEMS(job->ordered, const collate_value *);
    schema *schema = &job->schema;
    collate_field *info = &schema->fields[field];
    int fallback = settings->sample_rate == UNSET ? 0 : (int)settings->sample_rate;
    bool is_main = (int)field == schema->audio;
    *rate = is_main ? 0 : schema_further_rate_of(schema, field, values);
    if (*rate == 0 && (is_main || !(info->has_rate && info->rate > 0)))
        *rate = schema_rate_of(schema, values);
    if (!job->collator->resamples && !info->sample_rate)
        info->sample_rate = (is_main || *rate == 0) && fallback ? fallback : *rate;
    if (*rate == 0)
        *rate = info->sample_rate ? info->sample_rate : fallback;
    if (job->collator->resamples || !info->sample_rate || *rate == info->sample_rate)
        return COLLATE_OK;
    if (!settings->transforms)
        return FAIL(error, COLLATE_ERROR_RECORD,
                    "its audio is at %d Hz, but the features are for %d Hz", *rate,
                    info->sample_rate);
    return FAIL(error, COLLATE_ERROR_RECORD,
                "field \"%s\" is at %d Hz, and not %d. Begin the list with the transform resample.",
                info->name, *rate, info->sample_rate);
}

/* Only features and transforms depend on the rate, so without them a batch may mix rates. */
static collate_status take_rates(collation *job, collate_error *error) {
    schema *schema = &job->schema;
    bool matter = job->settings->features != UNSET || job->settings->transforms;
    if (schema->records == 0)
        TRY(fields_put_on_clock(schema->fields, schema->count, job->settings, &schema->audio,
                                error));
    for (size_t i = 0; i < schema->count; i++) {
        int rate = 0;
        if (matter && schema->fields[i].is_audio)
            TRY(take_rate(job, i, &rate, error));
        TRY(buffer_append(&job->rates, &rate, sizeof rate, error));
    }
    return COLLATE_OK;
}

static collate_status add_record(collation *job, const collate_record *record,
                                 collate_error *error) {
    schema *schema = &job->schema;
    collate_status status =
        schema_check(schema, record, job->settings->audio_field, &job->ordered, error);
    if (status == COLLATE_OK)
        status = take_rates(job, error);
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
        uint64_t facts[] = {sum,
                            checksum(each->name, strlen(each->name)),
                            (uint64_t)each->ndim,
                            (uint64_t)field_width(each),
                            (uint64_t)each->sample_rate,
                            each->dtype == COLLATE_TEXT,
                            !each->is_audio && dtype_is_float(each->dtype)};
        sum = checksum(facts, sizeof facts);
    }
    return sum | 1;
}

/* ---- One call ----------------------------------------------------------------------------- */

/* False if the list lacked it. One that is too long is left for the pipeline to refuse. */
static bool note_rate(rate_list *list, int rate) {
    for (int i = 0; i < list->count; i++)
        if (list->rates[i] == rate)
            return true;
    if (list->count < (int)COUNT_OF(list->rates))
        list->rates[list->count++] = rate;
    return false;
}

static bool note_rates(collate_collator *collator, const collation *job) {
    const schema *schema = &job->schema;
    bool were_known = true;
    for (int64_t i = 0; i < BUFFER_COUNT(job->rates, int); i++) {
        size_t field = (size_t)i % schema->count;
        int rate = BUFFER_ITEMS(job->rates, int)[i];
        were_known &= note_rate(&collator->rates[field],
                                collator->resamples ? rate : schema->fields[field].sample_rate);
    }
    return were_known;
}

/* The pipeline is made again for other fields, or for a rate that it has no filter for. */
static collate_status renew_pipeline(collate_collator *collator, collation *job,
                                     collate_error *error) {
    schema *schema = &job->schema;
    uint64_t fields = identify_fields(schema);
    if (collator->made_for != fields) {
        collator->made_for = 0;
        free(collator->rates);
        collator->rates = calloc(schema->count + 1, sizeof *collator->rates);
        if (!collator->rates)
            return FAIL_MEMORY(error);
    }
    bool is_current = note_rates(collator, job) && collator->made_for;
    for (size_t i = 0; i < schema->count; i++)
        schema->fields[i].sample_rate =
            collator->rates[i].count == 1 ? collator->rates[i].rates[0] : 0;
    record_set records = {.context = job,
                          .count = job->count,
                          .fields = schema->fields,
                          .field_count = schema->count,
                          .audio = schema->audio,
                          .key = key_of,
                          .length = length_of_value,
                          .locate = locate,
                          .rate_at = rate_at};
    if (is_current)
        return pipeline_take_records(&collator->pipeline, &records, error);
    collator->made_for = 0;
    reader_stop(&collator->reader);
    pipeline_free(&collator->pipeline);
    TRY(pipeline_parse(&collator->pipeline, job->settings, error));
    TRY(pipeline_configure(&collator->pipeline, &records, error));
    collator->made_for = fields;
    collator->rate = schema->audio < 0 ? 0 : schema->fields[schema->audio].sample_rate;
    return COLLATE_OK;
}

static collate_status take_records(collate_collator *collator, collation *job, bool on_host,
                                   collate_error *error) {
    TRY(buffer_reserve(&job->positions, job->count * POSITION_BYTES, error));
    for (int64_t i = 0; i < job->count; i++) {
        TRY(add_record(job, &job->records[i], error));
        snprintf(job->positions.data + i * POSITION_BYTES, POSITION_BYTES, "%" PRId64, i);
    }
    TRY(renew_pipeline(collator, job, error));
    TRY(layout_make(&job->layout, &collator->pipeline, job->settings, error));
    TRY(layout_rename(&job->layout, job->settings, error));
    TRY(check_ranges(job, error));
    return layout_size(&job->layout, &(batch_bounds){.count = 1, .rows = &job->count},
                       job->longest_key, on_host, error);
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
    slot->skips_bad_records = true; /* so that no message suggests that option */
    slot->recipe.count = job->count;
    slot->recipe.epoch = collator->calls++;
    for (int64_t i = 0; i < job->count; i++)
        slot->recipe.rows[i] = (recipe_row){.record = i, .valid = true};
    slot_sort(slot);
    TRY(slot_lay_out(slot, error));

    collate_status status = COLLATE_OK;
    for (int64_t row = 0; row < job->count && status == COLLATE_OK; row++)
        status = slot_fill(slot, row, &collator->reader, collator->workspace, error);
    slot_flush(slot);
    return status == COLLATE_OK ? slot_submit(slot, error) : status;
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

    collation job = {.settings = &collator->settings,
                     .records = records,
                     .count = (int64_t)count,
                     .collator = collator};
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
    buffer_free(&job.rates);
    buffer_free(&job.positions);
    return status;
}
