#include "io/remote.h"

#include <string.h>

#include "base/plugin.h"
#include "base/size.h"

enum { STREAM_PART_BYTES = 2 << 20, STREAM_PARTS = 32 };

static collate_status load_plugin(const http_table **table, collate_error *error) {
    void *found;
    collate_status status = plugin_load("libcollate-http.so", NULL, "collate_http", &found, error);
    if (status != COLLATE_OK) {
        error_prefix(error, "reading from a URL needs the plug-in that is built with libcurl");
        if (error)
            error->status = COLLATE_ERROR_STATE;
        return COLLATE_ERROR_STATE;
    }
    *table = found;
    if ((*table)->interface != HTTP_INTERFACE)
        return FAIL(error, COLLATE_ERROR_STATE,
                    "libcollate-http.so is from another version of libcollate");
    return COLLATE_OK;
}

collate_status remote_open(remote_folder *self, const char *url, const settings *settings,
                           collate_error *error) {
    TRY(load_plugin(&self->http, error));
    TRY(self->http->open(url, settings->retry_seconds, &self->handle, error));
    if (settings->cache_bytes == 0)
        return COLLATE_OK;
    return record_cache_open(settings->cache_dir, settings->cache_bytes, &self->cache, error);
}

void remote_close(remote_folder *self) {
    if (self->handle)
        self->http->close(self->handle);
    record_cache_close(self->cache);
}

collate_status remote_await(const remote_folder *self, http_request *request, int64_t bytes,
                            const atomic_bool *is_cancelled, http_reply *reply,
                            collate_error *error) {
    collate_status status;
    while ((status = self->http->wait(request, CANCEL_SECONDS, reply, error)) == COLLATE_TIMEOUT)
        TRY(cancel_check(is_cancelled, error));
    if (status == COLLATE_OK && reply->bytes < bytes)
        return FAIL(error, COLLATE_ERROR_DATA, "the file is cut off");
    return status;
}

collate_status remote_read_start(const remote_folder *self, const char *name, void *into,
                                 int64_t bytes, const atomic_bool *is_cancelled,
                                 int64_t *file_bytes, collate_error *error) {
    http_request *request;
    TRY(self->http->start(self->handle, name, 0, bytes, &request, error));
    http_reply reply;
    collate_status status = remote_await(self, request, bytes, is_cancelled, &reply, error);
    if (status == COLLATE_OK) {
        memcpy(into, reply.data, (size_t)bytes);
        *file_bytes = reply.file_bytes;
    }
    self->http->release(request);
    return status;
}

collate_status remote_stream(const remote_folder *self, const char *name, int64_t offset,
                             int64_t end, remote_take_fn take, void *context,
                             collate_error *error) {
    http_request *parts[STREAM_PARTS];
    int64_t count = size_ceil_div(end - offset, STREAM_PART_BYTES), sent = 0, taken = 0;
    collate_status status = COLLATE_OK;
    while (status == COLLATE_OK && taken < count) {
        bool sends = sent < count && sent - taken < STREAM_PARTS;
        int64_t part = sends ? sent : taken, at = offset + part * STREAM_PART_BYTES;
        int64_t bytes = size_min(STREAM_PART_BYTES, end - at);
        http_request **request = &parts[part % STREAM_PARTS];
        if (sends) {
            status = self->http->start(self->handle, name, at, bytes, request, error);
            sent += status == COLLATE_OK;
            continue;
        }
        http_reply reply;
        status = cancel_check(NULL, error);
        if (status == COLLATE_OK)
            status = remote_await(self, *request, bytes, NULL, &reply, error);
        if (status == COLLATE_OK)
            status = take(context, reply.data, bytes, error);
        self->http->release(*request);
        taken++;
    }
    for (; taken < sent; taken++)
        self->http->release(parts[taken % STREAM_PARTS]);
    return status;
}
