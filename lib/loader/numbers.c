#include "loader/numbers.h"

#include <string.h>

#include "base/convert.h"

static const location *value_of(const slot *self, int64_t row, size_t field) {
    return &piece_of(self, row, pipeline_node_of(self->layout->pipeline, field))->location;
}

static void build_draws(const slot *self, const tensor_layout *plan, collate_tensor *tensor) {
    const pipeline_draw *draw = plan->draw;
    int64_t each = size_max(draw->width, 1), bytes = each * dtype_size(plan->dtype);
    tensor->ndim += draw->width > 0;
    tensor->shape[1] = draw->width;
    for (int64_t i = 0; i < self->recipe.count; i++)
        convert_elements(self->batch->numbers + plan->at + i * bytes, plan->dtype,
                         self->rows[i].draws + draw->at,
                         dtype_is_float(plan->dtype) ? COLLATE_FLOAT64 : COLLATE_INT64, each,
                         false);
}

static void build_numbers(const slot *self, const tensor_layout *plan, collate_tensor *tensor) {
    void *out = self->batch->numbers + plan->at;
    const recipe *recipe = &self->recipe;
    if (plan->role == ROLE_GLOBAL_RECORDS || plan->role == ROLE_GLOBAL_LENGTH) {
        *(int64_t *)out = self->global_counts[plan - self->layout->tensors];
        tensor->ndim = 0;
        return;
    }
    if (plan->role == ROLE_MAX_LENGTH) {
        *(int64_t *)out = slot_measure(self, layout_node(self->layout, plan->field)).longest;
        tensor->ndim = 0;
        return;
    }
    int32_t *offsets = out;
    if (plan->role == ROLE_OFFSETS) {
        offsets[0] = 0;
        tensor->shape[0]++;
    }
    for (int64_t i = 0; i < recipe->count; i++) {
        switch (plan->role) {
        case ROLE_INDEX: ((int64_t *)out)[i] = recipe->rows[i].record; break;
        case ROLE_VALID: ((bool *)out)[i] = recipe->rows[i].valid; break;
        case ROLE_LENGTHS: ((int64_t *)out)[i] = row_length(self, i, plan->field); break;
        case ROLE_OFFSETS:
            offsets[i + 1] = offsets[i] + (int32_t)row_length(self, i, plan->field);
            break;
        default: {
            const int64_t *rate = &self->layout->pipeline->fields[plan->field].stated_rate;
            const location *value = value_of(self, i, plan->field);
            location stated = {.dtype = COLLATE_INT64, .memory = (const char *)rate};
            if (*rate)
                value = &stated;
            convert_elements((char *)out + i * dtype_size(plan->dtype), plan->dtype, value->memory,
                             value->dtype, 1, false);
        }
        }
    }
}

/* The text is copied, since a batch outlives its dataset. */
static void build_text(const slot *self, const tensor_layout *plan, collate_tensor *tensor) {
    const char **strings = tensor->data;
    char *text = (char *)(strings + self->recipe.count);
    for (int64_t i = 0; i < self->recipe.count; i++) {
        const location *value = plan->role == ROLE_KEY ? NULL : value_of(self, i, plan->field);
        const char *source = value ? value->memory : self->keys[i];
        size_t length = value ? (size_t)value->length : strlen(source);
        strings[i] = memcpy(text, source, length);
        text[length] = '\0';
        text += length + 1;
    }
}

void numbers_build(const slot *self, size_t position) {
    const tensor_layout *plan = &self->layout->tensors[position];
    collate_tensor *tensor = &self->batch->tensors[position].tensor;
    tensor->ndim = 1;
    tensor->shape[0] = self->recipe.count;
    if (role_is_text(plan->role))
        build_text(self, plan, tensor);
    else if (plan->draw)
        build_draws(self, plan, tensor);
    else
        build_numbers(self, plan, tensor);
}
