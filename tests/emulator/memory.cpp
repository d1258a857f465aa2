// Device and pinned memory: poisoned at first, guarded at its end, and checked on every access.
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>

#include "state.h"

namespace emulator {
namespace {

constexpr size_t GUARD_BYTES = 256;
constexpr char POISON = '\xff'; // NaN in every float type

// Never destroyed, since workers may still run while the process exits.
auto &regions = *new std::map<const char *, region>;
const region *recent[2]; // of the last load and the last store
int open_depth;
const int key = pkey_alloc(0, PKEY_DISABLE_ACCESS); // -1 where there are no protection keys

bool counting_sectors;
auto &warp_loads = *new std::vector<std::set<uintptr_t>>; // the sectors of each lane's nth load
size_t loads_so_far[32];
unsigned current_lane;

void set_access(bool open) {
    if (key >= 0) {
        pkey_set(key, open ? 0 : PKEY_DISABLE_ACCESS);
        return;
    }
    for (const auto &[start, each] : regions)
        if (each.device >= 0)
            mprotect(each.start, each.bytes + GUARD_BYTES,
                     open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

bool contains(const region &candidate, const void *address, size_t bytes) {
    auto offset =
        reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(candidate.start);
    return offset <= candidate.bytes && bytes <= candidate.bytes - offset;
}

size_t device_bytes() {
    const char *given = std::getenv("COLLATE_EMULATOR_BYTES");
    return given ? std::strtoull(given, nullptr, 10) : size_t{8} << 30;
}

size_t free_bytes(int device) {
    size_t used = 0;
    for (const auto &[start, each] : regions)
        used += each.device == device ? each.bytes : 0;
    return device_bytes() - used;
}

cudaError_t allocate(void **out, size_t bytes, int device) {
    if (bytes > free_bytes(device))
        return cudaErrorMemoryAllocation;
    size_t size = bytes + GUARD_BYTES;
    void *map = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (map == MAP_FAILED)
        return cudaErrorMemoryAllocation;
    char *start = static_cast<char *>(std::memset(map, POISON, size));
    ASAN_POISON_MEMORY_REGION(start + bytes, GUARD_BYTES);
    if (device >= 0 && key >= 0)
        pkey_mprotect(map, size, PROT_READ | PROT_WRITE, key);
    else if (device >= 0)
        mprotect(map, size, PROT_NONE);
    regions[start] = {start, bytes, device};
    counts.allocations++;
    counts.live_objects++;
    *out = map;
    return cudaSuccess;
}

// Freeing waits for the device, as the real one does.
cudaError_t release(void *memory, bool pinned) {
    drain_device(current_device());
    auto found = regions.find(static_cast<char *>(memory));
    if (found == regions.end() || (found->second.device < 0) != pinned)
        return memory ? cudaErrorInvalidValue : cudaSuccess;
    ASAN_UNPOISON_MEMORY_REGION(found->second.start + found->second.bytes, GUARD_BYTES);
    munmap(memory, found->second.bytes + GUARD_BYTES);
    regions.erase(found);
    recent[0] = recent[1] = nullptr;
    counts.live_objects--;
    return cudaSuccess;
}

bool is_on_device(const void *address, size_t bytes) {
    const region *found = find_region(address, bytes);
    return found && found->device >= 0;
}

void count_load(const void *address, size_t bytes) {
    size_t nth = loads_so_far[current_lane]++;
    warp_loads.resize(std::max(warp_loads.size(), nth + 1));
    warp_loads[nth].insert(reinterpret_cast<uintptr_t>(address) / 32);
    counts.loaded_bytes += static_cast<int64_t>(bytes);
}

} // namespace

open_memory::open_memory() {
    if (open_depth++ == 0)
        set_access(true);
}

open_memory::~open_memory() {
    if (--open_depth == 0)
        set_access(false);
}

const region *find_region(const void *address, size_t bytes) {
    auto after = regions.upper_bound(static_cast<const char *>(address));
    if (after == regions.begin() || !contains(std::prev(after)->second, address, bytes))
        return nullptr;
    return &std::prev(after)->second;
}

__attribute__((no_sanitize_address)) bool guards_are_whole() {
    for (const auto &[start, each] : regions)
        for (size_t i = 0; i < GUARD_BYTES; i++)
            if (start[each.bytes + i] != POISON)
                return false;
    return true;
}

bool check_access(const void *address, size_t bytes, bool is_store) {
    const region *&found = recent[is_store];
    if (!found || !contains(*found, address, bytes))
        found = find_region(address, bytes);
    if (fault == cudaSuccess && !found)
        fault = cudaErrorIllegalAddress;
    if (fault == cudaSuccess && reinterpret_cast<uintptr_t>(address) % bytes != 0)
        fault = cudaErrorMisalignedAddress;
    if (is_store) {
        counts.stored_bytes += static_cast<int64_t>(bytes);
        counts.stored_bytes_wide += bytes == 16 ? 16 : 0;
    } else if (counting_sectors) {
        count_load(address, bytes);
    }
    return fault == cudaSuccess;
}

void note_lane(unsigned lane) {
    current_lane = lane;
}

void note_warp_end() {
    for (const auto &sectors : warp_loads)
        counts.loaded_sectors += static_cast<int64_t>(sectors.size());
    warp_loads.clear();
    std::fill_n(loads_so_far, 32, 0);
}

} // namespace emulator

using namespace emulator;

void emulator_count_sectors(bool on) {
    call locked(kind::cleanup);
    counting_sectors = on;
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    ENTER(stalling);
    return allocate(devPtr, size, current_device());
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    ENTER(plain);
    *free = free_bytes(current_device());
    *total = device_bytes();
    return cudaSuccess;
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned /*flags*/) {
    ENTER(stalling);
    current_device();
    return allocate(pHost, size, -1);
}

cudaError_t cudaFree(void *devPtr) {
    ENTER(cleanup);
    return release(devPtr, false);
}

cudaError_t cudaFreeHost(void *ptr) {
    ENTER(cleanup);
    return release(ptr, true);
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    ENTER(plain);
    if (!is_on_device(devPtr, count))
        return cudaErrorInvalidValue;
    return enqueue(
        stream, [=] { std::memset(devPtr, value, count); }, false);
}

// An upload reads its source as late as it may, even a pageable one. A pageable download waits.
cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, cudaMemcpyKind direction,
                            cudaStream_t stream) {
    ENTER(plain);
    bool up = direction == cudaMemcpyHostToDevice, down = direction == cudaMemcpyDeviceToHost;
    const void *host = up ? src : down ? dst : nullptr;
    if (is_on_device(dst, count) == down || is_on_device(src, count) == up ||
        (find_region(host, 1) && !find_region(host, count)))
        return cudaErrorInvalidValue;
    counts.uploads += up;
    counts.uploaded_bytes += up ? static_cast<int64_t>(count) : 0;
    bool pageable = host && !find_region(host, count);
    cudaError_t result = enqueue(
        stream, [=] { std::memcpy(dst, src, count); }, false);
    if (result == cudaSuccess && down && pageable)
        drain(stream);
    return result == cudaSuccess ? fault : result;
}
