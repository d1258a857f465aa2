/* Threads that load a conversion's items ahead of the writer, which gets them in their order. */
#pragma once

#include "convert/item.h"

typedef struct pool pool;

/* For the items from `first` to before `end`. */
collate_status pool_start(conversion *conversion, int64_t first, int64_t end, pool **pool,
                          collate_error *error);
/* Waits for the next item's job, which is valid until the next call. Call it once per item. */
job *pool_next(pool *pool);
void pool_stop(pool *pool);
