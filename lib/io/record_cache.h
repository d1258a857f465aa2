/* Remote bytes on a local disk, in a folder that any number of processes share.
 *
 * The folder is the only state: an entry is a file that is named by its checksum and its size, and
 * that appears by a rename. Nothing is synced, so whoever reads an entry has to verify it. Any
 * thread may call these. */
#pragma once

#include "base/error.h"

typedef struct record_cache record_cache;

typedef struct {
    uint64_t checksum;
    int64_t bytes;
} cache_key;

/* `cache_dir` is as for cache_folder. A process has one cache for each folder and size. */
collate_status record_cache_open(const char *cache_dir, int64_t most_bytes, record_cache **cache,
                                 collate_error *error);
/* Takes NULL. */
void record_cache_close(record_cache *cache);

/* Whether the entry is there. If so, the disk starts to read that range of it. */
bool record_cache_expect(record_cache *cache, cache_key key, int64_t offset, int64_t bytes);
bool record_cache_read(record_cache *cache, cache_key key, int64_t offset, int64_t bytes,
                       char *into);
void record_cache_remove(record_cache *cache, cache_key key);

/* Whether the last entry that was offered was taken. */
bool record_cache_has_room(const record_cache *cache);
/* Stores the entry if there is room. A write that fails ends all further ones. */
void record_cache_offer(record_cache *cache, cache_key key, const char *data);

/* Logs why a cache has stopped writing, once. Only for the caller's thread. */
void record_cache_report(void);
