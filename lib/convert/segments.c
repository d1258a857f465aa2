#include "convert/segments.h"

#include <fcntl.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/machine.h"
#include "base/size.h"
#include "convert/audio.h"

#define ROUNDING_OF_DURATIONS 0.1
#define MOST_FRAMES 1e15

enum { BLOCK_BYTES = 1 << 18 };

collate_status frame_range_of(const audio_source *source, int rate, frame_range *range,
                              collate_error *error) {
    double scale = source->in_samples ? 1 : rate;
    double start = source->start * scale, until = source->until * scale;
    if (!(start >= 0 && start < MOST_FRAMES && until >= 0 && until < MOST_FRAMES))
        return FAIL(error, COLLATE_ERROR_DATA, "the segment's times are negative or absurd");
    *range = (frame_range){.first = llround(start), .count = llround(until)};
    if (source->extent == UNTIL_TIME)
        range->count -= range->first;
    if (range->count < 0)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "the segment ends at %.3f s, before it starts at %.3f s", until / rate,
                    start / rate);
    bool is_rough = source->extent == UNTIL_ROUGH_DURATION;
    if (source->extent == UNTIL_END || (is_rough && range->count == 0))
        range->count = SIZE_HUGE;
    range->reach = size_add(range->count, is_rough ? llround(ROUNDING_OF_DURATIONS * rate) + 1 : 1);
    return COLLATE_OK;
}

/* Frames of a recording in the scratch file. */
typedef struct {
    int64_t first, frames, offset;
} block;

typedef struct segment {
    audio_source *source;
    int64_t item;
    struct recording *recording;
    seek_mark mark;
} segment;

typedef struct recording {
    segments *all;
    segment *segments;
    int64_t count, first_item;
    _Atomic int64_t untaken;
    enum { WAITING, IN_WORK, READY } state;
    /* The rest is for one that is decoded into the scratch file. */
    bool is_decoded, by_ffmpeg;
    audio_info info;
    int64_t file_bytes;
    buffer blocks;
    int64_t end;            /* the frame at which the decoding stopped */
    collate_error *failure; /* why it stopped, or NULL */
} recording;

struct segments {
    conversion *conversion;
    buffer list;       /* segment: those of a recording are neighbours */
    buffer recordings; /* in the order in which the items need them */
    int scratch;
    _Atomic int64_t scratch_bytes;
    atomic_bool is_cancelled;
    pthread_mutex_t lock;
    pthread_cond_t has_news;
};

/* ---- Finding the recordings ---- */

static int compare_numbers(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static int compare_texts(const char *a, const char *b) {
    return a == b ? 0 : strcmp(a ? a : "", b ? b : "");
}

static int by_file(const void *one, const void *other) {
    const audio_source *a = ((const segment *)one)->source, *b = ((const segment *)other)->source;
    if (a->bytes.data != b->bytes.data)
        return compare_numbers((intptr_t)a->bytes.data, (intptr_t)b->bytes.data);
    if (a->bytes.data)
        return compare_numbers(a->bytes.size, b->bytes.size);
    int order = compare_texts(a->path.text, b->path.text);
    return order ? order : compare_texts(a->path.list, b->path.list);
}

static int by_first_item(const void *one, const void *other) {
    return compare_numbers(((const recording *)one)->first_item,
                           ((const recording *)other)->first_item);
}

/* What starts where its file does needs no help. */
static collate_status list_segments(segments *self, int64_t first, int64_t end,
                                    collate_error *error) {
    self->list.spool = self->conversion->spool;
    for (int64_t number = first; number < end; number++) {
        const item *each = BUFFER_ITEMS(self->conversion->items, item *)[number];
        for (const field *value = each->fields; value && !each->problem; value = value->next) {
            segment found = {.source = (audio_source *)value->data, .item = number};
            if (value->load == audio_load && found.source->start > 0)
                TRY(buffer_append(&self->list, &found, sizeof found, error));
        }
    }
    return COLLATE_OK;
}

static collate_status group_segments(segments *self, collate_error *error) {
    segment *list = BUFFER_ITEMS(self->list, segment);
    int64_t count = BUFFER_COUNT(self->list, segment);
    if (count > 0)
        qsort(list, (size_t)count, sizeof *list, by_file);
    for (int64_t i = 0; i < count;) {
        recording found = {.all = self, .segments = &list[i], .first_item = SIZE_HUGE};
        for (; i < count && by_file(found.segments, &list[i]) == 0; i++)
            found.first_item = size_min(found.first_item, list[i].item);
        found.untaken = found.count = &list[i] - found.segments;
        if (found.count > 1)
            TRY(buffer_append(&self->recordings, &found, sizeof found, error));
    }
    return COLLATE_OK;
}

collate_status segments_open(conversion *run, int64_t first, int64_t end, segments **opened,
                             collate_error *error) {
    segments *self = *opened = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
    *self = (segments){.conversion = run,
                       .scratch = -1,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .has_news = PTHREAD_COND_INITIALIZER};
    TRY(list_segments(self, first, end, error));
    TRY(group_segments(self, error));
    recording *recordings = BUFFER_ITEMS(self->recordings, recording);
    int64_t count = BUFFER_COUNT(self->recordings, recording);
    if (count == 0)
        return COLLATE_OK;
    qsort(recordings, (size_t)count, sizeof *recordings, by_first_item);
    for (recording *each = recordings; each < recordings + count; each++) {
        for (segment *part = each->segments; part < each->segments + each->count; part++) {
            part->recording = each;
            part->source->segment = part;
        }
    }
    return files_open_scratch(run, &self->scratch, error);
}

void segments_cancel(segments *self) {
    if (self)
        self->is_cancelled = true;
}

void segments_close(segments *self) {
    if (!self)
        return;
    for (int64_t i = 0; i < BUFFER_COUNT(self->list, segment); i++)
        BUFFER_ITEMS(self->list, segment)[i].source->segment = NULL;
    for (int64_t i = 0; i < BUFFER_COUNT(self->recordings, recording); i++) {
        buffer_free(&BUFFER_ITEMS(self->recordings, recording)[i].blocks);
        free(BUFFER_ITEMS(self->recordings, recording)[i].failure);
    }
    buffer_free(&self->list);
    buffer_free(&self->recordings);
    if (self->scratch >= 0)
        close(self->scratch);
    pthread_cond_destroy(&self->has_news);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

/* ---- Going through one ---- */

typedef struct {
    recording *recording;
    arena arena;
    audio_stream file;
    buffer marks, ranges, samples;
} pass;

/* How many of the sorted entries, which each start with a frame, are not after `frame`. */
static int64_t count_up_to(buffer entries, int64_t entry_bytes, int64_t frame) {
    int64_t low = 0, high = entries.size / entry_bytes;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (*(const int64_t *)(void *)(entries.data + middle * entry_bytes) <= frame)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void give_marks(const pass *self) {
    for (int64_t i = 0; i < self->recording->count; i++) {
        segment *part = &self->recording->segments[i];
        frame_range range;
        if (frame_range_of(part->source, self->file.info.rate, &range, NULL) != COLLATE_OK)
            continue;
        int64_t usable = count_up_to(self->marks, sizeof(seek_mark), range.first);
        if (usable > 0)
            part->mark = BUFFER_ITEMS(self->marks, seek_mark)[usable - 1];
    }
}

static int by_first_frame(const void *one, const void *other) {
    return compare_numbers(((const frame_range *)one)->first, ((const frame_range *)other)->first);
}

/* A full disk is no fault of a record's, so it ends the conversion as a lack of memory does. */
static collate_status store_block(pass *self, block made, collate_error *error) {
    segments *all = self->recording->all;
    int64_t bytes = made.frames * audio_frame_bytes(&self->file.info);
    made.offset = atomic_fetch_add(&all->scratch_bytes, bytes);
    if (file_write_at(all->scratch, self->samples.data, bytes, made.offset, error) == COLLATE_OK)
        return buffer_append(&self->recording->blocks, &made, sizeof made, error);
    error_prefix(error, "the scratch file beside the output");
    return error->status = COLLATE_ERROR_MEMORY;
}

/* Reads on to `until`. COLLATE_END if the file ends first. */
static collate_status advance(pass *self, int64_t until, bool is_wanted, collate_error *error) {
    audio_stream *file = &self->file;
    int64_t step = size_ceil_div(BLOCK_BYTES, audio_frame_bytes(&file->info));
    TRY(buffer_reserve(&self->samples, step * audio_frame_bytes(&file->info), error));
    while (file->position < until) {
        if (self->recording->all->is_cancelled)
            return FAIL(error, COLLATE_ERROR_STATE, "the conversion has stopped");
        block made = {.first = file->position};
        int64_t asked = size_min(step, until - file->position);
        collate_status status =
            audio_stream_read(file, self->samples.data, asked, &made.frames, error);
        if (is_wanted && made.frames > 0)
            TRY(store_block(self, made, error));
        TRY(status);
        self->recording->end = file->position;
        if (made.frames < asked)
            return COLLATE_END;
    }
    return COLLATE_OK;
}

static collate_status decode_ranges(pass *self, collate_error *error) {
    recording *whole = self->recording;
    for (int64_t i = 0; i < whole->count; i++) {
        frame_range range;
        if (frame_range_of(whole->segments[i].source, self->file.info.rate, &range, NULL) ==
            COLLATE_OK)
            TRY(buffer_append(&self->ranges, &range, sizeof range, error));
    }
    frame_range *ranges = BUFFER_ITEMS(self->ranges, frame_range);
    int64_t count = BUFFER_COUNT(self->ranges, frame_range);
    if (count > 0)
        qsort(ranges, (size_t)count, sizeof *ranges, by_first_frame);
    whole->is_decoded = true;
    whole->by_ffmpeg = !self->file.decoder;
    whole->info = self->file.info;
    whole->file_bytes = self->file.input.size;
    for (int64_t i = 0; i < count; i++) {
        TRY(advance(self, ranges[i].first, false, error));
        TRY(advance(self, size_add(ranges[i].first, ranges[i].reach), true, error));
    }
    return COLLATE_OK;
}

static collate_status run_pass(void *context, collate_error *error) {
    pass *self = context;
    const audio_source *source = self->recording->segments->source;
    const char *path = NULL;
    if (!source->bytes.data)
        TRY(path_find(self->recording->all->conversion, &self->arena, source->path, &path, error));
    TRY(audio_stream_open(&self->file, path, source->bytes, error));
    bool has_marks = self->file.info.seeks_at_once;
    if (self->file.decoder && !has_marks)
        TRY(decoder_find_marks(self->file.decoder, &self->marks, &has_marks, error));
    if (!has_marks)
        return decode_ranges(self, error);
    give_marks(self);
    return COLLATE_OK;
}

/* After a failure that is not kept, each segment opens the file and meets the fault itself. */
static void go_through(recording *whole) {
    pass self = {.recording = whole, .file = {.fd = -1}};
    collate_error error;
    collate_status status = memory_guard(run_pass, &self, &error);
    if (whole->is_decoded && status != COLLATE_OK && status != COLLATE_END) {
        whole->failure = malloc(sizeof error);
        whole->is_decoded = whole->failure;
        if (whole->failure)
            *whole->failure = error;
    }
    audio_stream_close(&self.file);
    buffer_free(&self.marks);
    buffer_free(&self.ranges);
    buffer_free(&self.samples);
    arena_free(&self.arena);
}

/* ---- Taking a segment ---- */

/* A thread that would wait goes through one of the next recordings, so that all cores work. */
static void wait_until_ready(recording *wanted) {
    segments *all = wanted->all;
    recording *end =
        BUFFER_ITEMS(all->recordings, recording) + BUFFER_COUNT(all->recordings, recording);
    pthread_mutex_lock(&all->lock);
    while (wanted->state != READY) {
        recording *next = wanted, *last = wanted + size_min(machine_cores(), end - wanted);
        while (next < last && next->state != WAITING)
            next++;
        if (next == last) {
            pthread_cond_wait(&all->has_news, &all->lock);
            continue;
        }
        next->state = IN_WORK;
        pthread_mutex_unlock(&all->lock);
        go_through(next);
        pthread_mutex_lock(&all->lock);
        next->state = READY;
        pthread_cond_broadcast(&all->has_news);
    }
    pthread_mutex_unlock(&all->lock);
}

static collate_status fetch(const segment *self, segment_start *start, buffer *samples,
                            collate_error *error) {
    const recording *whole = self->recording;
    frame_range range;
    TRY(frame_range_of(self->source, whole->info.rate, &range, error));
    int64_t end = size_add(range.first, range.reach), frame_bytes = audio_frame_bytes(&whole->info);
    if (end > whole->end && whole->failure) {
        *error = *whole->failure;
        return error->status;
    }
    start->frames = size_max(size_min(end, whole->end) - range.first, 0);
    TRY(buffer_reserve(samples, start->frames * frame_bytes, error));
    int64_t number = count_up_to(whole->blocks, sizeof(block), range.first) - 1;
    for (int64_t done = 0; done < start->frames; number++) {
        block from = BUFFER_ITEMS(whole->blocks, block)[number];
        int64_t skipped = range.first + done - from.first;
        int64_t frames = size_min(from.frames - skipped, start->frames - done);
        TRY(file_read_at(whole->all->scratch, samples->data + samples->size, frames * frame_bytes,
                         from.offset + skipped * frame_bytes, error));
        samples->size += frames * frame_bytes;
        done += frames;
    }
    return COLLATE_OK;
}

/* Where the file system has no holes, the room comes back only at the end. */
static void release(recording *whole) {
    const block *blocks = BUFFER_ITEMS(whole->blocks, block);
    int64_t count = BUFFER_COUNT(whole->blocks, block),
            frame_bytes = audio_frame_bytes(&whole->info);
    for (int64_t i = 0; i < count;) {
        int64_t start = blocks[i].offset, end = start;
        for (; i < count && blocks[i].offset == end; i++)
            end += blocks[i].frames * frame_bytes;
        fallocate(whole->all->scratch, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start,
                  end - start);
    }
    buffer_free(&whole->blocks);
}

collate_status segment_take(segment *self, segment_start *start, buffer *samples,
                            collate_error *error) {
    recording *whole = self->recording;
    wait_until_ready(whole);
    *start = (segment_start){.mark = self->mark,
                             .is_decoded = whole->is_decoded,
                             .by_ffmpeg = whole->by_ffmpeg,
                             .info = whole->info,
                             .file_bytes = whole->file_bytes};
    if (!whole->is_decoded)
        return COLLATE_OK;
    collate_status status = fetch(self, start, samples, error);
    if (atomic_fetch_sub(&whole->untaken, 1) == 1)
        release(whole);
    return status;
}
