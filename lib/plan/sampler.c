#include "plan/sampler.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/size.h"
#include "plan/mt19937.h"

/* From here on, PyTorch finds 32-bit draws too biased and shuffles another way. */
#define WIDE_DRAWS_FROM (UINT32_MAX / 20)

void sampler_shuffle(uint32_t *order, int64_t count, uint64_t seed) {
    mt19937 generator;
    mt19937_seed(&generator, (uint32_t)seed);
    uint32_t size = (uint32_t)count;
    for (uint32_t i = 0; i < size; i++)
        order[i] = i;
    for (uint32_t i = 0; i < size; i++) {
        uint64_t draw = mt19937_next(&generator);
        uint32_t other = size < WIDE_DRAWS_FROM
                             ? i + (uint32_t)draw % (size - i)
                             : (uint32_t)((draw << 32 | mt19937_next(&generator)) % (i + 1));
        uint32_t held = order[i];
        order[i] = order[other];
        order[other] = held;
    }
}

static collate_status choose_batch_size(sampler *sampler, const settings *settings,
                                        collate_error *error) {
    int64_t global = settings->global_batch_size, own = settings->batch_size;
    sampler->batch_size = global != UNSET ? global / sampler->world_size : own != UNSET ? own : 1;
    if (global != UNSET && global % sampler->world_size != 0)
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "option global_batch_size (%" PRId64 ") is not a multiple of the world size "
                    "(%" PRId64 ")",
                    global, sampler->world_size);
    if (own != UNSET && own != sampler->batch_size)
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "option batch_size (%" PRId64 ") times the world size (%" PRId64
                    ") is not global_batch_size (%" PRId64 "). Give only one of the two.",
                    own, sampler->world_size, global);
    return COLLATE_OK;
}

collate_status sampler_make(sampler *self, int64_t records, int rank, int world_size,
                            const settings *settings, collate_error *error) {
    *self = (sampler){.records = records,
                      .rank = rank,
                      .world_size = world_size,
                      .seed = (uint64_t)settings->seed,
                      .order_epoch = -1};
    TRY(choose_batch_size(self, settings, error));
    int64_t rest = records % world_size;
    bool one_more =
        settings->tail == TAIL_REPEAT ? rest > 0 : settings->tail == TAIL_UNEVEN && rank < rest;
    self->rank_records = records / world_size + one_more;
    self->steps = settings->drop_last ? self->rank_records / self->batch_size
                                      : size_ceil_div(self->rank_records, self->batch_size);
    if (!settings->shuffle)
        return COLLATE_OK;
    self->order = malloc((size_t)records * sizeof *self->order);
    return self->order ? COLLATE_OK : FAIL_MEMORY(error);
}

void sampler_free(sampler *sampler) {
    free(sampler->order);
    sampler->order = NULL;
}

int64_t sampler_most_rows(const sampler *sampler) {
    return size_min(sampler->batch_size, sampler->rank_records);
}

void sampler_deal(sampler *sampler, int64_t epoch, int64_t step, recipe *recipe) {
    if (sampler->order && sampler->order_epoch != epoch) {
        sampler_shuffle(sampler->order, sampler->records, sampler->seed + (uint64_t)epoch);
        sampler->order_epoch = epoch;
    }
    recipe->epoch = epoch;
    int64_t first = step * sampler->batch_size;
    recipe->count = size_min(sampler->batch_size, sampler->rank_records - first);
    for (int64_t i = 0; i < recipe->count; i++) {
        int64_t entry = sampler->rank + (first + i) * sampler->world_size;
        int64_t place = entry % sampler->records;
        recipe->rows[i] = (recipe_row){.record = sampler->order ? sampler->order[place] : place,
                                       .valid = entry < sampler->records};
    }
}
