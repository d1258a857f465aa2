#include "io/hold.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "base/size.h"

enum {
    SECTION_BYTES = 16 * CHECKSUM_BLOCK_BYTES, /* of a value, and one entry of the cache */
    MOST_JOINED_BYTES = 1 << 20,               /* since one connection to S3 is not fast */
    BUCKETS = 4096
};

/* One request, for parts that follow each other in a file. */
typedef struct {
    http_request *request;
    int64_t offset, bytes;
    int parts;
} span;

/* A range within one section of a value. */
typedef struct part {
    remote_value section;
    int64_t low, high; /* from the section's start */
    bool is_cached;
    atomic_bool was_offered; /* to the cache */
    /* Under the shelf's lock: */
    span *span; /* set once */
    int holds;
    struct part *next, **link; /* in its bucket, if it is on the shelf */
} part;

struct shelf {
    pthread_mutex_t lock;
    _Atomic int64_t bytes;
    part *buckets[BUCKETS];
};

collate_status shelf_create(shelf **out, collate_error *error) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return FAIL_MEMORY(error);
    pthread_mutex_init(&(*out)->lock, NULL);
    return COLLATE_OK;
}

void shelf_destroy(shelf *self) {
    if (self)
        pthread_mutex_destroy(&self->lock);
    free(self);
}

int64_t shelf_bytes(const shelf *self) {
    return self->bytes;
}

static void lock(const hold *self) {
    if (self->shelf)
        pthread_mutex_lock(&self->shelf->lock);
}

static void unlock(const hold *self) {
    if (self->shelf)
        pthread_mutex_unlock(&self->shelf->lock);
}

static part **parts_of(const hold *self) {
    return BUFFER_ITEMS(self->parts, part *);
}

static int64_t count_of(const hold *self) {
    return BUFFER_COUNT(self->parts, part *);
}

/* ---- Parts ----------------------------------------------------------------------------------- */

/* The part that a range begins with. */
static part first_part(const remote_value *value, int64_t low, int64_t high) {
    int64_t start = low - low % SECTION_BYTES;
    part first = {*value, .low = low - start, .high = size_min(high - start, SECTION_BYTES)};
    first.section.checksums += start / CHECKSUM_BLOCK_BYTES;
    first.section.offset += start;
    first.section.bytes = size_min(value->bytes - start, SECTION_BYTES);
    return first;
}

static int64_t bytes_of(const part *self) {
    return self->high - self->low;
}

static int64_t offset_of(const part *self) {
    return self->section.offset + self->low;
}

/* Each section has its checksums in a place of its own. */
static bool covers(const part *self, const part *wanted) {
    return self->section.checksums == wanted->section.checksums && self->low <= wanted->low &&
           self->high >= wanted->high;
}

static cache_key key_of(const remote_value *section) {
    size_t blocks = (size_t)size_ceil_div(section->bytes, CHECKSUM_BLOCK_BYTES);
    return (cache_key){checksum(section->checksums, blocks * sizeof(uint64_t)), section->bytes};
}

/* The cache takes whole sections, so that another epoch's crop is there too. */
static part *create_part(const part *wanted, bool asks_cache) {
    part *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (part){wanted->section, wanted->low, wanted->high, .holds = 1};
    record_cache *cache = self->section.folder->cache;
    self->is_cached = cache && asks_cache &&
                      record_cache_expect(cache, key_of(&self->section), self->low, bytes_of(self));
    if (cache && (self->is_cached || record_cache_has_room(cache))) {
        self->low = 0;
        self->high = self->section.bytes;
    }
    return self;
}

/* With the lock held. */
static void drop_part(const hold *owner, part *self) {
    if (--self->holds > 0)
        return;
    if (self->link) {
        *self->link = self->next;
        if (self->next)
            self->next->link = self->link;
    }
    if (self->span && --self->span->parts == 0) {
        if (owner->shelf)
            owner->shelf->bytes -= self->span->bytes;
        self->section.folder->http->release(self->span->request);
        free(self->span);
    }
    free(self);
}

static part **bucket_of(shelf *self, const part *wanted) {
    uint64_t mixed = (uintptr_t)wanted->section.checksums * 0x9e3779b97f4a7c15U;
    return &self->buckets[(mixed >> 32) % BUCKETS];
}

static part *take_from_shelf(const hold *self, const part *wanted) {
    lock(self);
    part *found = self->shelf ? *bucket_of(self->shelf, wanted) : NULL;
    while (found && !covers(found, wanted))
        found = found->next;
    if (found)
        found->holds++;
    unlock(self);
    return found;
}

/* In front, so that it is found before one that it replaces. */
static void put_on_shelf(const hold *self, part *added) {
    if (!self->shelf)
        return;
    lock(self);
    added->link = bucket_of(self->shelf, added);
    added->next = *added->link;
    if (added->next)
        added->next->link = &added->next;
    *added->link = added;
    unlock(self);
}

/* ---- Listing and sending --------------------------------------------------------------------- */

collate_status hold_add(hold *self, const remote_value *value, int64_t low, int64_t high,
                        collate_error *error) {
    while (low < high) {
        part wanted = first_part(value, low, high);
        low += bytes_of(&wanted);
        TRY(buffer_reserve(&self->parts, sizeof(part *), error));
        part *found = take_from_shelf(self, &wanted);
        if (!found) {
            found = create_part(&wanted, true);
            if (!found)
                return FAIL_MEMORY(error);
            put_on_shelf(self, found);
        }
        parts_of(self)[count_of(self)] = found;
        self->parts.size += (int64_t)sizeof(part *);
    }
    return COLLATE_OK;
}

static part **find_part(const hold *self, const part *wanted) {
    for (int64_t i = 0; i < count_of(self); i++)
        if (covers(parts_of(self)[i], wanted))
            return &parts_of(self)[i];
    return NULL;
}

bool hold_has(const hold *self, const remote_value *value, int64_t low, int64_t high) {
    while (low < high) {
        part wanted = first_part(value, low, high);
        if (!find_part(self, &wanted))
            return false;
        low += bytes_of(&wanted);
    }
    return true;
}

static bool is_unsent(const part *self) {
    return !self->is_cached && !self->span;
}

int64_t hold_unsent_bytes(const hold *self) {
    int64_t bytes = 0;
    lock(self);
    for (int64_t i = 0; i < count_of(self); i++)
        if (is_unsent(parts_of(self)[i]))
            bytes += bytes_of(parts_of(self)[i]);
    unlock(self);
    return bytes;
}

static int compare_files(const remote_value *a, const remote_value *b) {
    if (a->folder != b->folder)
        return (uintptr_t)a->folder < (uintptr_t)b->folder ? -1 : 1;
    return strcmp(a->file, b->file);
}

static int compare_parts(const void *left, const void *right) {
    const part *a = *(part *const *)left, *b = *(part *const *)right;
    int order = compare_files(&a->section, &b->section);
    return order ? order : (offset_of(a) > offset_of(b)) - (offset_of(a) < offset_of(b));
}

/* Sends the first of these, and those after it that touch it. With the lock held. */
static collate_status send_span(const hold *self, part **parts, int64_t count,
                                collate_error *error) {
    const remote_value *first = &parts[0]->section;
    span *sent = malloc(sizeof *sent);
    if (!sent)
        return FAIL_MEMORY(error);
    *sent = (span){.offset = offset_of(parts[0]), .bytes = bytes_of(parts[0])};
    int64_t joined = 1;
    for (; joined < count; joined++) {
        const part *next = parts[joined];
        int64_t start = offset_of(next) - sent->offset, end = start + bytes_of(next);
        if (!is_unsent(next) || compare_files(first, &next->section) != 0 || start > sent->bytes ||
            end > MOST_JOINED_BYTES)
            break;
        sent->bytes = size_max(sent->bytes, end);
    }
    collate_status status = first->folder->http->start(
        first->folder->handle, first->file, sent->offset, sent->bytes, &sent->request, error);
    if (status != COLLATE_OK) {
        free(sent);
        return status;
    }
    parts[0]->span = sent;
    sent->parts = 1;
    for (int64_t i = 1; i < joined; i++) {
        sent->parts += !parts[i]->span; /* a hold can have a part twice */
        parts[i]->span = sent;
    }
    if (self->shelf)
        self->shelf->bytes += sent->bytes;
    return COLLATE_OK;
}

collate_status hold_send(hold *self, collate_error *error) {
    part **parts = parts_of(self);
    int64_t count = count_of(self);
    if (count > 1)
        qsort(parts, (size_t)count, sizeof(part *), compare_parts);
    collate_status status = COLLATE_OK;
    lock(self);
    for (int64_t i = 0; status == COLLATE_OK && i < count; i++)
        if (is_unsent(parts[i]))
            status = send_span(self, parts + i, count - i, error);
    unlock(self);
    return status;
}

void hold_release(hold *self) {
    if (count_of(self) == 0)
        return;
    lock(self);
    for (int64_t i = 0; i < count_of(self); i++)
        drop_part(self, parts_of(self)[i]);
    unlock(self);
    self->parts.size = 0;
}

void hold_free(hold *self) {
    hold_release(self);
    buffer_free(&self->parts);
}

/* ---- Reading --------------------------------------------------------------------------------- */

static bool is_intact(const part *self, const char *data) {
    const uint64_t *expected = self->section.checksums + self->low / CHECKSUM_BLOCK_BYTES;
    for (int64_t at = 0; at < bytes_of(self); at += CHECKSUM_BLOCK_BYTES) {
        int64_t bytes = size_min(CHECKSUM_BLOCK_BYTES, bytes_of(self) - at);
        if (checksum(data + at, (size_t)bytes) != *expected++)
            return false;
    }
    return true;
}

static bool read_cached(const part *wanted, char *into) {
    record_cache *cache = wanted->section.folder->cache;
    cache_key key = key_of(&wanted->section);
    if (record_cache_read(cache, key, wanted->low, bytes_of(wanted), into) &&
        is_intact(wanted, into))
        return true;
    record_cache_remove(cache, key);
    return false;
}

static collate_status read_fetched(part *self, const part *wanted, char *into,
                                   const atomic_bool *is_cancelled, collate_error *error) {
    const remote_folder *folder = self->section.folder;
    const span *sent = self->span;
    int64_t at = offset_of(wanted) - sent->offset, own_at = offset_of(self) - sent->offset;
    http_reply reply;
    TRY(remote_await(folder, sent->request, at + bytes_of(wanted), is_cancelled, &reply, error));
    memcpy(into, reply.data + at, (size_t)bytes_of(wanted));
    if (!is_intact(wanted, into))
        return FAIL(error, COLLATE_ERROR_DATA, "checksum mismatch");
    if (folder->cache && bytes_of(self) == self->section.bytes &&
        own_at + bytes_of(self) <= reply.bytes && !atomic_exchange(&self->was_offered, true) &&
        is_intact(self, reply.data + own_at))
        record_cache_offer(folder->cache, key_of(&self->section), reply.data + own_at);
    return COLLATE_OK;
}

static collate_status fetch_again(hold *self, part **place, collate_error *error) {
    part *fresh = create_part(*place, false);
    if (!fresh)
        return FAIL_MEMORY(error);
    put_on_shelf(self, fresh);
    lock(self);
    drop_part(self, *place);
    *place = fresh;
    collate_status status = is_unsent(fresh) ? send_span(self, place, 1, error) : COLLATE_OK;
    unlock(self);
    return status;
}

static bool has_failed(const part *self) {
    http_reply unused;
    return self->section.folder->http->wait(self->span->request, 0, &unused, NULL) < 0;
}

/* Wrong or missing bytes get a second chance, as does a request that gave up before anybody needed
 * it. */
static collate_status read_part(hold *self, const part *wanted, char *into,
                                const atomic_bool *is_cancelled, collate_error *error) {
    part **place = find_part(self, wanted);
    if ((*place)->is_cached) {
        if (read_cached(wanted, into))
            return COLLATE_OK;
    } else if (!has_failed(*place)) {
        collate_status status = read_fetched(*place, wanted, into, is_cancelled, error);
        if (!error_is_damage(status))
            return status;
    }
    TRY(fetch_again(self, place, error));
    return read_fetched(*place, wanted, into, is_cancelled, error);
}

collate_status hold_read(hold *self, const remote_value *value, int64_t low, int64_t high,
                         char *into, const atomic_bool *is_cancelled, collate_error *error) {
    for (int64_t at = low; at < high;) {
        part wanted = first_part(value, at, high);
        TRY(read_part(self, &wanted, into + (at - low), is_cancelled, error));
        at += bytes_of(&wanted);
    }
    return COLLATE_OK;
}
