/* Writes the shuffle of COUNT records with SEED as raw uint32, for sizes no test dataset has. */
#include <stdio.h>
#include <stdlib.h>

#include "plan/shuffle.h"

int main(int argc, char **argv) {
    size_t count = argc == 3 ? strtoull(argv[1], NULL, 10) : 0;
    uint32_t *order = count ? malloc(count * sizeof *order) : NULL;
    if (!order)
        return EXIT_FAILURE;
    for (size_t i = 0; i < count; i++)
        order[i] = (uint32_t)i;
    shuffle_as_torch(order, (int64_t)count, strtoull(argv[2], NULL, 10));
    size_t written = fwrite(order, sizeof *order, count, stdout);
    free(order);
    return written == count ? EXIT_SUCCESS : EXIT_FAILURE;
}
