/* The two ways to shuffle. Saved states depend on both, so neither may ever change. */
#pragma once

#include "base/random.h"

#define RANDOM_RING RANDOM_PLAN
#define RANDOM_ORDER ((random_purpose)(RANDOM_PLAN + 1))
#define RANDOM_STEP ((random_purpose)(RANDOM_PLAN + 2))
#define RANDOM_DUES ((random_purpose)(RANDOM_PLAN + 3))

/* Permutes as torch.randperm(count) does on a generator with that seed. */
void shuffle_as_torch(uint32_t *items, int64_t count, uint64_t seed);
void shuffle_by_stream(uint32_t *items, int64_t count, random_stream stream);
