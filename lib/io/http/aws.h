/* What the AWS variables and profile files say about reaching S3. No service is asked, and no
 * program is run. */
#pragma once

#include <limits.h>

#include "base/error.h"

typedef struct {
    char id[256], secret[256], token[8192]; /* without an id, requests are not signed */
} aws_keys;

typedef struct {
    aws_keys keys;
    char region[64];
    char endpoint[1024]; /* empty for Amazon's own */
    char addressing[16]; /* "virtual", "path", or anything else for the default */
    char ca_bundle[PATH_MAX];
    const char *unused_way; /* a way to credentials that was asked for and that we lack, or NULL */

    /* Where the keys came from, to look there again: */
    bool is_from_environment;
    char profile[256], credentials_file[PATH_MAX], config_file[PATH_MAX];
    char endpoint_variable[1024];
} aws_config;

collate_status aws_read(aws_config *config, collate_error *error);
/* Reads the keys again. True if there are new ones. */
bool aws_renew(aws_config *config);
/* False, with nothing changed, for a name that could not be part of a host's. */
bool aws_set_region(aws_config *config, const char *region);
