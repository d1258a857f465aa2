/* Ogg files, chained ones too, through libogg. Granule positions only trim a link's ends. A seek
 * adds up the lengths of the packets, since muxers round the positions or leave gaps in them. */
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/size.h"
#include "codec/files/file_type.h"
#include "codec/files/ogg_codec.h"

enum { MOST_PACKETS = 255 }; /* that end on one page */

static const ogg_codec *const codecs[] = {&ogg_opus, &ogg_vorbis};

/* The audio stream of the link that is being read. */
typedef struct {
    const ogg_codec *codec; /* NULL if none has begun */
    void *state;
    ogg_stream_state packets;
    ogg_link link;
    int headers;
    uint16_t carried; /* by the codec's `measure` */
    int64_t granule;  /* of the last page with audio */
    int64_t to_drop;  /* frames at its start */
    bool has_audio, has_ended, follows_gap;
} stream;

typedef struct {
    file_view *view;
    audio_info *info;
    ogg_sync_state pages;
    int64_t offset;      /* of the next byte that `pages` gets */
    int64_t link_offset; /* of the first page of the link */
    int64_t unended;     /* streams of any kind */
    bool is_in_link;     /* past the pages that begin its streams */
    stream audio;
    ogg_packet packets[MOST_PACKETS]; /* of the last page */
    int lengths[MOST_PACKETS], packet_count, packets_done;
    int64_t to_keep; /* frames of those packets */
    buffer block;    /* the samples of the last packet, which stand for [block_start, next) */
    int64_t block_start, next, position;
} ogg;

static void close_stream(stream *self) {
    if (self->state)
        self->codec->close(self->state);
    free(self->state);
    ogg_stream_clear(&self->packets);
    *self = (stream){0};
}

static collate_status fail_at_page(const ogg *self, collate_error *error) {
    return FAIL_DAMAGED(error, "an Ogg page is bad or missing at %.3f s",
                        self->next > 0 ? (double)self->next / self->info->rate : 0);
}

static int64_t next_page_offset(const ogg *self) {
    return self->offset - (self->pages.fill - self->pages.returned);
}

static collate_status check_end(const ogg *self, collate_error *error) {
    if (view_has(self->view, next_page_offset(self), "OggS"))
        return FAIL_CUT_OFF(error, "its last Ogg page is not whole");
    if (self->audio.codec ? !self->audio.has_ended : self->unended > 0)
        return FAIL_CUT_OFF(error, "no Ogg page marks its end. If it was recorded that way, "
                                   "`ffmpeg -i FILE -c copy OUT.ogg` adds the mark");
    return COLLATE_END;
}

/* COLLATE_END after the last. Tags and junk may follow a link, but not lie within one. */
static collate_status read_page(ogg *self, ogg_page *page, collate_error *error) {
    bool has_skipped = false;
    for (long found; (found = ogg_sync_pageseek(&self->pages, page)) <= 0;) {
        has_skipped |= found < 0;
        if (found < 0)
            continue;
        char *room = ogg_sync_buffer(&self->pages, VIEW_BYTES);
        if (!room)
            return FAIL_MEMORY(error);
        int64_t got = view_copy(self->view, self->offset, VIEW_BYTES, room);
        if (got == 0)
            return check_end(self, error);
        ogg_sync_wrote(&self->pages, got);
        self->offset += got;
    }
    if (has_skipped && (!ogg_page_bos(page) || (self->audio.codec && !self->audio.has_ended)))
        return fail_at_page(self, error);
    self->unended += !!ogg_page_bos(page) - !!ogg_page_eos(page);
    return COLLATE_OK;
}

static collate_status begin_stream(ogg *self, const ogg_page *page, collate_error *error) {
    stream *audio = &self->audio;
    if (self->is_in_link) {
        close_stream(audio);
        self->link_offset = next_page_offset(self) - page->header_len - page->body_len;
    }
    self->is_in_link = false;
    for (size_t i = 0; i < COUNT_OF(codecs); i++) {
        size_t bytes = strlen(codecs[i]->signature);
        if ((size_t)page->body_len < bytes || memcmp(page->body, codecs[i]->signature, bytes) != 0)
            continue;
        if (audio->codec)
            return FAIL(error, COLLATE_ERROR_DATA, SEVERAL_TRACKS_TEXT);
        audio->codec = codecs[i];
        audio->link.rate = self->info->rate;
        audio->state = calloc(1, codecs[i]->state_bytes);
        if (!audio->state || ogg_stream_init(&audio->packets, ogg_page_serialno(page)) != 0)
            return FAIL_MEMORY(error);
    }
    return COLLATE_OK;
}

static collate_status take_header(ogg *self, ogg_packet *packet, collate_error *error) {
    stream *audio = &self->audio;
    if (!audio->codec->take_header(audio->state, audio->headers++, packet, &audio->link))
        return FAIL_DAMAGED(error, "its Vorbis or Opus header cannot be read");
    if (audio->headers < audio->codec->header_count)
        return COLLATE_OK;
    if (self->info->rate == 0) {
        self->info->format = audio->codec->format;
        self->info->rate = audio->link.rate;
        self->info->channels = audio->link.channels;
    }
    return check_same_format(self->info, audio->link.rate, audio->link.channels, error);
}

/* `frames` are those of the page's packets. */
static void trim_page(ogg *self, const ogg_page *page, int64_t frames) {
    stream *audio = &self->audio;
    int64_t granule = ogg_page_granulepos(page);
    self->to_keep = frames;
    if (!audio->has_audio) {
        bool starts_early = granule >= 0 && granule < frames && !audio->has_ended;
        audio->to_drop = audio->link.delay;
        if (audio->link.delay < 0)
            audio->to_drop = starts_early ? frames - granule : 0;
    }
    if (audio->has_ended && audio->granule >= 0 && granule >= audio->granule)
        self->to_keep = (granule - audio->granule) / audio->link.granule_step;
    audio->granule = granule;
    audio->has_audio |= frames > 0;
}

static collate_status take_packets(ogg *self, ogg_page *page, collate_error *error) {
    stream *audio = &self->audio;
    if (ogg_stream_pagein(&audio->packets, page) != 0)
        return fail_at_page(self, error);
    audio->has_ended = ogg_page_eos(page);
    int64_t frames = 0;
    ogg_packet packet;
    for (int found; (found = ogg_stream_packetout(&audio->packets, &packet)) != 0;) {
        /* A recording of a broadcast has the headers, and then the pages from when it began. */
        if (found < 0 && audio->headers == audio->codec->header_count && !audio->has_audio)
            continue;
        if (found < 0 || self->packet_count == MOST_PACKETS)
            return fail_at_page(self, error);
        if (audio->headers < audio->codec->header_count) {
            TRY(take_header(self, &packet, error));
            continue;
        }
        int length = audio->codec->measure(audio->state, &packet, &audio->carried);
        if (length < 0)
            return fail_at_page(self, error);
        frames += length;
        self->lengths[self->packet_count] = length;
        self->packets[self->packet_count++] = packet;
    }
    if (self->packet_count > 0)
        trim_page(self, page, frames);
    return COLLATE_OK;
}

/* COLLATE_END after the last. */
static collate_status take_page(ogg *self, collate_error *error) {
    ogg_page page;
    self->packet_count = self->packets_done = 0;
    TRY(read_page(self, &page, error));
    if (ogg_page_bos(&page))
        TRY(begin_stream(self, &page, error));
    else
        self->is_in_link = true;
    if (self->audio.codec && ogg_page_serialno(&page) == self->audio.packets.serialno)
        return take_packets(self, &page, error);
    if (self->is_in_link && !self->audio.codec && self->info->rate > 0)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "it is Ogg files joined, of which one is not Vorbis or Opus. Give them apart");
    return COLLATE_OK;
}

/* A file of another codec is read to its end here, since ffmpeg does not see if it is cut off. */
static collate_status open_ogg(void *state, file_view *view, audio_info *info,
                               collate_error *error) {
    if (!view_has(view, view->start, "OggS"))
        return COLLATE_END;
    ogg *self = state;
    self->view = view;
    self->info = info;
    self->offset = self->link_offset = view->start;
    while (info->rate == 0) {
        TRY(take_page(self, error));
        if (self->is_in_link && !self->audio.codec) {
            collate_status status;
            for (ogg_page page; (status = read_page(self, &page, error)) == COLLATE_OK;)
                continue;
            return status;
        }
    }
    return COLLATE_OK;
}

/* Decodes the next packet, unless it lies well before the position. */
static collate_status take_packet(ogg *self, collate_error *error) {
    stream *audio = &self->audio;
    ogg_packet *packet = &self->packets[self->packets_done];
    int length = self->lengths[self->packets_done++];
    int64_t kept = size_min(length, self->to_keep), dropped = size_min(kept, audio->to_drop);
    self->to_keep -= kept;
    audio->to_drop -= dropped;
    self->block_start = self->next - dropped;
    self->next += kept - dropped;
    if (packet->bytes == 0)
        return COLLATE_OK;
    if (self->next + audio->link.lead_in <= self->position) {
        audio->follows_gap = true;
        return COLLATE_OK;
    }
    TRY(buffer_reserve(&self->block, length * (int64_t)sizeof(float) * audio->link.channels,
                       error));
    if (!audio->codec->decode(audio->state, packet, audio->follows_gap,
                              BUFFER_ITEMS(self->block, float), length))
        return FAIL_DAMAGED(error, "the packet at %.3f s cannot be decoded",
                            (double)self->next / self->info->rate);
    audio->follows_gap = false;
    return COLLATE_OK;
}

static collate_status read_ogg(void *state, void *into, int64_t frames, int64_t *got,
                               collate_error *error) {
    ogg *self = state;
    while (self->next <= self->position) {
        collate_status status = self->packets_done < self->packet_count ? take_packet(self, error)
                                                                        : take_page(self, error);
        if (status != COLLATE_OK)
            return status == COLLATE_END ? COLLATE_OK : status;
    }
    int64_t frame_bytes = self->info->channels * (int64_t)sizeof(float);
    *got = size_min(frames, self->next - self->position);
    memcpy(into, self->block.data + (self->position - self->block_start) * frame_bytes,
           (size_t)(*got * frame_bytes));
    self->position += *got;
    return COLLATE_OK;
}

static void close_ogg(void *state) {
    ogg *self = state;
    close_stream(&self->audio);
    ogg_sync_clear(&self->pages);
    buffer_free(&self->block);
}

static bool seek_ogg(void *state, int64_t frame, int64_t *position) {
    ogg *self = state;
    bool is_ahead = frame >= self->position;
    self->position = *position = frame;
    return is_ahead;
}

enum { MARK_LINK, MARK_NEXT, MARK_GRANULE, MARK_CARRIED };

/* Between two pages, where no packet goes from one to the other and no trimming is under way. */
static bool can_be_marked(const ogg *self) {
    const stream *audio = &self->audio;
    return audio->has_audio && !audio->has_ended && audio->to_drop == 0 && audio->granule >= 0 &&
           audio->granule < FARTHEST_FRAME &&
           audio->packets.lacing_returned == audio->packets.lacing_fill;
}

static collate_status find_marks(void *state, buffer *marks, collate_error *error) {
    ogg *self = state;
    const stream *audio = &self->audio;
    self->position = SIZE_HUGE; /* so that nothing is decoded */
    for (int64_t last = 0;;) {
        while (self->packets_done < self->packet_count)
            TRY(take_packet(self, error));
        seek_mark mark = {self->next + audio->link.lead_in,
                          next_page_offset(self),
                          {[MARK_LINK] = self->link_offset,
                           [MARK_NEXT] = self->next,
                           [MARK_GRANULE] = audio->granule,
                           [MARK_CARRIED] = audio->carried}};
        if (can_be_marked(self) && mark.frame - last >= self->info->rate / 2) {
            TRY(buffer_append(marks, &mark, sizeof mark, error));
            last = mark.frame;
        }
        collate_status status = take_page(self, error);
        if (status != COLLATE_OK)
            return status == COLLATE_END ? COLLATE_OK : status;
    }
}

static collate_status resume_ogg(void *state, const seek_mark *mark, collate_error *error) {
    ogg *self = state;
    stream *audio = &self->audio;
    if (mark->state[MARK_LINK] != self->link_offset) {
        close_ogg(self);
        int64_t link = mark->state[MARK_LINK];
        *self = (ogg){.view = self->view, .info = self->info, .offset = link, .link_offset = link};
    }
    while (!audio->codec || audio->headers < audio->codec->header_count) {
        collate_status status = take_page(self, error);
        if (status != COLLATE_OK)
            return status == COLLATE_END ? FAIL_WRONG_MARK(error) : status;
    }
    if (mark->state[MARK_NEXT] > mark->frame)
        return FAIL_WRONG_MARK(error);
    ogg_sync_reset(&self->pages);
    ogg_stream_reset(&audio->packets);
    self->packet_count = self->packets_done = 0;
    self->offset = mark->offset;
    self->next = mark->state[MARK_NEXT];
    self->position = mark->frame;
    audio->granule = mark->state[MARK_GRANULE];
    audio->carried = (uint16_t)mark->state[MARK_CARRIED];
    audio->to_drop = 0;
    audio->has_audio = audio->follows_gap = true;
    return COLLATE_OK;
}

const file_type ogg_file = {sizeof(ogg), open_ogg,   seek_ogg,  read_ogg,
                            close_ogg,   find_marks, resume_ogg};
