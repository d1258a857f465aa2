/* Host memory for batches: on a 64-byte boundary, and on huge pages when it is large. */
#pragma once

#include <stdint.h>

/* NULL on failure. */
void *memory_create(int64_t bytes);
void memory_destroy(void *memory, int64_t bytes);
