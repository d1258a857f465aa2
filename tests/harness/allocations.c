/* The linker sends the library's allocations through these (--wrap), to count and fail them. */
#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "harness/harness.h"

static _Atomic int64_t count, failing;

int64_t allocations_so_far(void) {
    return count;
}

void fail_allocation(int64_t nth) {
    failing = nth ? count + nth : 0;
}

#define WRAP(name, parameters, arguments)                                                          \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters;                                                                \
    void *__wrap_##name parameters {                                                               \
        if (++count != failing)                                                                    \
            return __real_##name arguments;                                                        \
        errno = ENOMEM;                                                                            \
        return NULL;                                                                               \
    }

WRAP(malloc, (size_t bytes), (bytes))
WRAP(calloc, (size_t items, size_t bytes), (items, bytes))
WRAP(realloc, (void *old, size_t bytes), (old, bytes))
WRAP(aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes))
WRAP(reallocarray, (void *old, size_t items, size_t bytes), (old, items, bytes))
WRAP(strdup, (const char *text), (text))
WRAP(strndup, (const char *text, size_t most), (text, most))

int __wrap_asprintf(char **text, const char *format, ...);
int __wrap_asprintf(char **text, const char *format, ...) {
    if (++count == failing) {
        errno = ENOMEM;
        return -1;
    }
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(text, format, arguments);
    va_end(arguments);
    return length;
}
