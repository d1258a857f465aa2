#include "cpu/fft_plan.h"

#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "cpu/lanes.h"

float *fft_put_root(float *into, double turns) {
    into[0] = (float)cos(2 * M_PI * turns);
    into[1] = (float)-sin(2 * M_PI * turns);
    return into + 2;
}

/* Odd factors first. Eights come last, where there are no twiddles to take up registers. */
static int choose_radix(int size) {
    int odd = size >> __builtin_ctz((unsigned)size);
    for (int factor = 3; factor <= odd; factor += 2)
        if (odd % factor == 0)
            return factor;
    int bits = __builtin_ctz((unsigned)size);
    return bits == 1 ? 2 : bits % 3 == 0 ? 8 : 4;
}

static float *add_pass(fft_plan *plan, int size, float *table) {
    int radix = choose_radix(size);
    fft_pass *pass = &plan->passes[plan->pass_count++];
    *pass = (fft_pass){radix, size / radix, table, table + radix + radix};
    for (int q = 0; q < radix; q++)
        table = fft_put_root(table, (double)q / radix);
    for (int j = 0; j < pass->stride; j++)
        for (int q = 1; q < radix; q++)
            table = fft_put_root(table, (double)j * q / size);
    if (radix > plan->largest_radix)
        plan->largest_radix = radix;
    return table;
}

collate_status fft_plan_make(fft_plan *plan, int size, collate_error *error) {
    /* The twiddles of all passes add up to less than `size`, and so do the radices. */
    *plan = (fft_plan){.size = size,
                       .places = calloc((size_t)size, sizeof(int32_t)),
                       .tables = calloc((size_t)size, 4 * sizeof(float))};
    if (!plan->places || !plan->tables)
        return FAIL_MEMORY(error);
    float *table = plan->tables;
    for (int left = size; left > 1; left = plan->passes[plan->pass_count - 1].stride)
        table = add_pass(plan, left, table);
    for (int bin = 0; bin < size; bin++)
        for (int i = 0, digits = bin; i < plan->pass_count; digits /= plan->passes[i++].radix)
            plan->places[bin] += digits % plan->passes[i].radix * plan->passes[i].stride;
    return COLLATE_OK;
}

void fft_plan_free(fft_plan *plan) {
    free(plan->places);
    free(plan->tables);
    *plan = (fft_plan){0};
}

enum { MOST_ROWS = 256, MOST_PLANS = 80 }; /* two columns of that length fit into the L1 cache */

/* 16 times 1, 2, 3, 4, 5, 6, 8, 10, 12, 16 and so on, so at most a third is wasted. */
static int next_size(int size) {
    int odd = size >> __builtin_ctz((unsigned)size);
    int step = odd == 1 ? size / 4 : size / odd;
    return size + (step < MOST_LANES ? MOST_LANES : step);
}

static int rows_for(int64_t points) {
    int rows = MOST_LANES;
    while (rows < MOST_ROWS && 8L * rows * rows < points)
        rows *= 2;
    return rows;
}

collate_status long_ffts_make(long_ffts *all, int64_t points, collate_error *error) {
    int64_t rows = rows_for(points);
    /* Fewer points, in fewer rows, have up to 8 times as many columns as rows. */
    int64_t columns = size_max(size_ceil_div(points, rows), 4 * rows);
    *all = (long_ffts){.plans = calloc(MOST_PLANS, sizeof *all->plans)};
    if (!all->plans)
        return FAIL_MEMORY(error);
    int size = MOST_LANES;
    for (;; size = next_size(size)) {
        TRY(fft_plan_make(&all->plans[all->count++], size, error));
        if (size >= columns)
            break;
    }
    all->most_points = rows * size;
    all->work_bytes = long_fft_work_bytes(rows, size);
    return COLLATE_OK;
}

void long_ffts_free(long_ffts *all) {
    for (int i = 0; i < all->count; i++)
        fft_plan_free(&all->plans[i]);
    free(all->plans);
}

static const fft_plan *plan_for(const long_ffts *all, int64_t size) {
    const fft_plan *plan = all->plans;
    while (plan->size < size)
        plan++;
    return plan;
}

long_fft long_ffts_choose(const long_ffts *all, int64_t points) {
    int rows = rows_for(points);
    return (long_fft){plan_for(all, rows), plan_for(all, size_ceil_div(points, rows))};
}
