/* The process's one thread for requests. It runs from the first request until the last folder is
 * closed. The functions are those of http_table. */
#pragma once

#include "io/http/transfer.h"

/* Counts a folder in, which it then owns. It has one user: the caller. */
collate_status engine_add_folder(http_folder *folder, collate_error *error);
void engine_close_folder(http_folder *folder);

collate_status engine_start(http_folder *folder, const char *name, int64_t offset, int64_t bytes,
                            http_request **request, collate_error *error);
collate_status engine_wait(http_request *request, double seconds, http_reply *reply,
                           collate_error *error);
void engine_release(http_request *request);
