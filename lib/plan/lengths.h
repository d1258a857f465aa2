/* All that the planner knows of a dataset: how long each record is. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* In place of an epoch: the length as it is stored, and its bounds over all epochs. */
enum { LENGTH_STORED = -1, LENGTH_LEAST = -2, LENGTH_MOST = -3 };

/* A take is one appearance of a record, with draws of its own. The first is the record itself. */
static inline int64_t take_of(int64_t record, int64_t repeat) {
    return record + (repeat << 32);
}

static inline int64_t take_record(int64_t take) {
    return take < 0 ? take : take & UINT32_MAX;
}

static inline int64_t take_repeat(int64_t take) {
    return take < 0 ? 0 : take >> 32;
}

typedef struct {
    /* A pure function, which any thread may call. `field` means something only to `context`. */
    int64_t (*of)(const void *context, int field, int64_t take, int64_t epoch);
    const void *context;
    bool vary; /* between epochs */
} length_source;

static inline int64_t length_of(const length_source *lengths, int field, int64_t take,
                                int64_t epoch) {
    return lengths->of(lengths->context, field, take, epoch);
}
