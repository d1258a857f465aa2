/* collate_collator: the loader's assembly, run on the caller's records and thread. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/convert.h"
#include "dist/launcher.h"
#include "loader/assembly.h"

enum { POSITION_BYTES = 24 };

struct collate_collator {
    collate_options *options;
    pool *pool;
    /* Two, so that on a GPU one batch is staged while the last is still being copied. */
    assembly assemblies[2];
    int turn;
};

/* What one call works with. The fields are found anew each time. */
typedef struct {
    const settings *settings;
    const collate_record *records;
    int64_t count, longest_key;
    schema schema;
    batch_spec spec;
    buffer ordered, values; /* `const collate_value *`: of one record, and [record][field] */
    buffer choices, positions;
} collation;

static collate_status open_collator(collate_collator *collator, const collate_options *options,
                                    collate_error *error) {
    TRY(options_copy(options, &collator->options, error));
    const settings *settings = settings_of(options);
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

collate_status collate_collator_open(const collate_options *options, collate_collator **out,
                                     collate_error *error) {
    REQUIRE(error, out);
    *out = calloc(1, sizeof **out);
    if (!*out)
        return FAIL_MEMORY(error);
    collate_status status = open_collator(*out, options, error);
    if (status != COLLATE_OK) {
        collate_collator_close(*out);
        *out = NULL;
    }
    return status;
}

void collate_collator_close(collate_collator *collator) {
    if (!collator || (collator->pool && pool_check_process(collator->pool, NULL) != COLLATE_OK))
        return;
    assembly_free(&collator->assemblies[0]);
    assembly_free(&collator->assemblies[1]);
    pool_close(collator->pool);
    collate_options_destroy(collator->options);
    free(collator);
}

static collate_status survey_record(collation *job, const collate_record *record,
                                    collate_error *error) {
    schema *schema = &job->schema;
    collate_status status =
        schema_check(schema, record, job->settings->audio_field, &job->ordered, error);
    if (status == COLLATE_ERROR_RECORD)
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
static collate_status check_ranges(const collation *job, const field_choice *choices,
                                   collate_error *error) {
    size_t fields = job->schema.count;
    for (size_t i = 0; i < (size_t)job->count * fields; i++) {
        const collate_value *value = BUFFER_ITEMS(job->values, const collate_value *)[i];
        field_choice choice = choices[i % fields];
        if (choice.wanted &&
            convert_would_wrap(value->data, value->dtype, choice.dtype, value_elements(value)))
            return FAIL(error, COLLATE_ERROR_RECORD,
                        "option dtype: field \"%s\" of record %zu does not fit into %s",
                        value->name, i / fields, collate_dtype_name(choice.dtype));
    }
    return COLLATE_OK;
}

static collate_status survey(collation *job, bool on_host, collate_error *error) {
    for (int64_t i = 0; i < job->count; i++)
        TRY(survey_record(job, &job->records[i], error));
    const schema *schema = &job->schema;
    TRY(buffer_reserve(&job->positions, job->count * POSITION_BYTES, error));
    TRY(buffer_reserve(&job->choices, (int64_t)(schema->count * sizeof(field_choice)), error));
    field_choice *choices = BUFFER_ITEMS(job->choices, field_choice);
    TRY(selection_make(schema->fields, schema->count, job->settings, choices, error));
    TRY(check_ranges(job, choices, error));
    job->spec = (batch_spec){.fields = schema->fields,
                             .choices = choices,
                             .field_count = schema->count,
                             .audio = schema->audio};
    TRY(spec_make(&job->spec, job->settings, error));
    return spec_size(&job->spec, job->count, job->longest_key, on_host, error);
}

static extent locate(const collation *job, size_t field, int64_t record) {
    const collate_value *value = BUFFER_ITEMS(
        job->values, const collate_value *)[(size_t)record * job->schema.count + field];
    return (extent){.length = value_length(value), .dtype = value->dtype, .memory = value->data};
}

static void list_rows(const collation *job, assembly *assembly) {
    recipe *recipe = &assembly->recipe;
    int sort_field = job->spec.sort_field;
    recipe->count = job->count;
    for (int64_t i = 0; i < job->count; i++)
        recipe->rows[i] =
            (recipe_row){i, sort_field < 0 ? 0 : locate(job, (size_t)sort_field, i).length, true};
    if (sort_field >= 0)
        recipe_sort(recipe);

    for (int64_t i = 0; i < job->count; i++) {
        int64_t record = recipe->rows[i].record;
        char *position = job->positions.data + i * POSITION_BYTES;
        snprintf(position, POSITION_BYTES, "%" PRId64, record);
        assembly->keys[i] = job->records[record].key ? job->records[record].key : position;
        for (size_t field = 0; field < job->schema.count; field++)
            *assembly_extent(assembly, i, field) = locate(job, field, record);
    }
}

static collate_status assemble(collate_collator *collator, collation *job, assembly *assembly,
                               collate_error *error) {
    const backend *backend = pool_backend(collator->pool);
    TRY(survey(job, backend_is_host(backend), error));
    TRY(batch_create(collator->pool, &job->spec, true, &assembly->batch, error));
    TRY(assembly_reserve(assembly, backend, &job->spec, error));
    TRY(assembly_begin(assembly, error));
    list_rows(job, assembly);
    assembly_lay_out(assembly);

    reader reader; /* holds nothing, since every extent is in memory */
    reader_start(&reader, NULL);
    for (int64_t row = 0; row < job->count; row++)
        TRY(assembly_fill(assembly, row, &reader, error));
    assembly_flush(assembly);
    return assembly_submit(assembly, error);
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

    collation job = {
        .settings = settings_of(collator->options), .records = records, .count = (int64_t)count};
    collator->turn = !backend_is_host(pool_backend(collator->pool)) && !collator->turn;
    assembly *assembly = &collator->assemblies[collator->turn];
    assembly->batch = NULL;
    collate_status status = assemble(collator, &job, assembly, error);
    if (status == COLLATE_OK)
        status = batch_use_stream(assembly->batch, stream, error);
    if (status == COLLATE_OK)
        *batch = assembly->batch;
    else
        collate_batch_release(assembly->batch);

    spec_free(&job.spec);
    schema_free(&job.schema);
    buffer_free(&job.ordered);
    buffer_free(&job.values);
    buffer_free(&job.choices);
    buffer_free(&job.positions);
    return status;
}
