/* collate_loader: joins a dataset, a sampler, a ring and a pool, and keeps the caller's place. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/log.h"
#include "base/machine.h"
#include "dist/launcher.h"
#include "loader/ring.h"
#include "plan/sampler.h"

enum {
    MOST_DEFAULT_WORKERS = 16,
    LOOK_AHEAD = 4,  /* rows; shuffled records miss the cache in every array of the index */
    HELD_BATCHES = 2 /* a Python loop still holds one batch while it takes the next */
};

typedef struct {
    int64_t epoch, step;
} position;

struct collate_loader {
    collate_dataset *dataset;
    transforms transforms;
    batch_spec spec;
    pool *pool;
    ring *ring; /* NULL if this rank's epochs have no steps */
    int prefetch;
    collate_stats stats;

    /* The workers' side, which only plan_next touches while the ring runs: */
    sampler sampler;
    position planned;
};

/* The end of one epoch and the start of the next have the same batch ahead of them. */
static position next_batch_from(const collate_loader *loader, position at) {
    return at.step < loader->sampler.steps ? at : (position){at.epoch + 1, 0};
}

static void plan_next(void *context, assembly *assembly) {
    collate_loader *loader = context;
    const collate_dataset *dataset = loader->dataset;
    recipe *recipe = &assembly->recipe;
    loader->planned = next_batch_from(loader, loader->planned);
    sampler_deal(&loader->sampler, loader->planned.epoch, loader->planned.step++, recipe);

    const batch_spec *spec = &loader->spec;
    if (spec->sort_field >= 0) {
        size_t field = (size_t)spec->sort_field, source = spec_source(spec, field);
        for (recipe_row *row = recipe->rows; row < recipe->rows + recipe->count; row++)
            row->length =
                spec_length(spec, field, dataset_locate(dataset, source, row->record).length);
        recipe_sort(recipe);
    }
    for (int64_t i = 0; i < recipe->count; i++) {
        if (i + LOOK_AHEAD < recipe->count)
            dataset_prefetch(dataset, recipe->rows[i + LOOK_AHEAD].record);
        int64_t record = recipe->rows[i].record;
        assembly->keys[i] = dataset_key(dataset, record);
        __builtin_prefetch(assembly->keys[i]);
        for (size_t field = 0; field < dataset->field_count; field++)
            if (spec->uses[field].is_read)
                *assembly_extent(assembly, i, field) = dataset_locate(dataset, field, record);
    }
}

/* Failing to fill a slot only matters once there is no other to wait for. */
static collate_status top_up(collate_loader *loader, collate_error *error) {
    collate_status status = COLLATE_OK;
    while (status == COLLATE_OK && ring_queued(loader->ring) < loader->prefetch) {
        collate_batch *batch;
        status = batch_create(loader->pool, &loader->spec, false, &batch, error);
        if (status == COLLATE_OK)
            ring_push(loader->ring, batch);
    }
    return ring_queued(loader->ring) > 0 ? COLLATE_OK : status;
}

/* Allocates every batch of the steady state now, and leaves them idle in the pool. */
static collate_status stock_pool(collate_loader *loader, int batches, collate_error *error) {
    if (batches == 0)
        return COLLATE_OK;
    collate_batch *batch;
    TRY(batch_create(loader->pool, &loader->spec, false, &batch, error));
    collate_status status = stock_pool(loader, batches - 1, error);
    collate_batch_release(batch);
    return status;
}

static void explain_size(const collate_loader *loader, collate_error *error) {
    const batch_spec *spec = &loader->spec;
    const tensor_spec *largest = NULL;
    for (size_t i = 0; i < spec->tensor_count; i++)
        if (spec->tensors[i].role == ROLE_ARRAY &&
            (!largest || spec->tensors[i].bytes > largest->bytes))
            largest = &spec->tensors[i];
    error_prefix(error, "cannot set aside %.1f GiB for batches of %" PRId64 " records",
                 (double)loader->stats.ring_bytes / (1 << 30), spec->rows);
    if (largest)
        error_append(
            error, ". The longest record is \"%s\", whose \"%s\" has length %" PRId64,
            dataset_key(loader->dataset,
                        dataset_longest(loader->dataset, spec_source(spec, largest->field))),
            largest->name, spec->fields[largest->field].shape[0]);
    error_append(error, ". Lower batch_size or prefetch, or split the longest records.");
}

static collate_status allocate(collate_loader *loader, collate_error *error) {
    batch_spec *spec = &loader->spec;
    TRY(spec_prepare(spec, pool_backend(loader->pool), error));
    int64_t batches = size_mul(batch_bytes(spec), loader->prefetch + HELD_BATCHES);
    int64_t stages = size_mul(spec->stage_bytes, loader->prefetch);
    int64_t workspaces = size_mul(spec->workspace_bytes, loader->stats.workers);
    loader->stats.ring_bytes =
        size_add(size_add(batches, workspaces), size_mul(stages, spec->on_host ? 1 : 2));
    /* Linux would grant the memory, and kill the job once it is touched. */
    if ((spec->on_host ? loader->stats.ring_bytes : stages) > machine_memory())
        return FAIL(error, COLLATE_ERROR_MEMORY, "there are only %.1f GiB of memory",
                    (double)machine_memory() / (1 << 30));
    TRY(stock_pool(loader, loader->prefetch + HELD_BATCHES, error));
    ring_config config = {
        loader->dataset,      spec, pool_backend(loader->pool), plan_next, loader, loader->prefetch,
        loader->stats.workers};
    return ring_create(&config, &loader->ring, error);
}

static collate_status start(collate_loader *loader, const settings *settings,
                            collate_error *error) {
    TRY(spec_size(&loader->spec, sampler_most_rows(&loader->sampler),
                  loader->dataset->key_field.shape[0], backend_is_host(pool_backend(loader->pool)),
                  error));
    collate_status status = allocate(loader, error);
    if (status == COLLATE_ERROR_MEMORY)
        explain_size(loader, error);
    TRY(status);
    pool_limit_growth(loader->pool, settings->pool_bytes);
    return top_up(loader, error);
}

static void warn_of_cut_clips(const collate_loader *loader) {
    const collate_dataset *dataset = loader->dataset;
    const transform *feats = &loader->transforms.items[TRANSFORM_FOR_FEATS];
    int64_t most = feats->spec.spectrogram.fixed_samples;
    if (most && loader->spec.fields[feats->source].shape[0] > most)
        log_message(
            COLLATE_LOG_WARNING,
            "features=whisper takes only the first 30 s of a clip, and record \"%s\" is longer",
            dataset_key(dataset, dataset_longest(dataset, feats->source)));
}

static collate_status open_loader(collate_loader *loader, const char *path,
                                  const collate_options *options, collate_error *error) {
    const settings *settings = settings_of(options);
    placement place;
    TRY(launcher_detect(settings, &place, error));
    TRY(collate_dataset_open(path, options, &loader->dataset, error));
    const collate_dataset *dataset = loader->dataset;
    TRY(sampler_make(&loader->sampler, dataset->summary.records, place.rank, place.world_size,
                     settings, error));
    TRY(spec_make(&loader->spec, dataset->fields, dataset->field_count, dataset->audio,
                  &loader->transforms, settings, error));
    warn_of_cut_clips(loader);

    backend backend;
    TRY(backend_open(settings->device ? settings->device : "auto", place.rank, place.local_rank,
                     &backend, error));
    TRY(pool_create(&backend, &loader->pool, error));
    int64_t cores = size_min(size_max(machine_cores() / place.local_size, 1), MOST_DEFAULT_WORKERS);
    loader->prefetch = (int)settings->prefetch;
    loader->planned = (position){settings->epoch, 0};
    loader->stats =
        (collate_stats){.epoch = settings->epoch,
                        .steps = loader->sampler.steps,
                        .rank = place.rank,
                        .world_size = place.world_size,
                        .device = backend.device,
                        .workers = (int)(settings->workers == UNSET ? cores : settings->workers)};
    if (loader->sampler.steps > 0)
        return start(loader, settings, error);
    log_message(COLLATE_LOG_WARNING,
                "rank %d gets no batches: with these values of tail and drop_last, %" PRId64
                " records are too few for %d ranks with batches of %" PRId64,
                place.rank, dataset->summary.records, place.world_size, loader->sampler.batch_size);
    return COLLATE_OK;
}

collate_status collate_loader_open(const char *path, const collate_options *options,
                                   collate_loader **out, collate_error *error) {
    REQUIRE(error, out);
    *out = NULL;
    REQUIRE(error, path);
    collate_loader *loader = calloc(1, sizeof *loader);
    if (!loader)
        return FAIL_MEMORY(error);
    collate_status status = open_loader(loader, path, options, error);
    if (status == COLLATE_OK)
        *out = loader;
    else
        collate_loader_close(loader);
    return status;
}

void collate_loader_close(collate_loader *loader) {
    /* A forked child has no workers to join. */
    if (!loader || (loader->pool && pool_check_process(loader->pool, NULL) != COLLATE_OK))
        return;
    ring_destroy(loader->ring);
    transforms_free(&loader->transforms);
    pool_close(loader->pool);
    spec_free(&loader->spec);
    sampler_free(&loader->sampler);
    collate_dataset_close(loader->dataset);
    free(loader);
}

/* COLLATE_END if the epoch is over. */
static collate_status await_batch(collate_loader *loader, double seconds, collate_error *error) {
    TRY(pool_check_process(loader->pool, error));
    if (loader->stats.step == loader->stats.steps)
        return COLLATE_END;
    TRY(top_up(loader, error));
    double start = machine_seconds();
    backend_range_push(pool_backend(loader->pool), "collate: wait");
    collate_status status = ring_wait(loader->ring, seconds, error);
    backend_range_pop(pool_backend(loader->pool));
    loader->stats.wait_seconds += machine_seconds() - start;
    return status;
}

collate_status collate_loader_wait(collate_loader *loader, double seconds, collate_error *error) {
    REQUIRE(error, loader);
    collate_status status = await_batch(loader, seconds > 0 ? seconds : 0, error);
    return status == COLLATE_END ? COLLATE_OK : status;
}

static void count_batch(collate_loader *loader, const assembly *assembly) {
    collate_stats *stats = &loader->stats;
    int rate = loader->spec.audio < 0 ? 0 : loader->spec.fields[loader->spec.audio].sample_rate;
    stats->step++;
    stats->batches++;
    stats->records += assembly->recipe.count;
    stats->stored_bytes += assembly->totals.stored_bytes;
    stats->output_bytes += assembly->totals.output_bytes;
    stats->padding_bytes += assembly->totals.padding_bytes;
    if (rate > 0)
        stats->audio_seconds += (double)assembly->totals.audio_samples / rate;
}

collate_status collate_loader_next(collate_loader *loader, collate_stream stream,
                                   collate_batch **batch, collate_error *error) {
    REQUIRE(error, batch);
    *batch = NULL;
    REQUIRE(error, loader);
    collate_status status = await_batch(loader, -1, error);
    if (status == COLLATE_END) {
        loader->stats.epoch++;
        loader->stats.step = 0;
    }
    TRY(status);
    const assembly *ready = ring_front(loader->ring);
    TRY(batch_use_stream(ready->batch, stream, error));
    count_batch(loader, ready);
    *batch = ready->batch;
    ring_pop(loader->ring);
    top_up(loader, NULL); /* if this fails, the next call tries again and says why */
    return COLLATE_OK;
}

collate_status collate_loader_seek(collate_loader *loader, int64_t epoch, int64_t step,
                                   collate_error *error) {
    REQUIRE(error, loader);
    TRY(pool_check_process(loader->pool, error));
    collate_stats *stats = &loader->stats;
    if (epoch < 0 || epoch > INT64_MAX / 2 || step < 0 || step > stats->steps)
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "cannot seek to epoch %" PRId64 ", step %" PRId64
                    ": epochs count from 0 and have %" PRId64 " steps",
                    epoch, step, stats->steps);
    position from = next_batch_from(loader, (position){stats->epoch, stats->step});
    position to = next_batch_from(loader, (position){epoch, step});
    stats->epoch = epoch;
    stats->step = step;
    if (!loader->ring)
        return COLLATE_OK;
    bool failed = ring_queued(loader->ring) > 0 && ring_wait(loader->ring, 0, NULL) < 0;
    if (failed || from.epoch != to.epoch || from.step != to.step) {
        ring_pause(loader->ring);
        loader->planned = to;
        ring_resume(loader->ring);
    }
    return COLLATE_OK;
}

const collate_stats *collate_loader_stats(const collate_loader *loader) {
    return &loader->stats;
}

uint64_t collate_loader_fingerprint(const collate_loader *loader) {
    const collate_dataset *dataset = loader->dataset;
    const sampler *sampler = &loader->sampler;
    uint64_t parts[] = {
        checksum(dataset->keys.values, (size_t)dataset->keys.offsets[sampler->records]),
        (uint64_t)sampler->world_size, (uint64_t)sampler->batch_size, sampler->seed,
        sampler->order != NULL};
    return checksum(parts, sizeof parts);
}
