// cuFFT: FFTW, behind checks of the ranges, the alignment and the work area.
#include <cufft.h>
#include <fftw3.h>

#include <cstring>
#include <map>

#include "state.h"

using namespace emulator;

namespace {

struct plan_state {
    int device;
    bool allocates = true;
    int points = 0, batch = 0;
    void *work = nullptr;
    cudaStream_t stream = nullptr;

    size_t bytes() const {
        return size_t(points) * size_t(batch) * sizeof(cufftComplex);
    }
    // As with the real one, small transforms need none.
    size_t work_bytes() const {
        return points > 4096 ? bytes() : 0;
    }
};

auto &plans = *new std::map<cufftHandle, plan_state>;
cufftHandle last_handle;

// Runs `action` on a plan of the current device.
template <class Action>
cufftResult with_plan(cufftHandle handle, kind what, Action action) {
    call this_call(what);
    if (this_call.result != cudaSuccess)
        return CUFFT_INTERNAL_ERROR;
    auto found = plans.find(handle);
    if (found == plans.end() || found->second.device != current_device())
        return CUFFT_INVALID_PLAN;
    return action(found->second);
}

bool is_usable(const void *memory, size_t bytes, int device) {
    const region *found = find_region(memory, bytes);
    return found && found->device == device &&
           reinterpret_cast<uintptr_t>(memory) % sizeof(cufftComplex) == 0;
}

void execute(const plan_state &plan, cufftComplex *in, cufftComplex *out, int direction) {
    if (!is_usable(in, plan.bytes(), plan.device) || !is_usable(out, plan.bytes(), plan.device) ||
        (plan.work && !is_usable(plan.work, plan.work_bytes(), plan.device))) {
        fault = cudaErrorIllegalAddress;
        return;
    }
    fftwf_plan real = fftwf_plan_many_dft(
        1, &plan.points, plan.batch, reinterpret_cast<fftwf_complex *>(in), nullptr, 1, plan.points,
        reinterpret_cast<fftwf_complex *>(out), nullptr, 1, plan.points, direction, FFTW_ESTIMATE);
    fftwf_execute(real);
    fftwf_destroy_plan(real);
    if (plan.work)
        std::memset(plan.work, 0xff, plan.work_bytes());
}

} // namespace

cufftResult cufftCreate(cufftHandle *handle) {
    call this_call(kind::stalling);
    if (this_call.result != cudaSuccess)
        return CUFFT_ALLOC_FAILED;
    *handle = ++last_handle;
    plans[*handle] = {current_device()};
    counts.allocations++;
    counts.live_objects++;
    return CUFFT_SUCCESS;
}

cufftResult cufftDestroy(cufftHandle plan) {
    return with_plan(plan, kind::cleanup, [=](plan_state &) {
        plans.erase(plan);
        counts.live_objects--;
        return CUFFT_SUCCESS;
    });
}

cufftResult cufftSetAutoAllocation(cufftHandle plan, int autoAllocate) {
    return with_plan(plan, kind::plain, [=](plan_state &state) {
        state.allocates = autoAllocate;
        return CUFFT_SUCCESS;
    });
}

cufftResult cufftMakePlan1d(cufftHandle plan, int nx, cufftType type, int batch, size_t *workSize) {
    return with_plan(plan, kind::stalling, [=](plan_state &state) {
        if (type != CUFFT_C2C || state.points != 0)
            return CUFFT_NOT_SUPPORTED;
        if (nx < 1 || batch < 1)
            return CUFFT_INVALID_SIZE;
        state.points = nx;
        state.batch = batch;
        *workSize = state.work_bytes();
        return CUFFT_SUCCESS;
    });
}

cufftResult cufftSetWorkArea(cufftHandle plan, void *workArea) {
    return with_plan(plan, kind::plain, [=](plan_state &state) {
        state.work = workArea;
        return CUFFT_SUCCESS;
    });
}

cufftResult cufftSetStream(cufftHandle plan, cudaStream_t stream) {
    return with_plan(plan, kind::plain, [=](plan_state &state) {
        state.stream = stream;
        return CUFFT_SUCCESS;
    });
}

cufftResult cufftExecC2C(cufftHandle plan, cufftComplex *idata, cufftComplex *odata,
                         int direction) {
    return with_plan(plan, kind::plain, [=](plan_state &state) {
        if (state.points == 0)
            return CUFFT_INVALID_PLAN;
        if (!state.allocates && !state.work && state.work_bytes() > 0)
            return CUFFT_NO_WORKSPACE;
        auto work = [=, now = state] { execute(now, idata, odata, direction); };
        return enqueue(state.stream, work, true) == cudaSuccess ? CUFFT_SUCCESS : CUFFT_EXEC_FAILED;
    });
}
