#include "io/http/aws.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"

/* Keeps the first value that it is given, so sources are asked in their order of precedence. */
#define FILL(member, value) fill(member, sizeof(member), value)

static void fill(char *into, size_t size, const char *value) {
    if (!*into && value)
        snprintf(into, size, "%s", value);
}

static const char *variable(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

/* ---- The files ------------------------------------------------------------------------------- */

/* What we use of one section. */
typedef struct {
    bool exists;
    aws_keys keys;
    char region[64], endpoint[1024], s3_endpoint[1024], addressing[16], services[256];
    char ca_bundle[PATH_MAX];
    const char *unused_way;
} section;

static char *trim(char *text) {
    text += strspn(text, " \t");
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

static void take_setting(section *self, const char *key, const char *value) {
    static const char *const ways[] = {"role_arn", "credential_process", "sso_session",
                                       "sso_start_url", "login_session"};
    if (strcasecmp(key, "aws_access_key_id") == 0)
        FILL(self->keys.id, value);
    else if (strcasecmp(key, "aws_secret_access_key") == 0)
        FILL(self->keys.secret, value);
    else if (strcasecmp(key, "aws_session_token") == 0)
        FILL(self->keys.token, value);
    else if (strcasecmp(key, "region") == 0)
        FILL(self->region, value);
    else if (strcasecmp(key, "endpoint_url") == 0)
        FILL(self->endpoint, value);
    else if (strcasecmp(key, "services") == 0)
        FILL(self->services, value);
    else if (strcasecmp(key, "ca_bundle") == 0)
        FILL(self->ca_bundle, value);
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        if (strcasecmp(key, ways[i]) == 0)
            self->unused_way = ways[i];
}

static void take_s3_setting(section *self, const char *key, const char *value) {
    if (strcasecmp(key, "endpoint_url") == 0)
        FILL(self->s3_endpoint, value);
    else if (strcasecmp(key, "addressing_style") == 0)
        FILL(self->addressing, value);
}

/* [NAME], or with a kind [KIND NAME]. The default profile can go without its kind. */
static bool is_heading_of(char *line, const char *kind, const char *name) {
    line[strcspn(line, "]")] = '\0';
    char *words = trim(line + 1);
    size_t length = strlen(kind);
    if (length > 0 && strncmp(words, kind, length) == 0 && isblank((unsigned char)words[length]))
        words = trim(words + length);
    else if (length > 0 && (strcmp(kind, "profile") != 0 || strcmp(name, "default") != 0))
        return false;
    if (words[0] == '"' && strlen(words) > 1) {
        words[strlen(words) - 1] = '\0';
        words++;
    }
    return strcmp(words, name) == 0;
}

/* A key with no value, such as `s3 =`, heads the lines that are indented further than it is. */
static collate_status read_section(const char *path, const char *kind, const char *name,
                                   section *self, collate_error *error) {
    FILE *file = fopen(path, "re");
    if (!file && (errno == ENOENT || errno == ENOTDIR))
        return COLLATE_OK;
    if (!file)
        return FAIL_ERRNO(error, "cannot read %s", path);
    bool is_inside = false, is_under_s3 = false;
    ptrdiff_t head_indent = PTRDIFF_MAX;
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, file) > 0;) {
        char *key = trim(line), *equals = strchr(key, '=');
        if (*key == '[') {
            is_inside = is_heading_of(key, kind, name);
            self->exists |= is_inside;
            head_indent = PTRDIFF_MAX;
        } else if (is_inside && equals && *key != '#' && *key != ';') {
            *equals = '\0';
            const char *value = trim(equals + 1);
            if (key - line <= head_indent) {
                take_setting(self, trim(key), value);
                head_indent = *value ? PTRDIFF_MAX : key - line;
                is_under_s3 = strcmp(key, "s3") == 0;
            } else if (is_under_s3) {
                take_s3_setting(self, trim(key), value);
            }
        }
    }
    free(line);
    fclose(file);
    return COLLATE_OK;
}

/* Keys are taken from one file as a set, so that a token never goes with another's id. */
static collate_status read_profile(const aws_config *config, section *profile,
                                   collate_error *error) {
    *profile = (section){0};
    TRY(read_section(config->credentials_file, "", config->profile, profile, error));
    aws_keys first = profile->keys;
    TRY(read_section(config->config_file, "profile", config->profile, profile, error));
    if (*first.id)
        profile->keys = first;
    return COLLATE_OK;
}

static void find_file(const char *name, const char *usual, char *into) {
    const char *path = variable(name) ? variable(name) : usual, *home = variable("HOME");
    if (home && strncmp(path, "~/", 2) == 0)
        snprintf(into, PATH_MAX, "%s%s", home, path + 1);
    else if (path[0] == '/' || !realpath(path, into)) /* the directory may change meanwhile */
        snprintf(into, PATH_MAX, "%s", path);
}

/* ---- The whole ------------------------------------------------------------------------------- */

static aws_keys keys_of_environment(void) {
    aws_keys keys = {0};
    FILL(keys.id, variable("AWS_ACCESS_KEY_ID"));
    FILL(keys.secret, variable("AWS_SECRET_ACCESS_KEY"));
    FILL(keys.token, variable("AWS_SESSION_TOKEN"));
    return keys;
}

static const char *endpoint_of_environment(void) {
    const char *own = variable("AWS_ENDPOINT_URL_S3"), *general = variable("AWS_ENDPOINT_URL");
    if (own)
        return own;
    return general ? general : "";
}

/* They go into headers, which a line break would end. */
static bool are_usable(const aws_keys *keys) {
    const char *parts[] = {keys->id, keys->secret, keys->token};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        for (const char *at = parts[i]; *at; at++)
            if ((unsigned char)*at < ' ')
                return false;
    return *keys->id && *keys->secret;
}

bool aws_set_region(aws_config *config, const char *region) {
    size_t length =
        strspn(region, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
    if (length == 0 || region[length] || length >= sizeof config->region)
        return false;
    memcpy(config->region, region, length + 1);
    return true;
}

static collate_status choose_keys(aws_config *config, const section *profile,
                                  collate_error *error) {
    config->keys = keys_of_environment();
    config->is_from_environment = *config->keys.id;
    if (!config->is_from_environment) {
        config->keys = profile->keys;
        config->unused_way = profile->unused_way;
    }
    if (!*config->keys.id && variable("AWS_WEB_IDENTITY_TOKEN_FILE"))
        config->unused_way = "AWS_WEB_IDENTITY_TOKEN_FILE";
    if (!*config->keys.id || are_usable(&config->keys))
        return COLLATE_OK;
    if (config->is_from_environment)
        return REFUSE(error, "AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not, or one "
                             "of the AWS variables has a line break in it");
    return REFUSE(error,
                  "the AWS profile \"%s\" has an aws_access_key_id, but no usable "
                  "aws_secret_access_key",
                  config->profile);
}

static collate_status choose_place(aws_config *config, const section *profile,
                                   collate_error *error) {
    section services = {0};
    if (*profile->services)
        TRY(read_section(config->config_file, "services", profile->services, &services, error));
    FILL(config->endpoint_variable, endpoint_of_environment());
    FILL(config->endpoint, endpoint_of_environment());
    FILL(config->endpoint, services.s3_endpoint);
    FILL(config->endpoint, profile->s3_endpoint);
    FILL(config->endpoint, profile->endpoint);
    FILL(config->addressing, profile->addressing);
    FILL(config->ca_bundle, variable("AWS_CA_BUNDLE"));
    FILL(config->ca_bundle, profile->ca_bundle);
    char region[256] = "";
    FILL(region, variable("AWS_REGION"));
    FILL(region, variable("AWS_DEFAULT_REGION"));
    FILL(region, profile->region);
    FILL(region, "us-east-1");
    if (!aws_set_region(config, region))
        return REFUSE(error, "\"%s\" is not the name of an AWS region", region);
    return COLLATE_OK;
}

collate_status aws_read(aws_config *config, collate_error *error) {
    *config = (aws_config){0};
    FILL(config->profile, variable("AWS_PROFILE"));
    FILL(config->profile, variable("AWS_DEFAULT_PROFILE"));
    FILL(config->profile, "default");
    find_file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", config->credentials_file);
    find_file("AWS_CONFIG_FILE", "~/.aws/config", config->config_file);
    section profile;
    TRY(read_profile(config, &profile, error));
    if (!profile.exists && strcmp(config->profile, "default") != 0)
        return REFUSE(error, "the AWS profile \"%s\" is in neither %s nor %s", config->profile,
                      config->credentials_file, config->config_file);
    TRY(choose_keys(config, &profile, error));
    return choose_place(config, &profile, error);
}

/* Variables that name another store by now hold that store's keys, which this one must not see. */
bool aws_renew(aws_config *config) {
    section profile = {0};
    if (!config->is_from_environment && read_profile(config, &profile, NULL) != COLLATE_OK)
        return false;
    if (config->is_from_environment &&
        strcmp(endpoint_of_environment(), config->endpoint_variable) == 0)
        profile.keys = keys_of_environment();
    if (!are_usable(&profile.keys) || memcmp(&profile.keys, &config->keys, sizeof(aws_keys)) == 0)
        return false;
    config->keys = profile.keys;
    return true;
}
