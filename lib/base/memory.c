#include "base/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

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
