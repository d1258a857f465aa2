/* AVX2 versions. They work in whole 64-byte lines of the output, since a streaming store only
 * pays when it fills its line. The part lines at either end go through a buffer. */
#include <immintrin.h>

#include "base/element.h"
#include "base/size.h"
#include "cpu/kernels.h"

#define INLINE static inline __attribute__((always_inline))

enum { LINE = 64, HALF_LINE = 32, PREFETCH_BYTES = 1024, AHEAD_LINES = 32 };

INLINE __m256 load_floats(const char *source, collate_dtype from, __m256 scale) {
    __m128i halves = _mm_loadu_si128((const void *)source);
    switch (from) {
    case COLLATE_INT16:
        return _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(halves)), scale);
    case COLLATE_FLOAT16: return _mm256_cvtph_ps(halves);
    case COLLATE_BFLOAT16:
        return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
    case COLLATE_FLOAT64:
        return _mm256_set_m128(_mm256_cvtpd_ps(_mm256_loadu_pd((const void *)(source + 32))),
                               _mm256_cvtpd_ps(_mm256_loadu_pd((const void *)source)));
    default: return _mm256_loadu_ps((const void *)source);
    }
}

/* float_to_bfloat, in the low half of each lane. */
INLINE __m256i round_to_bfloat(__m256 values) {
    __m256i bits = _mm256_castps_si256(values);
    __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    __m256i sum = _mm256_add_epi32(_mm256_add_epi32(bits, odd), _mm256_set1_epi32(0x7fff));
    /* As floats, since GCC 12 drops a blend of bytes where char is unsigned. */
    __m256 rounded = _mm256_castsi256_ps(_mm256_srli_epi32(sum, 16));
    return _mm256_castps_si256(_mm256_blendv_ps(rounded,
                                                _mm256_castsi256_ps(_mm256_set1_epi32(0x7fc0)),
                                                _mm256_cmp_ps(values, values, _CMP_UNORD_Q)));
}

/* Half a line of output. */
INLINE __m256i produce(const char *source, collate_dtype from, collate_dtype to, __m256 scale) {
    if (from == to)
        return _mm256_loadu_si256((const void *)source);
    __m256 low = load_floats(source, from, scale);
    if (to == COLLATE_FLOAT32)
        return _mm256_castps_si256(low);
    __m256 high = load_floats(source + 8 * dtype_size(from), from, scale);
    if (to == COLLATE_FLOAT16)
        return _mm256_set_m128i(_mm256_cvtps_ph(high, _MM_FROUND_TO_NEAREST_INT),
                                _mm256_cvtps_ph(low, _MM_FROUND_TO_NEAREST_INT));
    __m256i packed = _mm256_packus_epi32(round_to_bfloat(low), round_to_bfloat(high));
    return _mm256_permute4x64_epi64(packed, 0xd8);
}

INLINE void store_line(char *into, __m256i low, __m256i high, bool stream) {
    if (stream) {
        _mm256_stream_si256((void *)into, low);
        _mm256_stream_si256((void *)(into + HALF_LINE), high);
    } else {
        _mm_prefetch((const char *)((uintptr_t)into + PREFETCH_BYTES), _MM_HINT_T0);
        _mm256_store_si256((void *)into, low);
        _mm256_store_si256((void *)(into + HALF_LINE), high);
    }
}

INLINE void convert_lines(char *into, const char *source, int64_t lines, collate_dtype from,
                          collate_dtype to, __m256 scale, bool stream) {
    int64_t half = HALF_LINE / dtype_size(to) * dtype_size(from);
    _Pragma("GCC unroll 4") for (; lines > 0; lines--, into += LINE, source += 2 * half) {
        /* The processor's own prefetcher stops at the end of each page of a mapped file. */
        _mm_prefetch((const char *)((uintptr_t)source + 2 * (size_t)half * AHEAD_LINES),
                     _MM_HINT_T0);
        store_line(into, produce(source, from, to, scale), produce(source + half, from, to, scale),
                   stream);
    }
}

INLINE void walk_lines(char *into, const char *source, int64_t lines, collate_dtype from,
                       collate_dtype to, __m256 scale, bool stream, checksum_walk *walk) {
    int64_t step = CHECKSUM_STEP_BYTES / dtype_size(from) * dtype_size(to) / LINE;
    for (; walk && lines >= step;
         lines -= step, into += step * LINE, source += CHECKSUM_STEP_BYTES) {
        convert_lines(into, source, step, from, to, scale, stream);
        walk->step(walk);
    }
    convert_lines(into, source, lines, from, to, scale, stream);
}

INLINE void convert_part(char *into, const char *source, int64_t count, collate_dtype from,
                         collate_dtype to, __m256 scale) {
    if (count == 0)
        return;
    _Alignas(LINE) char in[4 * LINE] = {0}, out[LINE];
    memcpy(in, source, (size_t)(count * dtype_size(from)));
    convert_lines(out, in, 1, from, to, scale, false);
    memcpy(into, out, (size_t)(count * dtype_size(to)));
}

static int64_t bytes_to_line(const char *into) {
    return (int64_t)(-(uintptr_t)into % LINE);
}

INLINE void convert_run(char *into, const char *source, int64_t count, collate_dtype from,
                        collate_dtype to, bool audio, bool stream, checksum_walk *walk) {
    __m256 scale = _mm256_set1_ps(audio ? 1 / AUDIO_FULL_SCALE : 1);
    int64_t in = dtype_size(from), out = dtype_size(to);
    int64_t head = size_min(count, bytes_to_line(into) / out);
    int64_t lines = (count - head) * out / LINE, done = head + lines * LINE / out;
    convert_part(into, source, head, from, to, scale);
    if (stream)
        walk_lines(into + head * out, source + head * in, lines, from, to, scale, true, walk);
    else
        walk_lines(into + head * out, source + head * in, lines, from, to, scale, false, walk);
    convert_part(into + done * out, source + done * in, count - done, from, to, scale);
}

#define FOR_EACH_PAIR(X)                                                                           \
    X(INT16, FLOAT32)                                                                              \
    X(INT16, FLOAT16)                                                                              \
    X(INT16, BFLOAT16)                                                                             \
    X(FLOAT16, FLOAT32)                                                                            \
    X(FLOAT16, BFLOAT16)                                                                           \
    X(BFLOAT16, FLOAT32)                                                                           \
    X(BFLOAT16, FLOAT16)                                                                           \
    X(FLOAT32, FLOAT16)                                                                            \
    X(FLOAT32, BFLOAT16)                                                                           \
    X(FLOAT64, FLOAT32)                                                                            \
    X(FLOAT64, FLOAT16)                                                                            \
    X(FLOAT64, BFLOAT16)

#define DEFINE(from, to)                                                                           \
    static void from##_to_##to(char *into, const char *source, int64_t count, bool audio,          \
                               bool stream, checksum_walk *walk) {                                 \
        convert_run(into, source, count, COLLATE_##from, COLLATE_##to, audio, stream, walk);       \
    }
FOR_EACH_PAIR(DEFINE)

static void copy_avx2(char *into, const char *source, int64_t bytes, bool stream,
                      checksum_walk *walk) {
    if (stream || bytes >= PREFETCH_BYTES)
        convert_run(into, source, bytes, COLLATE_UINT8, COLLATE_UINT8, false, stream, walk);
    else
        memcpy(into, source, (size_t)bytes);
}

static void fill_avx2(char *into, uint64_t bits, int64_t bytes, bool stream) {
    __m256i half = _mm256_set1_epi64x((int64_t)bits);
    _Alignas(LINE) char line[LINE];
    store_line(line, half, half, false);
    int64_t at = size_min(bytes, bytes_to_line(into));
    memcpy(into, line, (size_t)at);
    for (; at + LINE <= bytes; at += LINE)
        store_line(into + at, half, half, stream);
    memcpy(into + at, line, (size_t)(bytes - at));
}

static void fence_avx2(void) {
    _mm_sfence();
}

void cpu_kernels_add_avx2(cpu_kernels *kernels) {
#define ENTER(from, to) kernels->convert[COLLATE_##from][COLLATE_##to] = from##_to_##to;
    FOR_EACH_PAIR(ENTER)
    kernels->copy = copy_avx2;
    kernels->fill = fill_avx2;
    kernels->fence = fence_avx2;
}
