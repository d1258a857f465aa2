// The stand-in for NCCL. It is as unhelpful as the real one may be: a call is only queued once its
// caller has polled, a collective holds up its stream until every rank has come or it is aborted,
// and a rank that hangs goes unnoticed. COLLATE_EMULATOR_NCCL sets the version that it reports.
#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/element.h"
#include "nccl_api.h"
#include "nccl_board.h"
#include "state.h"

#define SAME(ours, theirs) static_assert(size_t(ours) == size_t(theirs))
SAME(NCCL_SUCCESS, ncclSuccess);
SAME(NCCL_IN_PROGRESS, ncclInProgress);
SAME(NCCL_SUM, ncclSum);
SAME(NCCL_MAX, ncclMax);
SAME(NCCL_MIN, ncclMin);
SAME(NCCL_AVG, ncclAvg);
SAME(NCCL_INT8, ncclInt8);
SAME(NCCL_UINT8, ncclUint8);
SAME(NCCL_INT32, ncclInt32);
SAME(NCCL_UINT32, ncclUint32);
SAME(NCCL_INT64, ncclInt64);
SAME(NCCL_UINT64, ncclUint64);
SAME(NCCL_FLOAT16, ncclFloat16);
SAME(NCCL_FLOAT32, ncclFloat32);
SAME(NCCL_FLOAT64, ncclFloat64);
SAME(NCCL_BFLOAT16, ncclBfloat16);
SAME(NCCL_API_VERSION, NCCL_VERSION(2, 14, 0));
SAME(sizeof(nccl_id), sizeof(ncclUniqueId));
SAME(offsetof(nccl_config, magic), offsetof(ncclConfig_t, magic));
SAME(offsetof(nccl_config, version), offsetof(ncclConfig_t, version));
SAME(offsetof(nccl_config, blocking), offsetof(ncclConfig_t, blocking));

using namespace emulator;
using bytes = std::vector<char>;

namespace {

struct communicator {
    communicator(const char *id, int its_rank, int its_ranks)
        : peers(new board(id, its_rank, its_ranks)), rank(its_rank), ranks(its_ranks) {}

    std::unique_ptr<board> peers; // null once it is aborted
    int rank, ranks, device = 0;
    ncclResult_t failure = ncclSuccess;
    std::function<ncclResult_t()> in_progress; // the rest of the last call
    cudaEvent_t last = nullptr;                // collectives run in order, whatever their streams
};

// Every rank must give the same.
struct request {
    enum : int64_t { broadcast, all_reduce, all_gather } kind;
    int64_t count, type, op_or_root;
};

collate_dtype dtype_of(int64_t type) {
    static const collate_dtype types[] = {
        COLLATE_INT8,   COLLATE_UINT8,   COLLATE_INT32,   COLLATE_UINT32,  COLLATE_INT64,
        COLLATE_UINT64, COLLATE_FLOAT16, COLLATE_FLOAT32, COLLATE_FLOAT64, COLLATE_BFLOAT16};
    return types[type];
}

ncclResult_t exchange(communicator &comm, const bytes &own, std::vector<bytes> &all) {
    switch (comm.peers->exchange(own, all)) {
    case board::progress::done: return ncclSuccess;
    case board::progress::waiting: return ncclInProgress;
    case board::progress::peer_died: return ncclRemoteError;
    default: return ncclSystemError;
    }
}

template <typename T>
T combine(T a, T b, int64_t op) {
    return op == ncclMin ? std::min(a, b) : op == ncclMax ? std::max(a, b) : a + b;
}

uint64_t reduce_one(const request &what, const std::vector<bytes> &all, size_t at) {
    collate_dtype dtype = dtype_of(what.type);
    double real = 0;
    __int128 whole = 0;
    for (size_t rank = 0; rank < all.size(); rank++) {
        uint64_t bits = 0;
        std::memcpy(&bits, all[rank].data() + sizeof what + at, size_t(dtype_size(dtype)));
        __int128 integer =
            dtype == COLLATE_UINT64 ? __int128{bits} : element_as_integer(bits, dtype);
        int64_t op = rank == 0 ? int64_t{ncclSum} : what.op_or_root;
        real = combine(real, element_as_double(bits, dtype), op);
        whole = combine(whole, integer, op);
    }
    if (!dtype_is_float(dtype))
        return uint64_t(whole);
    real /= what.op_or_root == ncclAvg ? double(all.size()) : 1;
    return element_convert(double_to_bits(real), COLLATE_FLOAT64, dtype, false);
}

void deliver(const request &what, const std::vector<bytes> &all, char *into) {
    size_t each = size_t(dtype_size(dtype_of(what.type))), size = size_t(what.count) * each;
    if (what.kind == request::broadcast)
        std::memcpy(into, all[size_t(what.op_or_root)].data() + sizeof what, size);
    for (size_t rank = 0; what.kind == request::all_gather && rank < all.size(); rank++)
        std::memcpy(into + rank * size, all[rank].data() + sizeof what, size);
    for (size_t at = 0; what.kind == request::all_reduce && at < size; at += each) {
        uint64_t bits = reduce_one(what, all, at);
        std::memcpy(into + at, &bits, each);
    }
}

struct kernel {
    std::shared_ptr<communicator> comm;
    request what;
    const char *from;
    char *into;
    size_t size;
    bytes own;

    void operator()() {
        if (!comm->peers)
            return;
        if (own.empty()) {
            own.resize(sizeof what + size);
            std::memcpy(own.data(), &what, sizeof what);
            std::memcpy(own.data() + sizeof what, from, size);
        }
        std::vector<bytes> all;
        ncclResult_t result = comm->failure ? comm->failure : exchange(*comm, own, all);
        for (size_t rank = 0; result == ncclSuccess && rank < all.size(); rank++)
            if (all[rank].size() != own.size() ||
                std::memcmp(all[rank].data(), &what, sizeof what) != 0)
                result = ncclInvalidUsage;
        if (result == ncclSuccess)
            return deliver(what, all, into);
        comm->failure = result == ncclInProgress ? ncclSuccess : result;
        run_again();
    }
};

ncclResult_t launch_kernel(const kernel &work, cudaStream_t stream) {
    cudaStreamCaptureStatus capture;
    if (cudaStreamIsCapturing(stream, &capture) != cudaSuccess)
        return ncclUnhandledCudaError;
    if (capture != cudaStreamCaptureStatusNone)
        return ncclSuccess;
    if (cudaStreamWaitEvent(stream, work.comm->last, 0) != cudaSuccess)
        return ncclUnhandledCudaError;
    if (call locked(kind::plain); locked.result || enqueue(stream, work, true))
        return ncclUnhandledCudaError;
    return cudaEventRecord(work.comm->last, stream) ? ncclUnhandledCudaError : ncclSuccess;
}

bool is_on_device(const void *address, size_t size, int device) {
    call locked(kind::cleanup);
    const region *found = find_region(address, size);
    return found && found->device == device && emulator_thread_device() == device;
}

} // namespace

struct ncclComm {
    std::shared_ptr<communicator> state;
};

static ncclResult_t queue(ncclComm_t handle, request what, const void *from, void *into,
                          cudaStream_t stream) {
    communicator &comm = *handle->state;
    if (comm.in_progress || comm.failure)
        return ncclInvalidUsage;
    size_t size = size_t(what.count * dtype_size(dtype_of(what.type)));
    size_t total = what.kind == request::all_gather ? size * size_t(comm.ranks) : size;
    if (!is_on_device(from, size, comm.device) || !is_on_device(into, total, comm.device))
        return ncclInvalidArgument;
    kernel work{handle->state, what, static_cast<const char *>(from), static_cast<char *>(into),
                size,          {}};
    comm.in_progress = [work, stream] { return launch_kernel(work, stream); };
    return ncclInProgress;
}

ncclResult_t ncclGetVersion(int *version) {
    const char *played = std::getenv("COLLATE_EMULATOR_NCCL");
    *version = played ? int(std::strtol(played, nullptr, 10)) : NCCL_VERSION_CODE;
    return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    auto now = std::chrono::system_clock::now().time_since_epoch().count();
    std::snprintf(uniqueId->internal, sizeof uniqueId->internal, "/tmp/nccl-emulator-%d-%lld",
                  getpid(), static_cast<long long>(now));
    return ncclSuccess;
}

static ncclResult_t join(communicator &comm, const bytes &uuid) {
    std::vector<bytes> all;
    ncclResult_t result = exchange(comm, uuid, all);
    if (result == ncclSuccess && std::count(all.begin(), all.end(), uuid) > 1)
        return ncclInvalidUsage; // two ranks on one GPU
    return result;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config) {
    *comm = nullptr;
    ncclConfig_t usual = NCCL_CONFIG_INITIALIZER, given = usual;
    std::memcpy(&given, config, sizeof(nccl_config));
    if (given.magic != usual.magic || given.blocking != 0 || rank < 0 || rank >= nranks)
        return ncclInvalidArgument;
    int device = emulator_thread_device();
    cudaDeviceProp properties;
    cudaEvent_t last;
    if (device < 0 || cudaGetDeviceProperties(&properties, device) != cudaSuccess ||
        cudaEventCreateWithFlags(&last, cudaEventDisableTiming) != cudaSuccess)
        return ncclUnhandledCudaError;
    *comm = new ncclComm{std::make_shared<communicator>(commId.internal, rank, nranks)};
    communicator &state = *(*comm)->state;
    state.device = device;
    state.last = last;
    bytes uuid(properties.uuid.bytes, properties.uuid.bytes + sizeof properties.uuid);
    state.in_progress = [&state, uuid] { return join(state, uuid); };
    return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    communicator &state = *comm->state;
    *asyncError = state.in_progress ? state.in_progress() : state.failure;
    if (*asyncError != ncclInProgress) {
        state.in_progress = nullptr;
        state.failure = *asyncError;
    }
    return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
    comm->state->in_progress = [last = comm->state->last] {
        cudaError_t result = cudaEventQuery(last);
        return result == cudaErrorNotReady ? ncclInProgress
               : result == cudaSuccess     ? ncclSuccess
                                           : ncclUnhandledCudaError;
    };
    return ncclInProgress;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    cudaEventDestroy(comm->state->last);
    call locked(kind::cleanup);
    comm->state->in_progress = nullptr;
    comm->state->peers.reset();
    delete comm;
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    return comm->state->in_progress ? ncclInvalidUsage : ncclCommAbort(comm);
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *count) {
    *count = comm->state->ranks;
    return ncclSuccess;
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm,
                           cudaStream_t stream) {
    return queue(comm, {request::broadcast, int64_t(count), datatype, root}, sendbuff, recvbuff,
                 stream);
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
    return queue(comm, {request::all_reduce, int64_t(count), datatype, op}, sendbuff, recvbuff,
                 stream);
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
    return queue(comm, {request::all_gather, int64_t(sendcount), datatype, 0}, sendbuff, recvbuff,
                 stream);
}

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclRemoteError          ? "remote process exited"
           : result == ncclUnhandledCudaError ? "unhandled cuda error"
                                              : "a call that the stand-in refused";
}

const char *ncclGetLastError(ncclComm_t /*comm*/) {
    return "";
}
