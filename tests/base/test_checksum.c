/* A walk is made of xxHash's inner functions, so it is held to the library's own XXH3_64bits. */
#include <stdlib.h>

#include "base/checksum.h"
#include "base/size.h"
#include "harness/harness.h"

enum { BLOCK = CHECKSUM_BLOCK_BYTES, STEP = CHECKSUM_STEP_BYTES, MOST_BLOCKS = 3 };

/* Of exactly that size, so that a sanitizer sees a read past either end. */
static char *make_bytes(int64_t bytes, uint64_t expected[MOST_BLOCKS]) {
    char *data = malloc((size_t)bytes);
    cr_assert(data);
    for (int64_t i = 0; i < bytes; i++)
        data[i] = (char)random();
    for (int64_t at = 0; at < bytes; at += BLOCK)
        expected[at / BLOCK] = checksum_plain.whole(data + at, (size_t)size_min(BLOCK, bytes - at));
    return data;
}

/* Takes `steps` first, as a copying loop would, with the plain code and with the fastest. */
static void expect(bool is_right, const char *data, int64_t bytes, const uint64_t *expected,
                   int64_t steps) {
    for (int is_plain = 0; is_plain < 2; is_plain++) {
        checksum_walk walk;
        checksum_walk_start(&walk, data, bytes, expected);
        if (is_plain)
            walk.step = checksum_plain.step;
        for (int64_t i = 0; i < steps; i++)
            walk.step(&walk);
        cr_assert_eq(checksum_walk_end(&walk), is_right, "%d bytes", (int)bytes);
    }
}

static void try_length(int64_t bytes) {
    uint64_t expected[MOST_BLOCKS];
    char *data = make_bytes(bytes, expected);
    expect(true, data, bytes, expected, 0);
    expect(true, data, bytes, expected, bytes / STEP + 5);
    int64_t places[] = {0, random() % bytes, bytes - 1};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        data[places[i]] ^= 0x10;
        expect(false, data, bytes, expected, random() % (bytes / STEP + 5));
        data[places[i]] ^= 0x10;
    }
    free(data);
}

Test(checksum, a_walk_agrees_with_xxh3_at_every_short_length) {
    expect(true, "", 0, NULL, 2);
    for (int64_t bytes = 1; bytes <= 3L * STEP + 1; bytes++)
        try_length(bytes);
}

Test(checksum, a_walk_agrees_with_xxh3_about_the_ends_of_blocks) {
    static const int64_t offsets[] = {-STEP - 1, -STEP, -65, -64,  -1,      0,
                                      1,         240,   241, STEP, STEP + 1};
    for (int64_t blocks = 1; blocks < MOST_BLOCKS; blocks++)
        for (size_t i = 0; i < COUNT_OF(offsets); i++)
            try_length(blocks * BLOCK + offsets[i]);
}
