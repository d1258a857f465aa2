// Decodes FLAC (RFC 9639), with a thread for each frame.
//
// The frames of a warp differ in their kinds of subframe. So that they still share one loop, every
// kind is taken as linear prediction: a constant repeats its first sample, and a verbatim subframe
// is a residual without a predictor. The number of samples comes from the table, never the frame.
#include "decode.h"

#include "frame_bits.cuh"
#include "launch.cuh"

namespace {

constexpr int THREADS = WARP; // a batch has few warps, which should spread over the whole device
constexpr int SAMPLE_BITS = 16;
constexpr int USUAL_ORDER = 12, MOST_ORDER = 32; // of libFLAC's levels, and of the format

enum { LEFT_SIDE = 8, SIDE_RIGHT, MID_SIDE };
enum { CONSTANT, VERBATIM, FIRST_FIXED = 8, LAST_FIXED = 12, FIRST_LPC = 32 };

__device__ __forceinline__ bool fits(int64_t value, int bits) {
    return static_cast<uint64_t>(value + (1 << (bits - 1))) >> bits == 0;
}

// Where the samples of one channel go. Mono and stereo leave 16 bytes at a time. The first channel
// of a pair can have 17 bits, and waits for the second in the 32 that they will share.
struct channel_writer {
    char *out;
    int channels, channel, coding;
    int row = 0;
    uint4 pending = {};
    bool all_fit = true;

    __device__ __forceinline__ void put(int32_t sample) {
        if (channels == 1)
            put_mono(static_cast<uint32_t>(sample));
        else if (channels == 2)
            put_stereo(sample);
        else
            __stwb(reinterpret_cast<int16_t *>(out) + (row * channels + channel),
                   static_cast<int16_t>(sample));
        row++;
    }

    __device__ __forceinline__ void put_mono(uint32_t sample) {
        pending = {
            __funnelshift_r(pending.x, pending.y, 16), __funnelshift_r(pending.y, pending.z, 16),
            __funnelshift_r(pending.z, pending.w, 16), __funnelshift_r(pending.w, sample, 16)};
        if (row % 8 == 7)
            __stwb(reinterpret_cast<uint4 *>(out) + row / 8, pending);
    }

    __device__ __forceinline__ void put_stereo(int32_t sample) {
        uint4 *vector = reinterpret_cast<uint4 *>(out) + row / 4;
        if (channel == 1 && row % 4 == 0)
            pending = __ldcg(vector);
        uint32_t word = channel == 0 ? static_cast<uint32_t>(sample)
                                     : join(static_cast<int32_t>(pending.x), sample);
        pending = {pending.y, pending.z, pending.w, word};
        if (row % 4 == 3)
            __stwb(vector, pending);
    }

    __device__ __forceinline__ uint32_t join(int32_t first, int32_t second) {
        int32_t left = first, right = second;
        if (coding == SIDE_RIGHT)
            left = first + second;
        if (coding == MID_SIDE)
            left = (2 * first + (second & 1) + second) >> 1;
        if (coding == LEFT_SIDE || coding == MID_SIDE)
            right = left - second;
        all_fit &= fits(left, SAMPLE_BITS) && fits(right, SAMPLE_BITS);
        return static_cast<uint32_t>(right) << 16 | static_cast<uint16_t>(left);
    }

    __device__ __forceinline__ void flush() {
        KEEP_LOOP
        while (channels <= 2 && row * channels % 8 != 0)
            put(0);
    }
};

// Left alone, the compiler widens the weights ahead of the loop, and then multiplies 64 bits by 64.
__device__ __forceinline__ int64_t widen_here(int32_t &value) {
    asm volatile("" : "+r"(value));
    return value;
}

// Each sample adds its share to the predictions of those after it. No history has to be moved
// along, and only one product lies between a sample and the next.
template <int Order>
struct predictor {
    int32_t weights[Order] = {};
    int64_t sums[Order] = {};
    int shift = 0;

    __device__ __forceinline__ void read(frame_bits &in, int kind, int order) {
        int precision = 0;
        if (kind >= FIRST_LPC) {
            precision = static_cast<int>(in.take(4)) + 1;
            shift = static_cast<int>(in.take(5));
            in.demand(precision < 16 && shift < 16);
        }
        int binomial = order; // the fixed predictors' weights, with alternating signs
        KEEP_LOOP
        for (int i = 0; i < Order; i++) {
            UNROLL
            for (int j = 0; j < Order - 1; j++)
                weights[j] = weights[j + 1];
            weights[Order - 1] = 0;
            if (i < order && kind >= FIRST_LPC) {
                weights[Order - 1] = in.take_signed(precision);
            } else if (i < order) {
                weights[Order - 1] = binomial;
                binomial = -binomial * (order - 1 - i) / (i + 2);
            }
        }
    }

    __device__ __forceinline__ int64_t guess() const {
        return sums[0] >> shift;
    }

    __device__ __forceinline__ void learn(int32_t sample) {
        int64_t wide = widen_here(sample);
        UNROLL
        for (int j = 0; j < Order - 1; j++)
            sums[j] = sums[j + 1] + widen_here(weights[j]) * wide;
        sums[Order - 1] = widen_here(weights[Order - 1]) * wide;
    }
};

struct residual_reader {
    int left;     // in this partition
    int bits = 0; // Rice's parameter, or the width of a plain number
    bool is_plain = true;
    int parameter_bits = 0, partition_rows = 0;

    __device__ __forceinline__ void start(frame_bits &in, int rows, int order) {
        int method = static_cast<int>(in.take(2)), halvings = static_cast<int>(in.take(4));
        parameter_bits = 4 + method;
        partition_rows = rows >> halvings;
        if (in.demand(method < 2 && partition_rows << halvings == rows && partition_rows >= order &&
                      rows > order))
            start_partition(in, partition_rows - order);
    }

    __device__ __forceinline__ void start_partition(frame_bits &in, int count) {
        left = count;
        bits = static_cast<int>(in.take(parameter_bits));
        is_plain = bits == (1 << parameter_bits) - 1;
        if (is_plain)
            bits = static_cast<int>(in.take(5));
    }

    __device__ __forceinline__ int32_t next(frame_bits &in) {
        if (left == 0)
            start_partition(in, partition_rows);
        left--;
        if (is_plain)
            return in.take_signed(bits);
        uint32_t folded = in.take_rice(bits);
        return static_cast<int32_t>(folded >> 1 ^ (0 - (folded & 1)));
    }
};

struct subframe {
    int kind, order, rows;
    int bits, wasted; // of a sample: those that are stored, and the zeros below them
};

template <int Order>
__device__ __forceinline__ void decode_samples(frame_bits &in, const subframe &sub,
                                               channel_writer &out) {
    frame_bits warm_up = in; // these samples come before the weights that they need
    KEEP_LOOP
    for (int i = 0; i < sub.order; i++)
        in.skip(sub.bits);
    predictor<Order> model;
    model.read(in, sub.kind, sub.order);
    residual_reader residual = {sub.rows, sub.kind == VERBATIM ? sub.bits : 0};
    if (sub.kind >= FIRST_FIXED)
        residual.start(in, sub.rows, sub.order);
    if (!in.demand(true))
        return;
    KEEP_LOOP
    for (int i = 0; i < sub.order; i++) {
        int32_t sample = warm_up.take_signed(sub.bits);
        model.learn(sample);
        out.put(sample * (1 << sub.wasted));
    }
    KEEP_LOOP
    for (int i = sub.order; i < sub.rows; i++) {
        int64_t sample = residual.next(in) + model.guess();
        if (!in.demand(fits(sample, sub.bits)))
            return;
        model.learn(static_cast<int32_t>(sample));
        out.put(static_cast<int32_t>(sample) * (1 << sub.wasted));
    }
    out.flush();
}

__device__ __forceinline__ void decode_subframe(frame_bits &in, int rows, channel_writer &out) {
    bool is_side = out.coding >= LEFT_SIDE && out.channel == (out.coding == SIDE_RIGHT ? 0 : 1);
    subframe sub = {static_cast<int>(in.take(7)), 0, rows, SAMPLE_BITS + is_side, 0};
    if (in.take(1)) {
        uint32_t more = in.take_rice(0);
        if (!in.demand(more < static_cast<uint32_t>(sub.bits - 1)))
            return;
        sub.wasted = static_cast<int>(more) + 1;
        sub.bits -= sub.wasted;
    }
    if (sub.kind == CONSTANT)
        sub.order = 1;
    else if (sub.kind >= FIRST_FIXED && sub.kind <= LAST_FIXED)
        sub.order = sub.kind - FIRST_FIXED;
    else if (sub.kind >= FIRST_LPC && sub.kind < FIRST_LPC + MOST_ORDER)
        sub.order = sub.kind - FIRST_LPC + 1;
    else if (!in.demand(sub.kind == VERBATIM))
        return;
    if (sub.order <= USUAL_ORDER)
        decode_samples<USUAL_ORDER>(in, sub, out);
    else
        decode_samples<MOST_ORDER>(in, sub, out);
    in.demand(out.all_fit);
}

__device__ __forceinline__ int read_rows(frame_bits &in, int code) {
    if (code == 6 || code == 7)
        return static_cast<int>(in.take(8 * (code - 5))) + 1;
    if (code >= 8)
        return 1 << code;
    if (code >= 2)
        return 144 << code;
    return 192 * code;
}

// Gives the coding of the channels. The frame's number and the header's own CRC were checked when
// the host found the frame.
__device__ __forceinline__ int read_header(frame_bits &in, int rows, int channels) {
    in.demand(in.take(16) == 0xfff8);
    int rows_code = static_cast<int>(in.take(4)), rate_code = static_cast<int>(in.take(4));
    int coding = static_cast<int>(in.take(4)), depth_code = static_cast<int>(in.take(4));
    int number_bytes = __clz(static_cast<int>(~(in.take(8) << 24)));
    KEEP_LOOP
    for (int i = 1; i < number_bytes; i++)
        in.skip(8);
    in.demand(read_rows(in, rows_code) == rows);
    if (rate_code >= 12)
        in.skip(rate_code == 12 ? 8 : 16);
    in.skip(8);
    in.demand(rate_code != 15 && (depth_code == 0 || depth_code == 8) && coding <= MID_SIDE &&
              channels == (coding >= LEFT_SIDE ? 2 : coding + 1));
    return coding;
}

__device__ __forceinline__ bool decode_frame(const char *start, int64_t bytes, int rows,
                                             int channels, char *out) {
    if (bytes <= 0 || bytes > frame_bits::MOST_BYTES)
        return false;
    frame_bits in(start, static_cast<int>(bytes));
    int coding = read_header(in, rows, channels);
    KEEP_LOOP
    for (int channel = 0; channel < channels && in.demand(true); channel++) {
        channel_writer writer = {out, channels, channel, coding};
        decode_subframe(in, rows, writer);
    }
    return in.finish();
}

// `verdicts` is the host's copy of `runs`, which sound frames leave alone.
__global__ void __launch_bounds__(THREADS)
    decode_kernel(const frame_run *runs, frame_run *verdicts, decode_call call) {
    int64_t frame = int64_t{blockIdx.x} * THREADS + threadIdx.x;
    if (frame >= call.frame_count)
        return;
    int64_t low = 0, high = call.run_count;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        if (__ldg(&runs[middle].frames_before) <= frame)
            low = middle;
        else
            high = middle;
    }
    const frame_run run = runs[low];
    frame -= run.frames_before;
    int64_t start = __ldg(run.starts + frame), first_row = frame * DECODE_FRAME_ROWS;
    int64_t rows = run.rows - first_row;
    if (!decode_frame(run.bytes + start, __ldg(run.starts + frame + 1) - start,
                      rows < DECODE_FRAME_ROWS ? static_cast<int>(rows) : DECODE_FRAME_ROWS,
                      run.channels, run.out + first_row * run.channels * (SAMPLE_BITS / 8)))
        __stwb(&verdicts[low].is_damaged, 1);
}

} // namespace

cudaError_t decode_load(void) {
    return load_kernel(decode_kernel);
}

cudaError_t decode_launch(const decode_call *call, void *pinned, const void *device,
                          cudaStream_t stream) {
    return launch(
        decode_kernel, blocks_for(call->frame_count, THREADS), THREADS, 0, stream,
        reinterpret_cast<const frame_run *>(static_cast<const char *>(device) + call->runs_at),
        reinterpret_cast<frame_run *>(static_cast<char *>(pinned) + call->runs_at), *call);
}
