/* Where a remote folder's files are, and whom to trust there. */
#pragma once

#include "io/http/aws.h"

typedef struct {
    bool is_s3;
    char bucket[256];
    char path[4096]; /* encoded, with no slash at its end: a bucket's prefix, or the whole URL */
    aws_config aws;  /* all zeros unless it is S3 */
    char ca_file[PATH_MAX], ca_folder[PATH_MAX];              /* both empty for libcurl's own */
    char http_proxy[1024], https_proxy[1024], no_proxy[8192]; /* or empty */
} address;

typedef struct {
    char text[6144];
} file_url;

collate_status address_parse(address *address, const char *url, collate_error *error);
/* `name` must need no encoding. */
file_url address_of_file(const address *address, const char *name);

/* Whether a URL is of the two schemes that we speak, and the safe one. */
bool url_is_http(const char *url);
bool url_is_https(const char *url);
