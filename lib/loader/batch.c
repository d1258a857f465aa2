#include "loader/batch.h"

#include <inttypes.h>
#include <string.h>

#include "base/dtype.h"
#include "base/size.h"

static int64_t head_bytes(const batch_layout *layout) {
    size_t structs = sizeof(collate_batch) + layout->tensor_count * sizeof(batch_tensor);
    return size_round_up((int64_t)structs + layout->name_bytes, 64);
}

static int64_t home_bytes(const batch_layout *layout) {
    return size_add(head_bytes(layout), size_add(layout->number_bytes, layout->text_bytes));
}

int64_t batch_bytes(const batch_layout *layout) {
    int64_t bytes = size_add(home_bytes(layout), layout->on_host ? 0 : layout->number_bytes);
    for (size_t i = 0; i < layout->tensor_count; i++)
        if (role_has_op(layout->tensors[i].role))
            bytes = size_add(bytes, layout->tensors[i].bytes);
    return bytes;
}

static collate_status take(pool *pool, int64_t bytes, bool loosely, bool for_host, block **block,
                           collate_error *error) {
    int64_t size = loosely ? 1 : bytes;
    while (size < bytes)
        size = size_mul(size, 2);
    return pool_take(pool, size, for_host, block, error);
}

static collate_status add_tensor(collate_batch *batch, const tensor_layout *plan, const char *name,
                                 bool loosely, collate_error *error) {
    pool *pool = batch->home->pool;
    batch_tensor *entry = &batch->tensors[batch->count];
    collate_tensor *tensor = &entry->tensor;
    *entry =
        (batch_tensor){{.name = name, .dtype = plan->dtype, .device = pool_backend(pool)->device},
                       batch->home,
                       NULL};
    if (role_has_op(plan->role)) {
        TRY(take(pool, plan->bytes, loosely, false, &entry->values, error));
        tensor->data = entry->values->memory;
        tensor->host = tensor->device == COLLATE_CPU ? tensor->data : NULL;
    } else if (role_is_text(plan->role)) {
        tensor->host = tensor->data = batch->text + plan->at;
        tensor->device = COLLATE_CPU;
    } else {
        tensor->host = tensor->data = batch->numbers + plan->at;
        entry->values = batch->device_numbers;
        if (entry->values) {
            entry->values->references++;
            tensor->data = (char *)entry->values->memory + plan->at;
        }
    }
    batch->count++;
    return COLLATE_OK;
}

static collate_status add_tensors(collate_batch *batch, const batch_layout *layout, bool loosely,
                                  collate_error *error) {
    if (!layout->on_host)
        TRY(take(batch->home->pool, layout->number_bytes, loosely, false, &batch->device_numbers,
                 error));
    char *name = (char *)&batch->tensors[layout->tensor_count];
    for (size_t i = 0; i < layout->tensor_count; i++) {
        size_t bytes = strlen(layout->tensors[i].name) + 1;
        TRY(add_tensor(batch, &layout->tensors[i], memcpy(name, layout->tensors[i].name, bytes),
                       loosely, error));
        name += bytes;
    }
    return COLLATE_OK;
}

collate_status batch_create(pool *pool, const batch_layout *layout, bool loosely,
                            collate_batch **out, collate_error *error) {
    block *home;
    TRY(take(pool, home_bytes(layout), loosely, true, &home, error));
    collate_batch *batch = home->memory;
    char *numbers = (char *)batch + head_bytes(layout);
    *batch =
        (collate_batch){.home = home, .numbers = numbers, .text = numbers + layout->number_bytes};
    collate_status status = add_tensors(batch, layout, loosely, error);
    if (status == COLLATE_OK)
        *out = batch;
    else
        collate_batch_release(batch);
    return status;
}

/* The numbers are written last, so one wait serves all. */
collate_status batch_use_stream(collate_batch *batch, collate_stream stream, collate_error *error) {
    TRY(block_use_stream(batch->device_numbers, stream, false, error));
    for (size_t i = 0; i < batch->count; i++)
        if (batch->tensors[i].values != batch->device_numbers)
            TRY(block_use_stream(batch->tensors[i].values, stream, true, error));
    return COLLATE_OK;
}

void collate_batch_release(collate_batch *batch) {
    if (!batch)
        return;
    for (size_t i = 0; i < batch->count; i++)
        block_release(batch->tensors[i].values);
    block_release(batch->device_numbers);
    block_release(batch->home);
}

const collate_tensor *collate_batch_at(const collate_batch *batch, size_t position) {
    return batch && position < batch->count ? &batch->tensors[position].tensor : NULL;
}

const collate_tensor *collate_batch_get(const collate_batch *batch, const char *name) {
    for (size_t i = 0; batch && name && i < batch->count; i++)
        if (strcmp(batch->tensors[i].tensor.name, name) == 0)
            return &batch->tensors[i].tensor;
    return NULL;
}

void collate_tensor_retain(const collate_tensor *tensor) {
    const batch_tensor *entry = (const batch_tensor *)tensor;
    if (entry && entry->values)
        entry->values->references++;
    if (entry)
        entry->home->references++;
}

void collate_tensor_release(const collate_tensor *tensor) {
    const batch_tensor *entry = (const batch_tensor *)tensor;
    if (!entry)
        return;
    block_release(entry->values);
    block_release(entry->home);
}

collate_status collate_tensor_use_stream(const collate_tensor *tensor, collate_stream stream,
                                         collate_error *error) {
    REQUIRE(error, tensor);
    return block_use_stream(((const batch_tensor *)tensor)->values, stream, false, error);
}

collate_status collate_tensor_read(const collate_tensor *tensor, int64_t first, int64_t count,
                                   void *into, collate_error *error) {
    REQUIRE(error, tensor);
    int64_t total = size_product(tensor->shape, tensor->ndim);
    if (tensor->dtype == COLLATE_TEXT)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "\"%s\" is text; read its `host` member",
                    tensor->name);
    if (size_add(first, count) > total)
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "cannot read %" PRId64 " elements from %" PRId64 " on: \"%s\" has %" PRId64,
                    count, first, tensor->name, total);
    if (count == 0)
        return COLLATE_OK;
    REQUIRE(error, into);
    int64_t size = dtype_size(tensor->dtype);
    const char *source = (const char *)tensor->data + first * size;
    if (tensor->device == COLLATE_CPU) {
        memcpy(into, source, (size_t)(count * size));
        return COLLATE_OK;
    }
    const block *values = ((const batch_tensor *)tensor)->values;
    const backend *backend = pool_backend(values->pool);
    TRY(pool_check_process(values->pool, error));
    return backend->table->read(backend->context, values->fence, into, source, count * size, error);
}
