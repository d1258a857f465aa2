/* Vorbis, through libvorbis. vorbisfile misreads a chain whose links share a serial number. */
#include <limits.h>
#include <vorbis/codec.h>

#include "codec/files/ogg_codec.h"

enum { HEADERS = 3 };

typedef struct {
    vorbis_info info;
    vorbis_comment comment;
    vorbis_dsp_state synthesis;
    vorbis_block block;
} vorbis;

static bool take_header(void *state, int number, ogg_packet *packet, ogg_link *link) {
    vorbis *self = state;
    if (number == 0)
        vorbis_info_init(&self->info);
    if (vorbis_synthesis_headerin(&self->info, &self->comment, packet) != 0 ||
        self->info.rate > INT_MAX)
        return false;
    if (number < HEADERS - 1)
        return true;
    *link = (ogg_link){(int)self->info.rate, self->info.channels, .granule_step = 1, .delay = -1,
                       .lead_in = vorbis_info_blocksize(&self->info, 1)};
    return vorbis_synthesis_init(&self->synthesis, &self->info) == 0 &&
           vorbis_block_init(&self->synthesis, &self->block) == 0;
}

/* A packet completes the overlap of its block with the one before. */
static int measure(void *state, ogg_packet *packet, uint16_t *last_size) {
    vorbis *self = state;
    if (packet->bytes == 0)
        return 0;
    long size = vorbis_packet_blocksize(&self->info, packet), before = *last_size;
    if (size <= 0)
        return -1;
    *last_size = (uint16_t)size;
    return before > 0 ? (int)((before + size) / 4) : 0;
}

static bool decode(void *state, ogg_packet *packet, bool follows_gap, float *into, int frames) {
    vorbis *self = state;
    ogg_packet bare = {.packet = packet->packet, .bytes = packet->bytes, .granulepos = -1};
    if (follows_gap)
        vorbis_synthesis_restart(&self->synthesis);
    if (vorbis_synthesis(&self->block, &bare) != 0 ||
        vorbis_synthesis_blockin(&self->synthesis, &self->block) != 0)
        return false;
    float **planes;
    int made = vorbis_synthesis_pcmout(&self->synthesis, &planes), channels = self->info.channels;
    if (made != frames)
        return follows_gap && made == 0;
    for (int c = 0; c < channels; c++)
        for (int i = 0; i < frames; i++)
            into[i * channels + c] = planes[c][i];
    return vorbis_synthesis_read(&self->synthesis, made) == 0;
}

static void close_vorbis(void *state) {
    vorbis *self = state;
    vorbis_block_clear(&self->block);
    vorbis_dsp_clear(&self->synthesis);
    vorbis_comment_clear(&self->comment);
    vorbis_info_clear(&self->info);
}

const ogg_codec ogg_vorbis = {AUDIO_VORBIS, "\1vorbis", HEADERS, sizeof(vorbis),
                              take_header,  measure,    decode,  close_vorbis};
