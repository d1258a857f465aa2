#include "cpu/fft_plan.h"

#include <math.h>
#include <stdlib.h>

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
