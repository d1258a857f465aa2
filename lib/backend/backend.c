#include "backend/backend.h"

#include <glob.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/plugin.h"
#include "base/text.h"

/* The process that first used CUDA. Its children inherit this, and cannot use CUDA. */
static atomic_int cuda_process;

static collate_status load_plugin(const backend_table **table, collate_error *error) {
    void *entry;
    collate_error why;
    collate_status status =
        plugin_load("libcollate-cuda.so", "COLLATE_CUDA_PLUGIN", BACKEND_ENTRY, &entry, &why);
    if (status == COLLATE_ERROR_NOT_FOUND)
        return FAIL(error, COLLATE_ERROR_DEVICE,
                    "this libcollate was built without CUDA (%s); build it again with nvcc on the "
                    "PATH",
                    why.message);
    if (status != COLLATE_OK)
        return FAIL(error, COLLATE_ERROR_DEVICE, "cannot load the CUDA plug-in: %s", why.message);
    *table = ((backend_entry_fn)entry)();
    if ((*table)->interface != BACKEND_INTERFACE)
        return FAIL(error, COLLATE_ERROR_DEVICE,
                    "the CUDA plug-in belongs to another version of libcollate");
    return COLLATE_OK;
}

/* For when there is no plug-in or no driver to ask. */
static bool gpu_is_present(void) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && (*visible == '\0' || *visible == '-'))
        return false;
    glob_t nodes = {0};
    bool present = glob("/dev/nvidia[0-9]*", GLOB_NOSORT, NULL, &nodes) == 0;
    globfree(&nodes);
    return present;
}

static collate_status count_gpus(const backend_table **table, int *count, collate_error *error) {
    *count = 0;
    if (cuda_process && cuda_process != getpid())
        return FAIL(error, COLLATE_ERROR_STATE,
                    "CUDA cannot be used in a forked child of a process that has used it. Start "
                    "the child with spawn, or set device=cpu.");
    collate_error why; /* going without the plug-in must leave no failure in `error` */
    if (load_plugin(table, &why) != COLLATE_OK) {
        if (gpu_is_present() || secure_getenv("COLLATE_CUDA_PLUGIN"))
            return FAIL(error, why.status, "%s", why.message);
        return COLLATE_OK;
    }
    TRY((*table)->count_devices(count, error));
    if (*count == BACKEND_NO_DRIVER && gpu_is_present())
        return FAIL(error, COLLATE_ERROR_DEVICE,
                    "there is a GPU, but the driver's libcuda.so.1 is missing or is a stub");
    if (*count > 0)
        cuda_process = getpid();
    return COLLATE_OK;
}

/* A launcher that shows each task only its own GPU makes that GPU device 0 for every rank. */
static collate_status pick_gpu(int64_t named, int count, int rank, int local_rank, int *device,
                               collate_error *error) {
    *device = named >= 0        ? (int)named
              : count == 1      ? 0
              : local_rank >= 0 ? local_rank
                                : rank % count;
    if (*device < count)
        return COLLATE_OK;
    return FAIL(error, COLLATE_ERROR_DEVICE,
                named >= 0 ? "device=cuda:%d, but the number of visible GPUs is %d"
                           : "local rank %d has no GPU: the number of visible GPUs is %d",
                *device, count);
}

collate_status backend_choose(const char *name, int rank, int local_rank, backend *backend,
                              collate_error *error) {
    backend->table = cpu_backend();
    backend->context = NULL;
    backend->device = COLLATE_CPU;
    backend->gpu_count = 0;
    bool automatic = strcmp(name, "auto") == 0;
    int64_t named = -1;
    if (strcmp(name, "cpu") == 0)
        return COLLATE_OK;
    if (!automatic && strcmp(name, "cuda") != 0 &&
        (strncmp(name, "cuda:", 5) != 0 || !text_to_integer(name + 5, &named) || named < 0 ||
         named > INT32_MAX))
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "option device: expected auto, cpu, cuda or cuda:N, not \"%s\"", name);

    const backend_table *cuda = NULL;
    int count;
    collate_status status = count_gpus(&cuda, &count, error);
    if (status == COLLATE_ERROR_DEVICE)
        error_append(error, ". Set device=cpu to go without the GPU.");
    TRY(status);
    if (count > 0) {
        backend->table = cuda;
        backend->gpu_count = count;
        return pick_gpu(named, count, rank, local_rank, &backend->device, error);
    }
    if (!automatic)
        return FAIL(error, COLLATE_ERROR_DEVICE,
                    "device=%s, but this machine has no GPU, or no NVIDIA driver. Set device=cpu "
                    "or device=auto.",
                    name);
    return COLLATE_OK;
}

collate_status backend_open(const char *device, int rank, int local_rank, backend *self,
                            collate_error *error) {
    TRY(backend_choose(device, rank, local_rank, self, error));
    if (self->device == COLLATE_CPU && strcmp(device, "auto") == 0)
        log_message(COLLATE_LOG_INFO, "there is no GPU, so batches are delivered on the CPU");
    return self->table->open(self->device, &self->context, error);
}

void backend_close(backend *backend) {
    if (backend->context)
        backend->table->close(backend->context);
    backend->context = NULL;
}

collate_status collate_device_upload_rate(int device, double *rate, collate_error *error) {
    REQUIRE(error, rate);
    char name[32];
    snprintf(name, sizeof name, "cuda:%d", device);
    backend gpu;
    TRY(backend_open(name, 0, 0, &gpu, error));
    collate_status status = gpu.table->upload_rate(gpu.context, rate, error);
    backend_close(&gpu);
    return status;
}
