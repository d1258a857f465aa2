#include "io/http/address.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/size.h"
#include "base/url.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789"
#define UNRESERVED LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ-._"

bool url_is_https(const char *url) {
    return strncasecmp(url, "https://", 8) == 0;
}

bool url_is_http(const char *url) {
    return url_is_https(url) || strncasecmp(url, "http://", 7) == 0;
}

static void drop_last_slashes(char *text) {
    for (char *end = text + strlen(text); end > text && end[-1] == '/';)
        *--end = '\0';
}

/* A signature is over the path as S3 would encode it, and older libcurls sign it as it is given. So
 * a key has all but its slashes encoded. A URL keeps what it has encoded already. */
static collate_status append_encoded(address *self, const char *text, collate_error *error) {
    const char *plain = self->is_s3 ? UNRESERVED "~/" : UNRESERVED "~/!$&'()*+,;=:@";
    char *out = self->path + strlen(self->path);
    for (const unsigned char *in = (const unsigned char *)text; *in; in++) {
        if (out + 4 > self->path + sizeof self->path)
            return REFUSE(error, "the address is too long");
        if (strchr(plain, *in) ||
            (!self->is_s3 && *in == '%' && isxdigit(in[1]) && isxdigit(in[2])))
            *out++ = (char)*in;
        else
            out += snprintf(out, 4, "%%%02X", *in);
    }
    *out = '\0';
    drop_last_slashes(self->path);
    return COLLATE_OK;
}

static collate_status parse_s3(address *self, const char *bucket, collate_error *error) {
    size_t length = strspn(bucket, UNRESERVED);
    if (length == 0 || length >= sizeof self->bucket || (bucket[length] && bucket[length] != '/'))
        return REFUSE(error, "expected s3://BUCKET/PREFIX");
    memcpy(self->bucket, bucket, length);
    TRY(aws_read(&self->aws, error));
    char *endpoint = self->aws.endpoint;
    drop_last_slashes(endpoint);
    if (*endpoint && (!url_is_http(endpoint) || url_may_hold_secret(endpoint, strlen(endpoint))))
        return REFUSE(error, "AWS_ENDPOINT_URL, or the profile's endpoint_url, must be "
                             "https://HOST or http://HOST, with no password and no query");
    return append_encoded(self, bucket + length, error);
}

/* libcurl parses a bundle once for all connections only if it is not given a folder as well. And
 * the libcurl in a wheel knows only where its own distribution keeps the bundle. */
static void find_certificates(address *self) {
    static const char *const usual[] = {"/etc/ssl/certs/ca-certificates.crt",
                                        "/etc/pki/tls/certs/ca-bundle.crt",
                                        "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
    const char *named[] = {self->aws.ca_bundle, secure_getenv("CURL_CA_BUNDLE"),
                           secure_getenv("SSL_CERT_FILE")};
    const char *file = "", *folder = secure_getenv("SSL_CERT_DIR");
    for (size_t i = 0; !*file && i < COUNT_OF(named); i++)
        file = named[i] ? named[i] : "";
    if (!*file && folder)
        snprintf(self->ca_folder, sizeof self->ca_folder, "%s", folder);
    for (size_t i = 0; !*file && i < COUNT_OF(usual); i++)
        file = access(usual[i], R_OK) == 0 ? usual[i] : "";
    memcpy(self->ca_file, file, strnlen(file, sizeof self->ca_file - 1));
}

/* The first of the variables, which end with NULL, that is set. */
static collate_status copy_variable(char *into, size_t room, const char *const *names,
                                    collate_error *error) {
    for (; *names && !*into; names++) {
        const char *value = secure_getenv(*names);
        if (value && (size_t)snprintf(into, room, "%s", value) >= room)
            return REFUSE(error, "the variable %s is too long", *names);
    }
    return COLLATE_OK;
}

/* As libcurl would, but it does so for each request, on a thread that races with setenv. */
static collate_status find_proxies(address *self, collate_error *error) {
    static const char *const http[] = {"http_proxy", "all_proxy", "ALL_PROXY", NULL};
    static const char *const https[] = {"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY",
                                        NULL};
    static const char *const none[] = {"no_proxy", "NO_PROXY", NULL};
    TRY(copy_variable(self->http_proxy, sizeof self->http_proxy, http, error));
    TRY(copy_variable(self->https_proxy, sizeof self->https_proxy, https, error));
    return copy_variable(self->no_proxy, sizeof self->no_proxy, none, error);
}

collate_status address_parse(address *self, const char *url, collate_error *error) {
    *self = (address){.is_s3 = strncasecmp(url, "s3://", 5) == 0};
    if (!self->is_s3 && !url_is_http(url))
        return REFUSE(error, "only s3://, https:// and http:// are read. For another store with an "
                             "S3 interface, use s3:// and set AWS_ENDPOINT_URL");
    const char *host = strstr(url, "://") + 3, *path = strchrnul(host, '/');
    if (self->is_s3) {
        TRY(parse_s3(self, host, error));
    } else {
        if (path == host || path - url > 512)
            return REFUSE(error, "expected https://HOST/FOLDER");
        memcpy(self->path, url, (size_t)(path - url));
        TRY(append_encoded(self, path, error));
    }
    find_certificates(self);
    return find_proxies(self, error);
}

/* Amazon's certificates cover one label before their own name, so a bucket with a dot goes into
 * the path. Other stores seldom have a name for each bucket. */
static bool has_own_host(const address *self) {
    if (strcmp(self->aws.addressing, "virtual") == 0)
        return true;
    return !*self->aws.endpoint && strcmp(self->aws.addressing, "path") != 0 &&
           !self->bucket[strspn(self->bucket, LOWER "-")];
}

file_url address_of_file(const address *self, const char *name) {
    file_url url;
    if (!self->is_s3) {
        snprintf(url.text, sizeof url.text, "%s/%s", self->path, name);
        return url;
    }
    const aws_config *aws = &self->aws;
    char amazon[128];
    snprintf(amazon, sizeof amazon, "https://s3.%s.amazonaws.com%s", aws->region,
             strncmp(aws->region, "cn-", 3) == 0 ? ".cn" : "");
    const char *endpoint = *aws->endpoint ? aws->endpoint : amazon;
    const char *host = strstr(endpoint, "://") + 3;
    if (has_own_host(self))
        snprintf(url.text, sizeof url.text, "%s://%s.%s%s/%s",
                 url_is_https(endpoint) ? "https" : "http", self->bucket, host, self->path, name);
    else
        snprintf(url.text, sizeof url.text, "%s/%s%s/%s", endpoint, self->bucket, self->path, name);
    return url;
}
