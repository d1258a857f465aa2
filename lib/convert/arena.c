#include "convert/arena.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/spool.h"

enum { ALIGNMENT = 8, SMALLEST_BLOCK = 2048, LARGEST_BLOCK = 1 << 20 };
enum { MOST_IN_MEMORY = 16 << 20, LEAST_SPOOLED = 64 << 20 };

struct arena_block {
    struct arena_block *next;
    void *memory;
};

static _Thread_local jmp_buf *innermost_guard;

collate_status memory_guard(guarded_fn work, void *context, collate_error *error) {
    jmp_buf here, *outer = innermost_guard;
    if (setjmp(here)) {
        innermost_guard = outer;
        return FAIL_MEMORY(error);
    }
    innermost_guard = &here;
    collate_status status = work(context, error);
    innermost_guard = outer;
    return status;
}

static _Noreturn void run_out(void) {
    longjmp(*innermost_guard, 1);
}

void must_have_memory(collate_status status) {
    if (status != COLLATE_OK)
        run_out();
}

static void own(arena *self, void *memory, int64_t bytes) {
    struct arena_block *block = malloc(sizeof *block);
    if (!block) {
        free(memory);
        run_out();
    }
    *block = (struct arena_block){self->blocks, memory};
    self->blocks = block;
    self->bytes += bytes;
}

static bool refill_from_spool(arena *self, int64_t bytes) {
    char *memory = NULL;
    int64_t room = size_max(size_max(bytes, LEAST_SPOOLED), self->bytes / 64);
    if (bytes == SIZE_HUGE || spool_resize(self->spool, &memory, room, NULL) != COLLATE_OK)
        return false;
    spool_settle(self->spool, memory);
    self->next = memory;
    self->room = room;
    self->bytes += room;
    return true;
}

static void *take(arena *self, int64_t wanted) {
    int64_t bytes = size_round_up(size_max(wanted, 1), ALIGNMENT);
    if (bytes > self->room && self->spool && size_add(self->bytes, bytes) > MOST_IN_MEMORY) {
        if (!refill_from_spool(self, bytes))
            return NULL;
    } else if (bytes > self->room) {
        int64_t shared = size_min(size_max(self->bytes / 8, SMALLEST_BLOCK), LARGEST_BLOCK);
        bool alone = bytes > shared / 4;
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
        alone = true; /* so that the sanitizer knows where each piece ends */
        bytes = size_max(wanted, 1);
#endif
        char *memory = bytes == SIZE_HUGE ? NULL : malloc((size_t)(alone ? bytes : shared));
        if (!memory)
            return NULL;
        own(self, memory, alone ? bytes : shared);
        if (alone)
            return memory;
        self->next = memory;
        self->room = shared;
    }
    self->next += bytes;
    self->room -= bytes;
    return self->next - bytes;
}

collate_status arena_reserve(arena *self, int64_t bytes, void **memory, collate_error *error) {
    *memory = take(self, bytes);
    return *memory ? COLLATE_OK : FAIL_MEMORY(error);
}

void *arena_adopt(arena *self, buffer *from) {
    void *memory = from->data;
    int64_t bytes = from->capacity;
    *from = (buffer){0};
    own(self, memory, bytes);
    return memory;
}

void arena_free(arena *self) {
    for (struct arena_block *block = self->blocks, *next; block; block = next) {
        next = block->next;
        free(block->memory);
        free(block);
    }
    *self = (arena){0};
}

void *arena_zeros(arena *self, size_t bytes) {
    void *memory = take(self, (int64_t)bytes);
    if (!memory)
        run_out();
    return memset(memory, 0, bytes);
}

void *arena_copy(arena *self, const void *data, size_t bytes) {
    void *copy = arena_zeros(self, bytes);
    return bytes > 0 ? memcpy(copy, data, bytes) : copy;
}

char *arena_text(arena *self, const char *text, size_t length) {
    char *copy = arena_zeros(self, length + 1);
    return length > 0 ? memcpy(copy, text, length) : copy;
}

char *arena_format(arena *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0)
        run_out();
    char *text = arena_zeros(self, (size_t)length + 1);
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}
