#include "base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/size.h"

enum { HUGE_PAGE = 2 << 20 };

void *memory_create(int64_t bytes) {
    if (bytes < HUGE_PAGE)
        return aligned_alloc(64, (size_t)size_round_up(size_max(bytes, 1), 64));
    /* Older kernels do not align a map to a huge page, so map one more and trim it. */
    size_t size = (size_t)size_round_up(bytes, HUGE_PAGE);
    char *map =
        mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (map == MAP_FAILED)
        return NULL;
    size_t skipped = -(uintptr_t)map % HUGE_PAGE;
    if (skipped)
        munmap(map, skipped);
    munmap(map + skipped + size, HUGE_PAGE - skipped);
    madvise(map + skipped, size, MADV_HUGEPAGE); /* only a hint */
    return map + skipped;
}

void memory_destroy(void *memory, int64_t bytes) {
    if (bytes < HUGE_PAGE)
        free(memory);
    else if (memory)
        munmap(memory, (size_t)size_round_up(bytes, HUGE_PAGE));
}

void memory_stream(char *into, const char *source, int64_t bytes) {
    int64_t done = 0;
#ifdef __SSE2__
    enum { LINE = 64, AHEAD = 1024 }; /* the prefetcher stops at the end of a mapped page */
    done = size_min((int64_t)(-(uintptr_t)into % LINE), bytes);
    memcpy(into, source, (size_t)done);
    for (; done + LINE <= bytes; done += LINE) {
        _mm_prefetch((const char *)((uintptr_t)(source + done) + AHEAD), _MM_HINT_T0);
        for (int64_t i = done; i < done + LINE; i += 16)
            _mm_stream_si128((void *)(into + i), _mm_loadu_si128((const void *)(source + i)));
    }
#endif
    memcpy(into + done, source + done, (size_t)(bytes - done));
}

void memory_fence(void) {
#ifdef __SSE2__
    _mm_sfence();
#endif
}
