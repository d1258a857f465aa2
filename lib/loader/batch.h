/* A batch and its blocks. Each array has a block to itself, so that keeping one tensor keeps no
 * other array; the struct, the names, the numbers and the text share one block on the host. */
#pragma once

#include "loader/layout.h"
#include "loader/pool.h"

typedef struct {
    collate_tensor tensor; /* first, so that the caller's pointer leads back here */
    block *home;           /* the batch's host block */
    block *values;         /* NULL if they lie in `home` */
} batch_tensor;

struct collate_batch {
    block *home;
    block *device_numbers; /* NULL on the CPU */
    char *numbers, *text;  /* in `home` */
    size_t count;
    batch_tensor tensors[];
};

/* Sets all of each tensor but its shape. `loosely` rounds the blocks up to powers of two, so that
 * specs of different sizes can reuse them. */
collate_status batch_create(pool *pool, const batch_layout *layout, bool loosely,
                            collate_batch **batch, collate_error *error);
/* What batch_create takes from a pool. */
int64_t batch_bytes(const batch_layout *layout);
collate_status batch_use_stream(collate_batch *batch, collate_stream stream, collate_error *error);
