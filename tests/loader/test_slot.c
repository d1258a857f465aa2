/* A slot whose layout was sized too small, as by a transform with a wrong worst case. */
#include "harness/harness.h"
#include "loader/deal.h"

/* Lays out a first batch, for a layout that believes no field to be longer than `longest`. */
static collate_status lay_out(const char *options, int64_t longest) {
    static const char *path;
    path = path ? path : sample_dataset(4);
    setup setup = {0};
    cursor cursor = {0};
    slot slot = {0};
    backend cpu;
    pool *pool;
    OK(setup_make(&setup, path, options_from("batch_size=4 %s", options), 1, &error));
    for (size_t i = 0; i < setup.layout.field_count; i++)
        setup.bounds.longest[i] = size_min(setup.bounds.longest[i], longest);
    OK(backend_open("cpu", 0, 0, &cpu, &error));
    OK(pool_create(&cpu, &pool, &error));
    OK(layout_size(&setup.layout, &setup.bounds, 100, true, &error));
    OK(layout_prepare(&setup.layout, &setup.pipeline, pool_backend(pool), &error));
    OK(slot_reserve(&slot, pool_backend(pool), &setup.layout, &error));
    OK(batch_create(pool, &setup.layout, false, &slot.batch, &error));
    OK(cursor_create(&cursor, &setup.plan, 0, 0, &error));
    deal_rows(&setup, &cursor, &slot);
    collate_status status = slot_lay_out(&slot, &error);

    collate_batch_release(slot.batch);
    slot_free(&slot);
    cursor_free(&cursor);
    setup_free(&setup);
    pool_close(pool);
    return status;
}

Test(slot, rows_that_do_not_fit_give_an_error) {
    static const char *const cases[] = {"fields=audio", "fields=audio layout=audio:time_major",
                                        "fields=audio speed=0.9", "fields=fft_mag fft_mag=true"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OK(lay_out(cases[i], SIZE_HUGE));
        FAILS(lay_out(cases[i], 2), COLLATE_ERROR_STATE, "larger than the worst case");
    }
}
