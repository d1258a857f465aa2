/* On Arm the plain C is the vector code, so it has nothing there to be compared with. The host runs
 * the suite `save`, and Arm the suite `compare`, on the file that COLLATE_BATCHES names. */
#include <stdlib.h>

#include "backend/transform_cases.h"
#include "base/size.h"
#include "harness/compare.h"

typedef struct {
    FILE *file;
    bool saves;
} exchange;

static void exchange_batches(const transform_case *test, collate_loader *loader,
                             const exchange *side) {
    for (int step = 0; step < test->steps; step++) {
        collate_batch *batch = next_batch(loader, NULL);
        if (side->saves)
            save_batch(test->options, batch, side->file);
        else
            assert_batch_is_as_saved(test->options, batch, side->file, test->bound);
        collate_batch_release(batch);
    }
    collate_loader_close(loader);
}

static void exchange_case(const transform_case *test, void *side) {
    exchange_batches(test, open_case(test, "cpu", "plain"), side);
}

/* x86 computed the checksums of this dataset, and every rank must plan the same order. */
static void exchange_stored(const exchange *side) {
    static const char *const options[] = {"io=pread batch_size=3 seed=5",
                                          "io=mmap batch_seconds=2 seed=6"};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        transform_case test = {TEST_SOURCES "/promises/0.1.0/dataset", options[i], 40, 0};
        exchange_batches(&test, open_loader(test.path, options_from("device=cpu %s", test.options)),
                         side);
    }
}

static void exchange_all(bool saves) {
    const char *path = getenv("COLLATE_BATCHES");
    cr_assert(path, "COLLATE_BATCHES is not set");
    exchange side = {fopen(path, saves ? "w" : "r"), saves};
    cr_assert(side.file, "cannot open %s", path);
    exchange_stored(&side);
    run_option_cases(exchange_case, &side);
    run_audio_cases(exchange_case, &side);
    run_frame_cases(exchange_case, &side);
    cr_assert(saves || fgetc(side.file) == EOF, "the host had more tensors");
    cr_assert_eq(fclose(side.file), 0);
}

Test(save, the_batches_of_every_case) {
    exchange_all(true);
}

Test(compare, every_case_matches_the_host) {
    exchange_all(false);
}
