#include "plan/recipe.h"

#include <stdlib.h>
#include <string.h>

collate_status recipe_reserve(recipe *recipe, int64_t rows, collate_error *error) {
    if (rows <= recipe->capacity)
        return COLLATE_OK;
    recipe_free(recipe);
    recipe->rows = calloc((size_t)rows, 2 * sizeof *recipe->rows);
    if (!recipe->rows)
        return FAIL_MEMORY(error);
    recipe->capacity = rows;
    return COLLATE_OK;
}

void recipe_free(recipe *self) {
    free(self->rows);
    *self = (recipe){0};
}

static void merge_sort(recipe_row *rows, int64_t count, recipe_row *spare) {
    if (count < 2)
        return;
    int64_t half = count / 2;
    merge_sort(rows, half, spare);
    merge_sort(rows + half, count - half, spare);
    memcpy(spare, rows, (size_t)half * sizeof *rows);
    for (int64_t left = 0, right = half, out = 0; left < half; out++)
        rows[out] = right < count && rows[right].length > spare[left].length ? rows[right++]
                                                                             : spare[left++];
}

void recipe_sort(recipe *recipe) {
    merge_sort(recipe->rows, recipe->count, recipe->rows + recipe->capacity);
}
