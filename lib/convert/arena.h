/* Memory that is freed all at once. All zeros is an empty arena. */
#pragma once

#include "base/buffer.h"

typedef struct {
    struct arena_block *blocks;
    char *next;
    int64_t room, bytes;
    struct spool *spool; /* which gives and frees its memory once it is large; or NULL */
} arena;

/* For sizes that come from a file. The memory is not cleared. */
collate_status arena_reserve(arena *arena, int64_t bytes, void **memory, collate_error *error);
/* Takes over the buffer's memory, and leaves the buffer empty. */
void *arena_adopt(arena *arena, buffer *buffer);
void arena_free(arena *arena);

/* Runs `work`, which fails with COLLATE_ERROR_MEMORY if one of the calls below runs out. They jump
 * here, so hold no lock, thread or file of the output across them. What the reader in hand kept
 * outside an arena is then lost, which is the price of not checking every small allocation. */
typedef collate_status (*guarded_fn)(void *context, collate_error *error);
collate_status memory_guard(guarded_fn work, void *context, collate_error *error);

/* For bookkeeping. */
void *arena_zeros(arena *arena, size_t bytes) __attribute__((returns_nonnull));
void *arena_copy(arena *arena, const void *data, size_t bytes) __attribute__((returns_nonnull));
char *arena_text(arena *arena, const char *text, size_t length) __attribute__((returns_nonnull));
char *arena_format(arena *arena, const char *format, ...) PRINTF_LIKE(2, 3)
    __attribute__((returns_nonnull));
void must_have_memory(collate_status status);

#define ARENA_NEW(arena, type) ((type *)arena_zeros(arena, sizeof(type)))
#define BUFFER_PUSH(buffer, type, value)                                                           \
    must_have_memory(buffer_append(buffer, (type[]){value}, sizeof(type), NULL))
