/* The order of an epoch: index for index, PyTorch's DistributedSampler. */
#pragma once

#include "base/settings.h"
#include "plan/recipe.h"

typedef struct {
    int64_t records, rank, world_size, batch_size;
    int64_t rank_records; /* that this rank is dealt, fillers included */
    int64_t steps;
    uint64_t seed;
    uint32_t *order; /* of `order_epoch`; NULL without shuffling */
    int64_t order_epoch;
} sampler;

/* Call sampler_free afterwards, even after a failure. */
collate_status sampler_make(sampler *sampler, int64_t records, int rank, int world_size,
                            const settings *settings, collate_error *error);
void sampler_free(sampler *sampler);

int64_t sampler_most_rows(const sampler *sampler);
/* Lists a step's rows, without their lengths. Allocates nothing. */
void sampler_deal(sampler *sampler, int64_t epoch, int64_t step, recipe *recipe);

/* torch.randperm(count) on a generator with that seed. */
void sampler_shuffle(uint32_t *order, int64_t count, uint64_t seed);
