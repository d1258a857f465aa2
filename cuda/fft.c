#include "fft.h"

#include <cufft.h>
#include <pthread.h>

#include "library.h"

#define FUNCTIONS(X)                                                                               \
    X(cufftCreate)                                                                                 \
    X(cufftDestroy)                                                                                \
    X(cufftExecC2C)                                                                                \
    X(cufftMakePlan1d)                                                                             \
    X(cufftSetAutoAllocation)                                                                      \
    X(cufftSetStream)                                                                              \
    X(cufftSetWorkArea)
#define POINTER(name) __typeof__(name) *(name);
#define SYMBOL(name) #name,

/* The toolkit's own comes first, since a newer one can need a newer driver. */
#if CUDART_VERSION >= 13000
#define FILES "libcufft.so.12", "libcufft.so.11"
#define OWN_PACKAGE "nvidia-cufft"
#else
#define FILES "libcufft.so.11", "libcufft.so.12"
#define OWN_PACKAGE "nvidia-cufft-cu12"
#endif

static struct { FUNCTIONS(POINTER) } api;

collate_status fft_load(collate_error *error) {
    static const char *const files[] = {FILES, "libcufft.so.10", NULL};
    static const char *const symbols[] = {FUNCTIONS(SYMBOL) NULL};
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool loaded;
    collate_status status = COLLATE_OK;
    pthread_mutex_lock(&lock);
    if (!loaded)
        status = library_load(&(library_spec){"cuFFT", OWN_PACKAGE, files, symbols}, &api, error);
    loaded = status == COLLATE_OK;
    pthread_mutex_unlock(&lock);
    return status;
}

static cudaError_t outcome(cufftResult result) {
    if (result == CUFFT_SUCCESS)
        return cudaSuccess;
    return result == CUFFT_ALLOC_FAILED ? cudaErrorMemoryAllocation
                                        : (cudaError_t)(FFT_ERROR_BASE + result);
}

cudaError_t fft_add(fft_set *set, int points, int batch) {
    fft_plan *plan = &set->plans[set->count];
    *plan = (fft_plan){.points = points, .batch = batch};
    CUDA_TRY(outcome(api.cufftCreate(&plan->handle)));
    set->count++;
    size_t bytes = 0;
    CUDA_TRY(outcome(api.cufftSetAutoAllocation(plan->handle, false)));
    CUDA_TRY(outcome(api.cufftMakePlan1d(plan->handle, points, CUFFT_C2C, batch, &bytes)));
    set->work_bytes = bytes > set->work_bytes ? bytes : set->work_bytes;
    return cudaSuccess;
}

cudaError_t fft_start(fft_set *set, void *values, cudaStream_t stream) {
    if (set->work_bytes > 0)
        CUDA_TRY(cudaMalloc(&set->work, set->work_bytes));
    for (const fft_plan *plan = set->plans; plan < set->plans + set->count; plan++) {
        if (set->work)
            CUDA_TRY(outcome(api.cufftSetWorkArea(plan->handle, set->work)));
        CUDA_TRY(outcome(api.cufftSetStream(plan->handle, stream)));
        CUDA_TRY(fft_forward(plan, values));
    }
    return cudaSuccess;
}

void fft_free(fft_set *set) {
    for (int i = 0; i < set->count; i++)
        api.cufftDestroy(set->plans[i].handle);
    if (set->work)
        cudaFree(set->work);
}

cudaError_t fft_forward(const fft_plan *plan, void *values) {
    return outcome(api.cufftExecC2C(plan->handle, values, values, CUFFT_FORWARD));
}
