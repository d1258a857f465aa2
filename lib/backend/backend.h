/* Choosing a device, and opening its back end. */
#pragma once

#include "backend/table.h"

typedef struct {
    const backend_table *table;
    backend_context *context;
    int device;
    int gpu_count; /* visible; 0 on the CPU */
} backend;

/* `device` is the option of that name. With a `local_rank` of -1, `rank` picks the GPU. */
collate_status backend_open(const char *device, int rank, int local_rank, backend *backend,
                            collate_error *error);
void backend_close(backend *backend);
/* The same choice, with nothing opened. */
collate_status backend_choose(const char *device, int rank, int local_rank, backend *backend,
                              collate_error *error);

static inline bool backend_is_host(const backend *backend) {
    return backend->table->write != NULL;
}

static inline void backend_adopt_thread(const backend *backend) {
    if (backend->table->adopt_thread)
        backend->table->adopt_thread(backend->context);
}

static inline void backend_range_push(const backend *backend, const char *name) {
    if (backend->table->range_push)
        backend->table->range_push(name);
}

static inline void backend_range_pop(const backend *backend) {
    if (backend->table->range_pop)
        backend->table->range_pop();
}

/* The built-in back end, which lib/cpu defines. */
const backend_table *cpu_backend(void);
