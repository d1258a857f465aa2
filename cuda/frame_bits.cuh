// Reading the bits of one FLAC frame, and checking its CRC on the way. Past its end they are zeros.
#pragma once

#include "vector.cuh"

class frame_bits {
  public:
    static constexpr int MOST_BYTES = 1 << 24; // STREAMINFO's limit, and int can count the bits

    // Its memory must reach out to whole words. It has at least one byte.
    __device__ __forceinline__ frame_bits(const char *start, int bytes) {
        int skew = static_cast<int>(reinterpret_cast<uintptr_t>(start) % 4);
        words = reinterpret_cast<const uint32_t *>(start - skew);
        end = skew + bytes;
        ahead = __ldg(words) & UINT32_MAX << 8 * skew;
        refill();
        skip(8 * skew);
    }

    // Here and in the next two, `count` is from 0 to 32.
    __device__ __forceinline__ void skip(int count) {
        window <<= count;
        held -= count;
        if (held < 32)
            refill();
    }

    __device__ __forceinline__ uint32_t take(int count) {
        auto value = static_cast<uint32_t>(window >> 1 >> (63 - count));
        skip(count);
        return value;
    }

    __device__ __forceinline__ int32_t take_signed(int count) {
        auto value = static_cast<int32_t>(static_cast<int64_t>(window) >> ((64 - count) & 63));
        skip(count);
        return count > 0 ? value : 0;
    }

    // Zeros up to a one, which count the high part; then `low_bits` more, at most 30.
    __device__ __forceinline__ uint32_t take_rice(int low_bits) {
        int zeros = __clz(top());
        if (zeros + low_bits < 32) {
            uint32_t marked = take(zeros + 1 + low_bits);
            return marked + (static_cast<uint32_t>(zeros - 1) << low_bits);
        }
        uint64_t high = 0;
        for (; top() == 0 && position() < 8 * end; high += 32)
            skip(32);
        zeros = __clz(top() | 1);
        skip(zeros + 1);
        uint64_t value = (high + static_cast<unsigned>(zeros)) << low_bits | take(low_bits);
        demand(value <= UINT32_MAX);
        return static_cast<uint32_t>(value);
    }

    __device__ __forceinline__ bool demand(bool condition) {
        is_sound &= condition;
        return is_sound;
    }

    // Reads the padding and the CRC. True if the frame ends just there, and all was well.
    __device__ __forceinline__ bool finish() {
        demand(take(held % 8) == 0);
        skip(16);
        while (residue >> 15 != 0)
            residue = (residue & 0x7fff) ^ residue >> 15 ^ residue >> 15 << 1;
        return demand(position() == 8 * end && residue == 0 && __popc(parity) % 2 == 0);
    }

  private:
    const uint32_t *words;
    int end;        // in bytes from `words`
    int taken = 0;  // words
    uint32_t ahead; // the next one, whose load then has the time of a few samples
    uint64_t window = 0;
    int held = 0; // bits at the top of `window`: 32 or more between calls
    uint64_t residue = 0;
    uint32_t parity = 0;
    bool is_sound = true;

    __device__ __forceinline__ int top() const {
        return static_cast<int>(window >> 32);
    }

    __device__ __forceinline__ int position() const {
        return 32 * taken - held;
    }

    // A frame with its CRC is a multiple of (x + 1)(x^15 + x + 1), whatever zeros lie around it.
    // The first factor is parity. The second divides x^60 + x^4 + 1, which needs no table.
    __device__ __forceinline__ void check(uint32_t word) {
        uint64_t over = residue >> 28;
        residue = ((residue & 0xfffffff) << 32 | word) ^ over ^ over << 4;
        parity ^= word;
    }

    __device__ __forceinline__ void refill() {
        uint32_t word = __byte_perm(ahead, 0, 0x0123);
        if (taken == end / 4)
            word &= ~(UINT32_MAX >> 8 * (end % 4));
        check(word);
        window |= uint64_t{word} << (32 - held);
        held += 32;
        taken++;
        ahead = 4 * taken < end ? __ldg(words + taken) : 0;
    }
};
