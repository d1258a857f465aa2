#include "plan/state.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json_build.h"
#include "base/size.h"

#define DAMAGED(error, what) REFUSE(error, "the state is damaged: %s", what)

json_t *state_checksum(uint64_t value) {
    return json_sprintf("%016" PRIx64, value);
}

/* ---- Writing ------------------------------------------------------------------------------ */

static json_t *write_tally(const state_terms *terms, const tally *received) {
    const bucket_edges *edges = &received->edges;
    json_t *counts = json_numbers(received->counts, edges->count);
    if (edges->count == 1)
        return json_pack("{so}", "counts", counts);
    json_t *lengths = json_numbers(edges->lengths, edges->count - 1);
    if (!edges->by_label)
        return json_pack("{ss so so}", "length_field", terms->length_field, "lengths", lengths,
                         "counts", counts);
    return json_pack("{ss so ss so so}", "length_field", terms->length_field, "lengths", lengths,
                     "label_field", terms->label_field,
                     edges->are_nested ? "nested_labels" : "labels",
                     json_numbers(edges->labels, edges->count - 1), "counts", counts);
}

static uint64_t layout_of(const state_terms *terms, const plan *plan) {
    return plan_layout(plan) ^ (uint64_t)terms->length_revision << 32 ^
           (uint64_t)terms->label_revision;
}

/* Takes `state` over. A reader looks at these only if the dataset has changed since. */
static json_t *add_for_growth(json_t *state, const state_terms *terms, bool is_over) {
    int failed = is_over ? json_object_set_new(state, "is_over", json_true()) : 0;
    if (terms->length_revision || terms->label_revision)
        failed |= json_object_set_new(state, "revisions",
                                      json_pack("[II]", (json_int_t)terms->length_revision,
                                                (json_int_t)terms->label_revision));
    if (!failed)
        return state;
    json_decref(state);
    return NULL;
}

json_t *state_write(const state_terms *terms, schedule *schedule, int64_t step,
                    const progress *earlier) {
    const plan *plan = schedule->plan;
    bool is_resumed = progress_covers(earlier, schedule->epoch);
    json_t *tallies = json_array();
    for (int64_t i = 0; is_resumed && i < BUFFER_COUNT(earlier->tallies, tally); i++)
        tallies =
            json_append(tallies, write_tally(terms, BUFFER_ITEMS(earlier->tallies, tally) + i));
    tally latest = {.edges = plan->edges};
    schedule_received(schedule, step, latest.counts);
    bool in_sampler_order = is_resumed ? earlier->in_sampler_order : !plan->has_buckets;
    json_t *state = json_pack("{si sI sI sO ss so so}", "planner", PLANNER_VERSION, "epoch",
                              (json_int_t)schedule->epoch, "step", (json_int_t)step, "identity",
                              terms->identity, "order", in_sampler_order ? "sampler" : "buckets",
                              "layout", state_checksum(layout_of(terms, plan)), "received",
                              json_append(tallies, write_tally(terms, &latest)));
    return add_for_growth(state, terms, step > 0 && step == schedule->steps);
}

json_t *state_write_own(json_t *start, const plan *plan, int64_t step, const own_batches *own) {
    json_t *facts = json_pack("{sI sI sI so}", "world_size", (json_int_t)plan->config.world_size,
                              "steps", (json_int_t)own->steps, "rank", (json_int_t)own->rank,
                              "checksum", state_checksum(own->checksum));
    if (json_object_set_new(start, "own_batches", facts) == 0 &&
        json_object_set_new(start, "step", json_integer(step)) == 0)
        return start;
    json_decref(start);
    return NULL;
}

/* ---- Reading ------------------------------------------------------------------------------ */

static collate_status check_version(const json_t *root, collate_error *error) {
    const json_t *planner = json_object_get(root, "planner");
    if (!json_is_integer(planner))
        return REFUSE(error, "this is not a loader's state: it names no planner");
    if (json_integer_value(planner) != PLANNER_VERSION)
        return REFUSE(error,
                      "the state is from planner version %" PRId64
                      ", and libcollate " COLLATE_VERSION
                      " has version %d. Use the libcollate that saved it, or a "
                      "later one.",
                      (int64_t)json_integer_value(planner), PLANNER_VERSION);
    return COLLATE_OK;
}

/* A trainer may have written 20.0 back as 20. */
static bool same_value(const json_t *a, const json_t *b) {
    if (json_is_number(a) && json_is_number(b) && json_typeof(a) != json_typeof(b))
        return json_number_value(a) == json_number_value(b);
    if (json_is_object(a) && json_is_object(b)) {
        for (void *at = json_object_iter((json_t *)a); at;
             at = json_object_iter_next((json_t *)a, at))
            if (!same_value(json_object_iter_value(at),
                            json_object_get(b, json_object_iter_key(at))))
                return false;
        return json_object_size(a) == json_object_size(b);
    }
    if (!json_is_array(a) || !json_is_array(b))
        return json_equal(a, b);
    for (size_t i = 0; i < json_array_size(a); i++)
        if (!same_value(json_array_get(a, i), json_array_get(b, i)))
            return false;
    return json_array_size(a) == json_array_size(b);
}

static void append_value(collate_error *list, const json_t *value) {
    char text[400] = "";
    if (value)
        json_dumpb(value, text, sizeof text - 1, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    error_append(list, "%s", value ? text : "not set");
}

static void note_difference(collate_error *list, const char *name, const json_t *saved,
                            const json_t *own) {
    error_append(list, "%s%s is ", *list->message ? "; " : "", name);
    append_value(list, saved);
    error_append(list, " in the state and ");
    append_value(list, own);
    error_append(list, " here");
}

/* What a dataset's growth changes. */
static bool follows_records(const char *name) {
    static const char *const names[] = {"dataset",          "records",         "side_datasets",
                                        "filtered_records", "weighed_records", "origins"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

/* The dataset's comes first, then the side datasets'. One that has never grown is its own. */
static const json_t *origin_in(const json_t *identity, size_t position) {
    const json_t *origins = json_object_get(identity, "origins");
    if (origins)
        return json_array_get(origins, position);
    if (position == 0)
        return json_object_get(identity, "dataset");
    return json_array_get(json_object_get(identity, "side_datasets"), position - 1);
}

/* Whether this run's datasets are the state's, with more records. */
static bool has_grown(const json_t *saved, const json_t *own) {
    const json_t *origins = json_object_get(own, "origins");
    const json_t *sides = json_object_get(saved, "side_datasets");
    bool is_same = json_array_size(origins) == json_array_size(sides) + 1;
    for (size_t i = 0; is_same && i < json_array_size(origins); i++)
        is_same = json_equal(json_array_get(origins, i), origin_in(saved, i));
    json_int_t added = json_integer_value(json_object_get(own, "records")) -
                       size_max(json_integer_value(json_object_get(saved, "records")), 0);
    return is_same &&
           (added > 0 ||
            (json_equal(json_object_get(own, "dataset"), json_object_get(saved, "dataset")) &&
             sides && !json_equal(json_object_get(own, "side_datasets"), sides)));
}

static collate_status check_identity(json_t *saved, json_t *own, bool has_grown,
                                     collate_error *error) {
    collate_error list = {0};
    for (void *at = json_object_iter(own); at; at = json_object_iter_next(own, at)) {
        const char *name = json_object_iter_key(at);
        if (!(has_grown && follows_records(name)) &&
            !same_value(json_object_get(saved, name), json_object_iter_value(at)))
            note_difference(&list, name, json_object_get(saved, name), json_object_iter_value(at));
    }
    for (void *at = json_object_iter(saved); at; at = json_object_iter_next(saved, at)) {
        const char *name = json_object_iter_key(at);
        if (!(has_grown && follows_records(name)) && !json_object_get(own, name))
            note_difference(&list, name, json_object_iter_value(at), NULL);
    }
    if (!*list.message)
        return COLLATE_OK;
    return REFUSE(error,
                  "the state is from another run: %s. Use what that run had, or leave the state "
                  "out and start an epoch afresh.",
                  list.message);
}

/* An epoch's order depends on every record, so a grown dataset can only begin one. */
static collate_status begin_epoch(const json_t *root, int64_t epoch, int64_t step,
                                  saved_state *saved, collate_error *error) {
    const json_t *own_steps = json_object_get(json_object_get(root, "own_batches"), "steps");
    bool is_over = json_is_true(json_object_get(root, "is_over")) ||
                   (own_steps && json_integer_value(own_steps) == step);
    if (!is_over && (step > 0 || json_array_size(json_object_get(root, "received")) > 1))
        return REFUSE(error,
                      "records have been added since the state was saved, in the middle of epoch "
                      "%" PRId64 ". Resume from an epoch's start, or leave the state out and give "
                      "epoch=%" PRId64 ".",
                      epoch, epoch + 1);
    saved->earlier.epoch = epoch;
    saved->is_over = is_over; /* an empty pass is left, as it would have been */
    return COLLATE_OK;
}

static bool differs_in_revision(const json_t *root, size_t which, int64_t own) {
    return json_integer_value(json_array_get(json_object_get(root, "revisions"), which)) != own;
}

static bool is_revised(const state_terms *terms, const json_t *root) {
    return differs_in_revision(root, 0, terms->length_revision) ||
           differs_in_revision(root, 1, terms->label_revision);
}

/* Buckets that go by other lengths hold other records. */
static collate_status check_revisions(const state_terms *terms, const json_t *root,
                                      const tally *received, collate_error *error) {
    bool is_length = differs_in_revision(root, 0, terms->length_revision);
    bool is_label = differs_in_revision(root, 1, terms->label_revision);
    int64_t total = 0;
    for (int i = 0; i < received->edges.count; i++)
        total += received->counts[i];
    if (received->edges.count == 1 || total == 0 ||
        !(is_length || (is_label && received->edges.by_label)))
        return COLLATE_OK;
    return REFUSE(error,
                  "the state's buckets go by field \"%s\", whose values have been replaced since. "
                  "Resume from an epoch's start.",
                  is_length ? terms->length_field : terms->label_field);
}

static bool read_numbers(const json_t *array, int count, int64_t least, int64_t most,
                         int64_t *numbers) {
    for (int i = 0; i < count; i++) {
        const json_t *item = json_array_get(array, (size_t)i);
        numbers[i] = json_integer_value(item);
        if (!json_is_integer(item) || numbers[i] < least || numbers[i] > most)
            return false;
    }
    return json_array_size(array) == (size_t)count;
}

static collate_status check_field(const json_t *entry, const char *option, const char *own,
                                  collate_error *error) {
    const char *saved = json_string_value(json_object_get(entry, option));
    if (!saved)
        return DAMAGED(error, "its buckets name no field");
    if (!own || strcmp(saved, own) != 0)
        return REFUSE(error,
                      "the state's buckets go by field \"%s\", and so must this run's until the "
                      "epoch is over. Give the kind of budget and the %s that the state's run had.",
                      saved, option);
    return COLLATE_OK;
}

static collate_status read_tally(const state_terms *terms, const json_t *entry, tally *received,
                                 collate_error *error) {
    const json_t *counts = json_object_get(entry, "counts");
    const json_t *nested = json_object_get(entry, "nested_labels");
    const json_t *labels = nested ? nested : json_object_get(entry, "labels");
    int count = (int)size_min((int64_t)json_array_size(counts), MOST_BUCKETS);
    *received = (tally){
        .edges = {.count = count, .by_label = labels != NULL, .are_nested = nested != NULL}};
    bucket_edges *edges = &received->edges;
    if (count == 0 || !read_numbers(counts, count, 0, UINT32_MAX, received->counts) ||
        !read_numbers(json_object_get(entry, "lengths"), count - 1, 0, INT64_MAX, edges->lengths) ||
        (labels && !read_numbers(labels, count - 1, -1, INT64_MAX, edges->labels)))
        return DAMAGED(error, "the counts and edges of its buckets do not fit together");
    int64_t total = 0;
    for (int i = 0; i < count; i++)
        total += received->counts[i];
    if (count > 1 && total > 0)
        TRY(check_field(entry, "length_field", terms->length_field, error));
    return labels && total > 0 ? check_field(entry, "label_field", terms->label_field, error)
                               : COLLATE_OK;
}

static collate_status read_own(const plan *plan, json_t *own, int64_t step, saved_state *saved,
                               collate_error *error) {
    json_int_t ranks, steps, rank;
    const char *sum;
    if (json_unpack(own, "{sI sI sI ss}", "world_size", &ranks, "steps", &steps, "rank", &rank,
                    "checksum", &sum) != 0 ||
        step < 1 || steps < step)
        return DAMAGED(error, "its own_batches do not fit its step");
    if (step < steps && ranks != plan->config.world_size)
        return REFUSE(error,
                      "the state is from the middle of an epoch of set_batches on %" PRId64
                      " ranks, and no rank knows what the others have had. Resume on as many, or "
                      "give the batches that are left to a fresh loader.",
                      (int64_t)ranks);
    saved->step = step;
    saved->own =
        (own_batches){saved->earlier.epoch, steps, rank, .checksum = strtoull(sum, NULL, 16)};
    return COLLATE_OK;
}

collate_status state_read(const state_terms *terms, const plan *plan, json_t *root,
                          saved_state *saved, collate_error *error) {
    *saved = (saved_state){0};
    TRY(check_version(root, error));
    json_int_t epoch, step;
    json_t *identity, *tallies;
    const char *order, *layout;
    json_error_t problem;
    if (json_unpack_ex(root, &problem, 0, "{sI sI so ss ss so}", "epoch", &epoch, "step", &step,
                       "identity", &identity, "order", &order, "layout", &layout, "received",
                       &tallies) != 0)
        return DAMAGED(error, problem.text);
    bool in_sampler_order = strcmp(order, "sampler") == 0;
    size_t count = json_array_size(tallies);
    if (epoch < 0 || epoch > INT64_MAX / 2 || step < 0 || count == 0 ||
        (!in_sampler_order && strcmp(order, "buckets") != 0))
        return DAMAGED(error, "its epoch, step, order or received is out of range");
    bool is_grown = has_grown(identity, terms->identity);
    TRY(check_identity(identity, terms->identity, is_grown, error));
    if (is_grown || (is_revised(terms, root) && json_is_true(json_object_get(root, "is_over"))))
        return begin_epoch(root, epoch, step, saved, error);

    /* With the same layout, the last tally is the steps of a plan that simply goes on. */
    bool goes_on = strtoull(layout, NULL, 16) == layout_of(terms, plan);
    saved->earlier = (progress){.epoch = epoch, .in_sampler_order = in_sampler_order};
    saved->step = goes_on ? step : -1;
    if (json_object_get(root, "own_batches"))
        return read_own(plan, json_object_get(root, "own_batches"), step, saved, error);
    for (size_t i = 0; i < count; i++) {
        tally received;
        TRY(read_tally(terms, json_array_get(tallies, i), &received, error));
        TRY(check_revisions(terms, root, &received, error));
        if (!goes_on || i < count - 1)
            TRY(progress_add(&saved->earlier, &received, error));
    }
    return COLLATE_OK;
}
