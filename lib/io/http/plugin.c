#include "io/http/plugin.h"

#include <stdlib.h>

#include "io/http/engine.h"

/* Before that, libcurl leaves a port and our own headers out of its signature. */
enum { FIRST_GOOD_SIGNER = 0x075600 };

static collate_status check_signer(const address *address, collate_error *error) {
    const curl_version_info_data *curl = curl_version_info(CURLVERSION_NOW);
    if (!*address->aws.keys.id || curl->version_num >= FIRST_GOOD_SIGNER)
        return COLLATE_OK;
    return FAIL(error, COLLATE_ERROR_STATE,
                "signing requests needs libcurl 7.86 or later, and this is %s", curl->version);
}

static collate_status open_folder(const char *url, double retry_seconds, http_folder **out,
                                  collate_error *error) {
    http_folder *folder = calloc(1, sizeof *folder);
    if (!folder)
        return FAIL_MEMORY(error);
    folder->retry_seconds = retry_seconds;
    collate_status status = address_parse(&folder->address, url, error);
    if (status == COLLATE_OK)
        status = check_signer(&folder->address, error);
    if (status == COLLATE_OK)
        status = engine_add_folder(folder, error);
    if (status == COLLATE_OK)
        *out = folder;
    else
        free(folder);
    return status;
}

COLLATE_API const http_table collate_http = {HTTP_INTERFACE, open_folder, engine_close_folder,
                                             engine_start,   engine_wait, engine_release};
