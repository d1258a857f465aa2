/* collate_loader: joins a setup, a cursor, a ring and a pool. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/json_build.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/thread.h"
#include "group/group.h"
#include "loader/decoding.h"
#include "loader/lookahead.h"
#include "loader/resident.h"
#include "loader/ring.h"

enum {
    MOST_DEFAULT_WORKERS = 16,
    ALWAYS_SKIPPABLE = 8 /* records of an epoch, so that a share means something in a small one */
};

struct collate_loader {
    setup setup;
    cursor cursor; /* only plan_next moves its dealing end while the ring runs */
    pool *pool;
    ring *ring;           /* NULL if this rank's epochs have no steps */
    resident *resident;   /* or NULL */
    lookahead *lookahead; /* NULL if all records are local */
    lookahead_config ahead;
    int prefetch, ranks_here;
    int64_t pool_bytes;
    int64_t most_skipped, skipped; /* in an epoch, or since a seek; the most is 0 for errors */
    collate_stats stats;
};

static void plan_next(void *context, slot *slot) {
    collate_loader *loader = context;
    slot->resident = loader->resident;
    if (loader->lookahead)
        lookahead_deal(loader->lookahead, slot);
    else
        deal_rows(&loader->setup, &loader->cursor, slot);
}

/* Drops all that was dealt ahead, before the cursor is moved. */
static void pause_dealing(collate_loader *loader) {
    ring_pause(loader->ring);
    lookahead_clear(loader->lookahead);
}

static void destroy_ring(collate_loader *loader) {
    ring_destroy(loader->ring);
    lookahead_destroy(loader->lookahead);
    loader->ring = NULL;
    loader->lookahead = NULL;
}

static bool replace_failed(void *context, slot *slot) {
    const collate_loader *loader = context;
    return deal_stand_ins(&loader->setup, slot);
}

static void publish_place(collate_loader *loader) {
    loader->stats.epoch = loader->cursor.at.epoch;
    loader->stats.step = loader->cursor.at.step;
    loader->stats.steps = loader->cursor.steps;
}

/* Failing to fill a slot only matters once there is no other to wait for. */
static collate_status top_up(collate_loader *loader, collate_error *error) {
    collate_status status = COLLATE_OK;
    while (status == COLLATE_OK && ring_queued(loader->ring) < loader->prefetch) {
        collate_batch *batch;
        status = batch_create(loader->pool, &loader->setup.layout, false, &batch, error);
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
    TRY(batch_create(loader->pool, &loader->setup.layout, false, &batch, error));
    collate_status status = stock_pool(loader, batches - 1, error);
    collate_batch_release(batch);
    return status;
}

static void explain_size(const collate_loader *loader, collate_error *error) {
    const setup *setup = &loader->setup;
    const batch_layout *layout = &setup->layout;
    const tensor_layout *largest = NULL;
    for (size_t i = 0; i < layout->tensor_count; i++)
        if (layout->tensors[i].role == ROLE_ARRAY &&
            (!largest || layout->tensors[i].bytes > largest->bytes))
            largest = &layout->tensors[i];
    error_prefix(error, "cannot set aside %.1f GiB for batches of %" PRId64 " records",
                 (double)loader->stats.ring_bytes / (1 << 30), layout->rows);
    if (plan_has_budget(&setup->plan)) {
        error_append(error, ". Lower the budget or prefetch.");
        return;
    }
    if (largest) {
        int64_t length,
            record = plan_longest(&setup->plan, layout_node(layout, largest->field), &length);
        error_append(error, ". The longest record is \"%s\", whose \"%s\" has length %" PRId64,
                     dataset_key(setup->dataset, record), largest->name, length);
    }
    error_append(error, ". Lower batch_size or prefetch, give a budget such as batch_seconds, or "
                        "split the longest records.");
}

static collate_status allocate(collate_loader *loader, int ranks_here, collate_error *error) {
    batch_layout *layout = &loader->setup.layout;
    TRY(layout_prepare(layout, &loader->setup.pipeline, pool_backend(loader->pool), error));
    int64_t batches = size_mul(batch_bytes(layout), loader->prefetch + HELD_BATCHES);
    int64_t stages = size_mul(layout->stage_bytes, loader->prefetch);
    int64_t workspaces = size_mul(layout->workspace_bytes, loader->stats.workers);
    loader->stats.ring_bytes = size_add(
        size_add(batches, workspaces), size_add(size_mul(stages, layout->on_host ? 1 : 2),
                                                size_mul(layout->scratch_bytes, loader->prefetch)));
    /* Linux would grant the memory, and kill the job once it is touched. */
    int64_t memory = machine_memory();
    if ((layout->on_host ? loader->stats.ring_bytes : stages) > memory / ranks_here) {
        error_set(error, COLLATE_ERROR_MEMORY, "there are only %.1f GiB of memory",
                  (double)memory / (1 << 30));
        if (ranks_here > 1)
            error_append(error, " for the %d ranks of this node", ranks_here);
        return COLLATE_ERROR_MEMORY;
    }
    TRY(stock_pool(loader, loader->prefetch + HELD_BATCHES, error));
    TRY(lookahead_create(&loader->ahead, &loader->lookahead, error));
    ring_config config = {loader->setup.dataset,
                          layout,
                          pool_backend(loader->pool),
                          plan_next,
                          loader->most_skipped > 0 ? replace_failed : NULL,
                          loader,
                          loader->prefetch,
                          loader->stats.workers,
                          lookahead_shelf(loader->lookahead)};
    return ring_create(&config, &loader->ring, error);
}

/* Makes the ring, and all that the steady state needs for the set-up's bounds. */
static collate_status make_room(collate_loader *loader, collate_error *error) {
    TRY(layout_size(&loader->setup.layout, &loader->setup.bounds,
                    loader->setup.dataset->key_field.shape[0],
                    backend_is_host(pool_backend(loader->pool)), error));
    pool_limit_growth(loader->pool, SIZE_HUGE);
    collate_status status = allocate(loader, loader->ranks_here, error);
    pool_limit_growth(loader->pool, loader->pool_bytes);
    if (status != COLLATE_OK)
        destroy_ring(loader);
    return status;
}

static collate_status start(collate_loader *loader, const settings *settings, int local_size,
                            collate_error *error) {
    loader->ranks_here = (int)size_min(local_size, loader->stats.world_size);
    loader->pool_bytes = settings->pool_bytes;
    loader->ahead = (lookahead_config){&loader->setup, &loader->cursor, loader->prefetch,
                                       settings->remote_bytes, settings->cache_bytes > 0};
    collate_status status = make_room(loader, error);
    if (status == COLLATE_ERROR_MEMORY)
        explain_size(loader, error);
    TRY(status);
    decoding_warn(&loader->setup.layout);
    if (settings->resident_bytes > 0)
        TRY(resident_create(&loader->setup, pool_backend(loader->pool), settings->resident_bytes,
                            size_max(machine_memory() / local_size - loader->stats.ring_bytes, 0),
                            &loader->resident, error));
    return top_up(loader, error);
}

static void warn_of_cut_clips(const setup *setup) {
    const pipeline *pipeline = &setup->pipeline;
    for (const pipeline_node *node = pipeline->nodes; node < pipeline->nodes + pipeline->node_count;
         node++) {
        if (!node->facts.fixed_input || pipeline->nodes[node->inputs[0]].facts.fixed_input)
            continue;
        int64_t length, record = plan_longest(&setup->plan, node->inputs[0], &length);
        if (length > node->facts.fixed_input)
            log_message(COLLATE_LOG_WARNING,
                        "%s takes only the first %g s of a clip, and record \"%s\" is longer",
                        node->owner->place,
                        (double)node->facts.fixed_input /
                            pipeline->nodes[node->inputs[0]].facts.rate,
                        dataset_key(setup->dataset, record));
    }
}

static collate_status open_loader(collate_loader *loader, const char *path,
                                  const collate_options *options, collate_error *error) {
    const settings *settings = settings_of(options);
    const plan *plan = &loader->setup.plan;
    placement place;
    TRY(launcher_detect(settings, &place, error));
    TRY(setup_make(&loader->setup, path, options, place.world_size, error));
    warn_of_cut_clips(&loader->setup);
    TRY(cursor_create(&loader->cursor, plan, place.rank, settings->epoch, error));
    bool has_steps = loader->cursor.steps > 0;
    TRY(setup_resume_by_option(&loader->setup, &loader->cursor, settings, error));

    backend backend;
    TRY(backend_open(settings->device ? settings->device : "auto", place.rank, place.local_rank,
                     &backend, error));
    TRY(pool_create(&backend, &loader->pool, error));
    for (size_t i = 0; i < (size_t)plan->edges.count * loader->setup.array_count; i++)
        loader->setup.shapes[i].device = backend.device;
    int64_t cores = size_min(launcher_cores(&place), MOST_DEFAULT_WORKERS);
    loader->prefetch = (int)settings->prefetch;
    double share = settings->max_bad_share * (double)plan->roster.entries / place.world_size;
    if (settings->on_bad_record == BAD_RECORD_SKIP)
        loader->most_skipped = size_max((int64_t)share, ALWAYS_SKIPPABLE);
    loader->stats =
        (collate_stats){.rank = place.rank,
                        .world_size = place.world_size,
                        .device = backend.device,
                        .workers = (int)(settings->workers == UNSET ? cores : settings->workers),
                        .resident_done = !has_steps || settings->resident_bytes == 0,
                        .too_short = plan->roster.too_short,
                        .too_long = plan->roster.too_long,
                        .not_chosen = plan->roster.not_chosen};
    publish_place(loader);
    if (has_steps)
        return start(loader, settings, place.local_size, error);
    log_message(COLLATE_LOG_WARNING,
                "rank %d gets no batches: with these values of tail and drop_last, %" PRId64
                " records are too few for %d ranks with batches of %" PRId64,
                place.rank, plan->roster.entries, place.world_size,
                plan_has_budget(plan) ? 1 : plan->config.batch_size);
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
    /* Damage in an index is the cause of whatever else went wrong. */
    if (setup_check_indexes(&loader->setup, error) != COLLATE_OK)
        status = COLLATE_ERROR_DATA;
    if (status == COLLATE_OK)
        *out = loader;
    else
        collate_loader_close(loader);
    return status;
}

static void *destroy(void *argument) {
    collate_loader *loader = argument;
    destroy_ring(loader);
    resident_destroy(loader->resident);
    cursor_free(&loader->cursor);
    setup_free(&loader->setup); /* its instances of ops need the pool's back end */
    pool_close(loader->pool);
    free(loader);
    return NULL;
}

/* A stalled read must not keep the process from exiting, so a thread is left to wait for it. */
void collate_loader_close(collate_loader *loader) {
    /* A forked child has no workers to join. */
    if (!loader || (loader->pool && pool_check_process(loader->pool, NULL) != COLLATE_OK))
        return;
    resident_cancel(loader->resident);
    if (ring_stop(loader->ring) && resident_stop(loader->resident)) {
        destroy(loader);
        return;
    }
    log_message(COLLATE_LOG_WARNING,
                "a read has stalled. The loader's memory is freed once it returns.");
    pthread_t waiter;
    if (thread_start(&waiter, destroy, loader, NULL) == COLLATE_OK)
        pthread_detach(waiter);
}

/* COLLATE_END if the epoch is over. */
static collate_status await_batch(collate_loader *loader, double seconds, collate_error *error) {
    TRY(pool_check_process(loader->pool, error));
    if (loader->stats.step == loader->stats.steps)
        return COLLATE_END;
    if (cursor_awaits_own(&loader->cursor))
        return FAIL(error, COLLATE_ERROR_STATE,
                    "the state is from among the caller's own batches. Give all those of epoch "
                    "%" PRId64 " again, with set_batches.",
                    loader->stats.epoch);
    if (!loader->ring)
        return FAIL(error, COLLATE_ERROR_STATE,
                    "the loader lost its memory in a failed set_batches");
    if (loader->resident)
        TRY(resident_check(loader->resident, error));
    TRY(top_up(loader, error));
    double start = machine_seconds();
    backend_range_push(pool_backend(loader->pool), "collate: wait");
    collate_status status = ring_wait(loader->ring, seconds, error);
    backend_range_pop(pool_backend(loader->pool));
    loader->stats.wait_seconds += machine_seconds() - start;
    TRY(setup_check_indexes(&loader->setup, error));
    return status;
}

collate_status collate_loader_wait(collate_loader *loader, double seconds, collate_error *error) {
    REQUIRE(error, loader);
    collate_status status = await_batch(loader, seconds > 0 ? seconds : 0, error);
    return status == COLLATE_END ? COLLATE_OK : status;
}

static int64_t count_skipped(const recipe *recipe) {
    int64_t count = 0;
    for (int64_t i = 0; recipe->refills > 0 && i < recipe->count; i++)
        count += recipe->rows[i].was_skipped;
    return count;
}

static collate_status check_skipped(const collate_loader *loader, const slot *slot,
                                    collate_error *error) {
    if (loader->skipped + count_skipped(&slot->recipe) <= loader->most_skipped)
        return COLLATE_OK;
    return FAIL(error, COLLATE_ERROR_DATA,
                "over %" PRId64 " of this rank's records in this epoch could not be read, which is "
                "more than max_bad_share allows. The last: %.800s",
                loader->most_skipped, slot->failure.message);
}

/* Here, since messages are logged only on the caller's thread. */
static void report_skipped(collate_loader *loader, const slot *slot) {
    const recipe *recipe = &slot->recipe;
    if (count_skipped(recipe) > 0)
        log_message(COLLATE_LOG_WARNING, "%s", slot->failure.message);
    for (int64_t i = 0; recipe->refills > 0 && i < recipe->count; i++) {
        if (!recipe->rows[i].was_skipped)
            continue;
        log_message(COLLATE_LOG_WARNING, "skipped record \"%s\", which could not be read",
                    dataset_key(loader->setup.dataset, take_record(recipe->rows[i].skipped)));
        loader->skipped++;
        loader->stats.skipped++;
    }
}

static void count_batch(collate_loader *loader, const slot *slot) {
    collate_stats *stats = &loader->stats;
    const batch_layout *layout = slot->layout;
    int rate = layout->audio < 0 ? 0 : layout->fields[layout->audio].sample_rate;
    loader->cursor.at.step++;
    publish_place(loader);
    stats->batches++;
    stats->records += slot->recipe.count;
    stats->stored_bytes += slot->totals.stored_bytes;
    stats->output_bytes += slot->totals.output_bytes;
    stats->padding_bytes += slot->totals.padding_bytes;
    stats->read_bytes += slot->totals.read_bytes;
    stats->copied_bytes += layout->on_host ? 0 : slot->stage_used;
    stats->resident_hits += slot->totals.resident_rows;
    stats->resident_hit_rate = (double)stats->resident_hits / (double)stats->records;
    if (loader->resident)
        resident_report(loader->resident, stats);
    if (rate > 0)
        stats->audio_seconds += (double)slot->totals.audio_samples / rate;
}

collate_status collate_loader_next(collate_loader *loader, collate_stream stream,
                                   collate_batch **batch, collate_error *error) {
    REQUIRE(error, batch);
    *batch = NULL;
    REQUIRE(error, loader);
    collate_status status = await_batch(loader, -1, error);
    if (status == COLLATE_END) {
        cursor_next_epoch(&loader->cursor);
        loader->skipped = 0;
        publish_place(loader);
    }
    TRY(status);
    const slot *ready = ring_front(loader->ring);
    TRY(check_skipped(loader, ready, error));
    TRY(batch_use_stream(ready->batch, stream, error));
    report_skipped(loader, ready);
    record_cache_report();
    count_batch(loader, ready);
    *batch = ready->batch;
    ring_pop(loader->ring);
    top_up(loader, NULL); /* if this fails, the next call tries again and says why */
    return COLLATE_OK;
}

static bool next_has_failed(const collate_loader *loader) {
    if (!loader->ring || ring_queued(loader->ring) == 0)
        return false;
    collate_status status = ring_wait(loader->ring, 0, NULL);
    if (status == COLLATE_OK)
        status = check_skipped(loader, ring_front(loader->ring), NULL);
    return status < 0;
}

collate_status collate_loader_seek(collate_loader *loader, int64_t epoch, int64_t step,
                                   collate_error *error) {
    REQUIRE(error, loader);
    TRY(pool_check_process(loader->pool, error));
    bool jumped;
    TRY(cursor_seek(&loader->cursor, (position){epoch, step}, &jumped, error));
    publish_place(loader);
    ring *ring = loader->ring;
    bool failed = next_has_failed(loader);
    if (failed || jumped || step == 0)
        loader->skipped = 0;
    if (!failed && !jumped)
        return COLLATE_OK;
    if (ring)
        pause_dealing(loader);
    cursor_rewind(&loader->cursor);
    if (ring)
        ring_resume(ring);
    return COLLATE_OK;
}

collate_status collate_loader_state(collate_loader *loader, char **state, collate_error *error) {
    REQUIRE(error, state);
    *state = NULL;
    REQUIRE(error, loader);
    return json_to_text(cursor_save(&loader->cursor, &loader->setup.terms), state, error);
}

collate_status collate_loader_restore(collate_loader *loader, const char *state,
                                      collate_error *error) {
    REQUIRE(error, loader);
    REQUIRE(error, state);
    TRY(pool_check_process(loader->pool, error));
    if (loader->ring)
        pause_dealing(loader);
    cursor_rewind(&loader->cursor); /* the pause has dropped what was read ahead */
    collate_status status = setup_resume(&loader->setup, &loader->cursor, state, error);
    if (loader->ring)
        ring_resume(loader->ring);
    if (status == COLLATE_OK)
        loader->skipped = 0;
    publish_place(loader);
    return status;
}

/* Swaps the set-up's bounds with these. Workers read them, so the ring goes first. */
static collate_status resize(collate_loader *loader, batch_bounds *bounds, collate_error *error) {
    destroy_ring(loader);
    pool_trim(loader->pool);
    batch_bounds old = loader->setup.bounds;
    loader->setup.bounds = *bounds;
    *bounds = old;
    cursor_rewind(&loader->cursor);
    return make_room(loader, error);
}

static collate_status take_batches(collate_loader *loader, own_batches *own, batch_bounds *wider,
                                   collate_error *error) {
    const setup *setup = &loader->setup;
    own->rank = loader->stats.rank;
    TRY(cursor_check_own(&loader->cursor, own, error));
    TRY(bounds_widen(&setup->bounds, &setup->plan, &setup->pipeline, own, wider, error));
    if (own->steps > 0 && !bounds_equal(wider, &setup->bounds, &setup->pipeline)) {
        collate_status status = resize(loader, wider, error);
        if (status != COLLATE_OK) {
            resize(loader, wider, NULL);
            error_prefix(error, "cannot make room for the largest of them");
            return status;
        }
    }
    pause_dealing(loader);
    cursor_set_own(&loader->cursor, own);
    ring_resume(loader->ring);
    loader->skipped = 0;
    publish_place(loader);
    top_up(loader, NULL); /* if this fails, the next call tries again and says why */
    return COLLATE_OK;
}

static collate_status check_for_own(const collate_loader *loader, collate_error *error) {
    const batch_layout *layout = &loader->setup.layout;
    if (!loader->ring)
        return REFUSE(
            error,
            "the loader's own options give this rank no batch. Leave out drop_last and tail.");
    if (loader->setup.plan.config.static_shapes)
        return REFUSE(error, "they belong to no bucket. Leave out the option static_shapes.");
    if (layout->tensors[layout->tensor_count - 1].role == ROLE_GLOBAL_RECORDS)
        return REFUSE(error,
                      "no rank knows the others' batches. Leave out the option global_counts.");
    return COLLATE_OK;
}

collate_status collate_loader_set_batches(collate_loader *loader, int64_t epoch,
                                          const int64_t *records, const int64_t *sizes,
                                          size_t count, collate_error *error) {
    REQUIRE(error, loader);
    TRY(pool_check_process(loader->pool, error));
    own_batches own = {0};
    batch_bounds wider = {0};
    if (count == 0 && loader->cursor.own.epoch < 0)
        return collate_loader_seek(loader, epoch, 0, error);
    collate_status status = check_for_own(loader, error);
    if (status == COLLATE_OK)
        status = own_batches_make(&own, &loader->setup.plan.roster, epoch, records, sizes,
                                  (int64_t)count, error);
    if (status == COLLATE_OK)
        status = take_batches(loader, &own, &wider, error);
    if (status != COLLATE_OK)
        error_prefix(error, "set_batches");
    own_batches_free(&own);
    bounds_free(&wider);
    return status;
}

const collate_tensor *collate_loader_shape(const collate_loader *loader, size_t bucket,
                                           size_t position) {
    if (!loader)
        return NULL;
    const setup *setup = &loader->setup;
    bool exists = bucket < (size_t)setup->plan.edges.count && position < setup->array_count;
    return exists ? &setup->shapes[bucket * setup->array_count + position] : NULL;
}

const collate_field *collate_loader_field(const collate_loader *loader, size_t position) {
    if (!loader || position >= loader->setup.delivered_count)
        return NULL;
    return &loader->setup.delivered[position];
}

const collate_stats *collate_loader_stats(const collate_loader *loader) {
    if (!loader)
        return NULL;
    if (loader->resident) /* it goes on loading between calls */
        resident_report(loader->resident, (collate_stats *)&loader->stats);
    return &loader->stats;
}

uint64_t collate_loader_fingerprint(const collate_loader *loader) {
    return loader ? setup_fingerprint(&loader->setup) : 0;
}

/* It is here so that the group need not know the loader. */
collate_status collate_group_check_loader(collate_group *group, const collate_loader *loader,
                                          collate_error *error) {
    REQUIRE(error, group);
    REQUIRE(error, loader);
    const collate_stats *stats = collate_loader_stats(loader);
    loader_reading own = {collate_loader_fingerprint(loader), stats->epoch, stats->step};
    collate_bytes *parts;
    TRY(group_gather(group, &own, sizeof own, &parts, error));
    collate_status status = roll_compare(parts, group->member.world_size, error);
    free(parts);
    return status;
}
