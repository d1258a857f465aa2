#include "codec/files/mpeg_frames.h"

#include <inttypes.h>

#include "base/size.h"
#include "codec/files/file_type.h"

enum { HEADER_BYTES = 4, MOST_LEADING_BYTES = 1 << 16 };
enum { FRAMES_FOR_PROOF = 4, DECODER_DELAY = 529 };

static int kilobits_of(bool is_mpeg1, int layer, int code) {
    static const short kilobits[][15] = {
        {0, 32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448},
        {0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384},
        {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320},
        {0, 32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256},
        {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160}};
    if (is_mpeg1)
        return kilobits[layer - 1][code];
    return kilobits[layer == 1 ? 3 : 4][code];
}

static int side_bytes(bool is_mpeg1, int channels) {
    static const int bytes[2][2] = {{9, 17}, {17, 32}};
    return bytes[is_mpeg1][channels - 1];
}

bool mpeg_frame_at(const mpeg_index *self, int64_t offset, mpeg_frame *frame) {
    static const int rates[] = {44100, 48000, 32000}, halvings[] = {2, -1, 1, 0};
    const uint8_t *header = view_at(self->view, offset, HEADER_BYTES);
    if (!header || header[0] != 0xff || header[1] < 0xe0)
        return false;
    int halved = halvings[header[1] >> 3 & 3], layer = 4 - (header[1] >> 1 & 3);
    int bit_rate = header[2] >> 4, rate = header[2] >> 2 & 3, slot = layer == 1 ? 4 : 1;
    if (halved < 0 || layer == 4 || bit_rate == 15 || rate == 3 ||
        (bit_rate == 0 && self->free_bytes == 0))
        return false;
    bool is_mpeg1 = halved == 0, has_checksum = !(header[1] & 1);
    *frame = (mpeg_frame){.rate = rates[rate] >> halved,
                          .channels = header[3] >> 6 == 3 ? 1 : 2,
                          .layer = layer,
                          .samples = layer == 1 ? 384 : 1152,
                          .padding = (header[2] >> 1 & 1) * slot,
                          .side_offset = HEADER_BYTES + 2 * has_checksum};
    frame->data_offset = frame->side_offset;
    if (layer == 3) {
        frame->samples = is_mpeg1 ? 1152 : 576;
        int64_t side = view_number(self->view, offset + frame->data_offset, 2, true);
        frame->needs_earlier = side >> (is_mpeg1 ? 7 : 8) != 0;
        frame->data_offset += side_bytes(is_mpeg1, frame->channels);
    }
    int slots = frame->samples * kilobits_of(is_mpeg1, layer, bit_rate) * 125 / slot / frame->rate;
    frame->bytes = (bit_rate == 0 ? self->free_bytes : slots * slot) + frame->padding;
    return frame->bytes >= frame->data_offset;
}

static bool are_alike(const mpeg_frame *a, const mpeg_frame *b) {
    return a->rate == b->rate && a->channels == b->channels && a->layer == b->layer;
}

/* Any bytes hold something like a header now and then, but not several in step. */
static bool frames_start_at(const mpeg_index *self, int64_t offset, mpeg_frame *first) {
    if (!mpeg_frame_at(self, offset, first))
        return false;
    mpeg_frame next = *first;
    for (int i = 1; i < FRAMES_FOR_PROOF; i++) {
        offset += next.bytes;
        if (!mpeg_frame_at(self, offset, &next))
            return view_skip_tags(self->view, offset) == self->view->end;
        if (next.rate != first->rate || next.layer != first->layer)
            return false;
    }
    return true;
}

/* What lies between frames. */
typedef struct {
    int64_t end; /* where frames follow, or -1 */
    bool has_tag, has_junk;
} gap;

static gap cross_gap(const mpeg_index *self, int64_t offset, int64_t most_bytes,
                     mpeg_frame *frame) {
    gap found = {.end = -1};
    for (const uint8_t *byte; most_bytes > 0 && (byte = view_at(self->view, offset, 1));) {
        uint8_t first = *byte;
        if (first == 0xff && frames_start_at(self, offset, frame)) {
            found.end = offset;
            break;
        }
        int64_t past_tags = first == 0 ? offset : view_skip_tags(self->view, offset);
        found.has_tag |= past_tags > offset;
        found.has_junk |= past_tags == offset && first != 0;
        offset = size_max(past_tags, offset + 1);
        most_bytes--;
    }
    return found;
}

static bool read_summary(file_view *view, int64_t offset, const mpeg_frame *frame,
                         mpeg_summary *summary) {
    enum { VBRI_OFFSET = 36, HAS_FRAMES = 1, HAS_BYTES = 2, HAS_TABLE = 4, HAS_QUALITY = 8 };
    *summary = (mpeg_summary){0};
    if (frame->layer != 3 || frame->needs_earlier)
        return false;
    if (view_has(view, offset + VBRI_OFFSET, "VBRI")) {
        summary->frames = view_number(view, offset + VBRI_OFFSET + 14, 4, true);
        return true;
    }
    /* It has the same place whether or not the frame has a checksum. */
    int64_t at = offset + HEADER_BYTES + side_bytes(frame->samples == 1152, frame->channels);
    if (!view_has(view, at, "Xing") && !view_has(view, at, "Info"))
        return false;
    int64_t flags = view_number(view, at + 4, 4, true);
    if (flags & HAS_FRAMES)
        summary->frames = view_number(view, at + 8, 4, true);
    at += 8 + 4 * __builtin_popcountll((uint64_t)flags & (HAS_FRAMES | HAS_BYTES | HAS_QUALITY));
    at += flags & HAS_TABLE ? 100 : 0;
    summary->is_exact = view_has(view, at, "LAME") || view_has(view, at, "Lav");
    if (summary->is_exact) {
        int both = (int)view_number(view, at + 21, 3, true);
        summary->delay = (both >> 12) + DECODER_DELAY;
        summary->padding = (int)size_max((both & 0xfff) - DECODER_DELAY, 0);
    }
    return true;
}

static int64_t frames_promised(const mpeg_summary *summary) {
    return summary->frames - !summary->is_exact;
}

/* Frames that state no bit rate have the size that leads from one header to the next. */
static void measure_free_frames(mpeg_index *self, int64_t offset) {
    enum { BIT_RATE = 0xf0, SAME_IN_ALL = 0xfffffc };
    int64_t header = view_number(self->view, offset, 3, true) & SAME_IN_ALL;
    mpeg_frame frame;
    self->free_bytes = MPEG_LARGEST_FRAME;
    if (!(header & BIT_RATE) && mpeg_frame_at(self, offset, &frame)) {
        int padding = frame.padding;
        for (int bytes = frame.data_offset + 1; bytes < MPEG_LARGEST_FRAME; bytes++) {
            self->free_bytes = bytes - padding;
            if ((view_number(self->view, offset + bytes, 3, true) & SAME_IN_ALL) == header &&
                frames_start_at(self, offset, &frame))
                return;
        }
    }
    self->free_bytes = 0;
}

collate_status mpeg_index_open(mpeg_index *self, file_view *view, collate_error *error) {
    self->view = view;
    measure_free_frames(self, view->start);
    mpeg_frame frame;
    self->next = view->start;
    bool has_summary = mpeg_frame_at(self, self->next, &self->first) &&
                       read_summary(view, self->next, &self->first, &self->summary);
    if (!has_summary) {
        self->next = cross_gap(self, view->start, MOST_LEADING_BYTES, &self->first).end;
        if (self->next < 0)
            return COLLATE_END;
        /* A recording of a broadcast starts within a frame. */
        if (self->next - view->start > MPEG_LARGEST_FRAME && self->first.needs_earlier)
            return FAIL_DAMAGED(error, "its first MPEG frames are missing");
        has_summary = read_summary(view, self->next, &self->first, &self->summary);
    }
    if (has_summary) {
        self->next += self->first.bytes;
        self->owed = frames_promised(&self->summary);
        if (mpeg_frame_at(self, self->next, &frame))
            self->first = frame;
    }
    return COLLATE_OK;
}

static double seconds_of(const mpeg_index *self, int64_t frames) {
    return (double)frames * self->first.samples / self->first.rate;
}

static collate_status check_nothing_owed(const mpeg_index *self, collate_error *error) {
    if (self->owed <= 0)
        return COLLATE_OK;
    return FAIL_CUT_OFF(error, "it holds %.3f s of the %.3f s that its header states",
                        seconds_of(self, self->count), seconds_of(self, self->count + self->owed));
}

/* Moves on to the frames of a file that was joined to this one, or past the end. */
static collate_status find_next_part(mpeg_index *self, mpeg_frame *frame, collate_error *error) {
    gap between = cross_gap(self, self->next, SIZE_HUGE, frame);
    if (between.end < 0) {
        if (self->view->end - self->next < HEADER_BYTES && view_has(self->view, self->next, "\xff"))
            return FAIL_CUT_OFF(error, "its last MPEG frame is not whole");
        self->next = SIZE_HUGE;
        return check_nothing_owed(self, error);
    }
    mpeg_summary summary;
    bool is_new_file = between.has_tag || read_summary(self->view, between.end, frame, &summary) ||
                       (!between.has_junk && !frame->needs_earlier && self->owed <= 0);
    if (between.end > self->next && !is_new_file)
        return FAIL_DAMAGED(error, "%" PRId64 " bytes at %.3f s are not MPEG frames",
                            between.end - self->next, seconds_of(self, self->count));
    self->next = between.end;
    audio_info so_far = {.rate = self->first.rate, .channels = self->first.channels};
    TRY(check_same_format(&so_far, frame->rate, frame->channels, error));
    if (frame->layer != self->first.layer)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "it is files of MPEG layers %d and %d joined. Give them apart",
                    self->first.layer, frame->layer);
    return COLLATE_OK;
}

/* As in FFmpeg, whose times a list of segments is likely to have, nothing is trimmed where files
 * were joined, and a later summary is a frame of silence. */
collate_status mpeg_index_extend(mpeg_index *self, int64_t count, collate_error *error) {
    while (self->count < count && self->next != SIZE_HUGE) {
        mpeg_frame frame;
        if (!mpeg_frame_at(self, self->next, &frame) || !are_alike(&frame, &self->first))
            TRY(find_next_part(self, &frame, error));
        if (self->next == SIZE_HUGE)
            break;
        if (self->next + frame.bytes > self->view->end) {
            TRY(check_nothing_owed(self, error));
            return FAIL_CUT_OFF(error, "its last MPEG frame is not whole");
        }
        mpeg_place place = {self->next, size_max(self->owed, 0)};
        mpeg_summary summary;
        if (read_summary(self->view, self->next, &frame, &summary)) {
            TRY(check_nothing_owed(self, error));
            self->owed = frames_promised(&summary);
        } else {
            self->owed--;
        }
        TRY(buffer_append(&self->places, &place, sizeof place, error));
        self->count++;
        self->next += frame.bytes;
    }
    return COLLATE_OK;
}
