/* Host memory for batches: on a 64-byte boundary, and on huge pages when it is large. */
#pragma once

#include <stdint.h>

/* NULL on failure. */
void *memory_create(int64_t bytes);
void memory_destroy(void *memory, int64_t bytes);

/* Copies past the cache where the processor can. Call memory_fence before another thread looks. */
void memory_stream(char *into, const char *source, int64_t bytes);
void memory_fence(void);
