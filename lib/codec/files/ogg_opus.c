/* Opus, through libopus. opusfile only gives 48 kHz, which would triple a corpus of 16 kHz. */
#include <opus_multistream.h>
#include <string.h>

#include "base/size.h"
#include "codec/files/ogg_codec.h"

enum { FULL_RATE = 48000 };

typedef struct {
    OpusMSDecoder *library;
    int rate;
} opus;

/* The lowest rate of the decoder's that holds what the encoder was given, which may be unknown. */
static int rate_for(int64_t original) {
    static const int rates[] = {8000, 12000, 16000, 24000};
    for (size_t i = 0; i < COUNT_OF(rates); i++)
        if (original > 0 && original <= rates[i])
            return rates[i];
    return FULL_RATE;
}

static bool take_header(void *state, int number, ogg_packet *packet, ogg_link *link) {
    enum { FIXED_BYTES = 19, TABLE_OFFSET = 21, FAMILY_WITH_MATRIX = 3 };
    const unsigned char *head = packet->packet;
    if (number > 0)
        return packet->bytes >= 8 && memcmp(head, "OpusTags", 8) == 0;
    if (packet->bytes < FIXED_BYTES || head[8] > 15)
        return false;
    int channels = head[9], family = head[18];
    if (family == FAMILY_WITH_MATRIX ||
        (family == 0 ? channels > 2 : packet->bytes < TABLE_OFFSET + channels))
        return false;
    uint16_t pre_skip;
    uint32_t original_rate;
    int16_t gain;
    memcpy(&pre_skip, head + 10, sizeof pre_skip);
    memcpy(&original_rate, head + 12, sizeof original_rate);
    memcpy(&gain, head + 16, sizeof gain);
    opus *self = state;
    self->rate = (int)size_max(rate_for(original_rate), rate_for(size_max(link->rate, 1)));
    int step = FULL_RATE / self->rate;
    /* The 80 ms of the standard are enough for the ear, but leave differences of percents. */
    *link = (ogg_link){self->rate, channels, step, .delay = pre_skip / step, .lead_in = self->rate};
    if (family == 0)
        self->library = opus_multistream_decoder_create(self->rate, channels, 1, channels - 1,
                                                        (const unsigned char[]){0, 1}, NULL);
    else
        self->library = opus_multistream_decoder_create(self->rate, channels, head[19], head[20],
                                                        head + TABLE_OFFSET, NULL);
    return self->library &&
           opus_multistream_decoder_ctl(self->library, OPUS_SET_GAIN(gain)) == OPUS_OK;
}

static int measure(void *state, ogg_packet *packet, uint16_t *carried) {
    *carried = 0;
    if (packet->bytes == 0)
        return 0;
    int frames = opus_packet_get_nb_samples(packet->packet, (opus_int32)packet->bytes,
                                            ((opus *)state)->rate);
    return frames > 0 ? frames : -1;
}

static bool decode(void *state, ogg_packet *packet, bool follows_gap, float *into, int frames) {
    opus *self = state;
    if (follows_gap)
        opus_multistream_decoder_ctl(self->library, OPUS_RESET_STATE);
    return opus_multistream_decode_float(self->library, packet->packet, (opus_int32)packet->bytes,
                                         into, frames, 0) == frames;
}

static void close_opus(void *state) {
    opus_multistream_decoder_destroy(((opus *)state)->library);
}

const ogg_codec ogg_opus = {AUDIO_OPUS,  "OpusHead", 2,      sizeof(opus),
                            take_header, measure,    decode, close_opus};
