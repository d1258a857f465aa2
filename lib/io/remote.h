/* A folder at an s3://, https:// or http:// address, read through the plug-in libcollate-http.so.
 * Messages leave the file's name to the caller, and `is_cancelled` is as for cancel_check. */
#pragma once

#include "base/cancel.h"
#include "base/settings.h"
#include "io/http/plugin.h"
#include "io/record_cache.h"

typedef struct {
    const http_table *http;
    http_folder *handle;
    record_cache *cache; /* or NULL */
} remote_folder;

/* Starts from all zeros, and sends nothing. Call remote_close afterwards, even after a failure. */
collate_status remote_open(remote_folder *folder, const char *url, const settings *settings,
                           collate_error *error);
void remote_close(remote_folder *folder);

/* Waits for a request, of which the first `bytes` are needed. A file that ends before them is
 * COLLATE_ERROR_DATA. */
collate_status remote_await(const remote_folder *folder, http_request *request, int64_t bytes,
                            const atomic_bool *is_cancelled, http_reply *reply,
                            collate_error *error);

/* Reads the start of a file. `*file_bytes` is -1 if the server does not say. */
collate_status remote_read_start(const remote_folder *folder, const char *name, void *into,
                                 int64_t bytes, const atomic_bool *is_cancelled,
                                 int64_t *file_bytes, collate_error *error);

typedef collate_status (*remote_take_fn)(void *context, const char *data, int64_t bytes,
                                         collate_error *error);
/* Hands a long range to `take` in order, with many of its parts on their way at a time. */
collate_status remote_stream(const remote_folder *folder, const char *name, int64_t offset,
                             int64_t end, remote_take_fn take, void *context, collate_error *error);
