#include "io/http/transfer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/machine.h"
#include "base/size.h"

enum { MOST_DETOURS = 8, SOCKET_READ_BYTES = 128 << 10 };

/* SHA-256 of no bytes. S3 wants the header even on a GET, and libcurl adds it only from 8.1 on. */
#define EMPTY_PAYLOAD "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

typedef struct try_state {
    struct curl_slist *headers;
    int signer;           /* the folder's, when this was signed */
    int64_t from;         /* the first byte that was asked for */
    int64_t first, total; /* of Content-Range, or -1 */
    bool is_not_the_range;
    char region[64];
    char body[512]; /* the start of an error's */
    char detail[CURL_ERROR_SIZE];
} try_state;

static long status_of(const transfer *self) {
    long status = 0;
    curl_easy_getinfo(self->easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

/* ---- Sending and receiving ------------------------------------------------------------------- */

static const char *value_of(const char *line, const char *name) {
    size_t length = strlen(name);
    if (strncasecmp(line, name, length) != 0 || line[length] != ':')
        return NULL;
    return line + length + 1 + strspn(line + length + 1, " \t");
}

static int64_t number_after(const char *text, char mark) {
    const char *at = strchr(text, mark);
    return at && at[1] >= '0' && at[1] <= '9' ? strtoll(at + 1, NULL, 10) : -1;
}

static size_t on_header(char *data, size_t size, size_t count, void *context) {
    transfer *self = context;
    try_state *now = self->current;
    char line[128];
    snprintf(line, sizeof line, "%.*s", (int)size_min((int64_t)(size * count), sizeof line), data);
    line[strcspn(line, "\r\n")] = '\0';
    const char *range = value_of(line, "Content-Range");
    const char *region = value_of(line, "x-amz-bucket-region");
    if (range) { /* bytes FIRST-LAST/TOTAL, with a star for what is not known */
        now->first = number_after(range, ' ');
        now->total = number_after(range, '/');
    }
    if (region)
        snprintf(now->region, sizeof now->region, "%.63s", region);
    return size * count;
}

/* A server may answer 200 if the range is all of the file. */
static bool sends_the_range(const transfer *self) {
    const try_state *now = self->current;
    curl_off_t length = -1;
    if (status_of(self) == 206)
        return now->first == now->from;
    curl_easy_getinfo(self->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    return status_of(self) == 200 && now->from == 0 && length == self->bytes;
}

/* Taking nothing ends the try, which spares us a whole shard from a server that ignores ranges. */
static size_t on_body(char *data, size_t size, size_t count, void *context) {
    transfer *self = context;
    try_state *now = self->current;
    long status = status_of(self);
    size_t bytes = size * count, used = strlen(now->body);
    if (status >= 300) {
        memcpy(now->body + used, data,
               (size_t)size_min((int64_t)bytes, (int64_t)(sizeof now->body - 1 - used)));
        return bytes;
    }
    now->is_not_the_range = !sends_the_range(self) || (int64_t)bytes > self->bytes - self->received;
    if (now->is_not_the_range)
        return 0;
    memcpy(self->data + self->received, data, bytes);
    self->received += (int64_t)bytes;
    self->last_heard = machine_seconds();
    return bytes;
}

static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *to) {
    (void)context, (void)purpose;
    return socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
}

static bool add_header(try_state *now, const char *line) {
    struct curl_slist *longer = curl_slist_append(now->headers, line);
    if (longer)
        now->headers = longer;
    return longer;
}

static bool sign(transfer *self) {
    const aws_config *aws = &self->folder->address.aws;
    char scope[128], token[sizeof aws->keys.token + 32];
    snprintf(scope, sizeof scope, "aws:amz:%s:s3", aws->region);
    snprintf(token, sizeof token, "x-amz-security-token: %s", aws->keys.token);
    return add_header(self->current, "x-amz-content-sha256: " EMPTY_PAYLOAD) &&
           (!*aws->keys.token || add_header(self->current, token)) &&
           !curl_easy_setopt(self->easy, CURLOPT_HTTPHEADER, self->current->headers) &&
           !curl_easy_setopt(self->easy, CURLOPT_AWS_SIGV4, scope) &&
           !curl_easy_setopt(self->easy, CURLOPT_USERNAME, aws->keys.id) &&
           !curl_easy_setopt(self->easy, CURLOPT_PASSWORD, aws->keys.secret);
}

static bool aim(transfer *self) {
    const address *address = &self->folder->address;
    CURL *easy = self->easy;
    char range[48];
    snprintf(range, sizeof range, "%" PRId64 "-%" PRId64, self->current->from,
             self->offset + self->bytes - 1);
    file_url own = address_of_file(address, self->name);
    if (*address->ca_file || *address->ca_folder) {
        /* Not every TLS library takes a folder. */
        curl_easy_setopt(easy, CURLOPT_CAPATH, *address->ca_folder ? address->ca_folder : NULL);
        if (curl_easy_setopt(easy, CURLOPT_CAINFO, *address->ca_file ? address->ca_file : NULL))
            return false;
    }
    const char *url = self->redirect ? self->redirect : own.text;
    return !curl_easy_setopt(easy, CURLOPT_URL, url) &&
           !curl_easy_setopt(easy, CURLOPT_PROXY,
                             url_is_https(url) ? address->https_proxy : address->http_proxy) &&
           !curl_easy_setopt(easy, CURLOPT_NOPROXY, address->no_proxy) &&
           !curl_easy_setopt(easy, CURLOPT_RANGE, range) &&
           !curl_easy_setopt(easy, CURLOPT_USERAGENT, "libcollate/" COLLATE_VERSION) &&
           (self->redirect || !*address->aws.keys.id || sign(self));
}

collate_status transfer_begin_try(transfer *self, collate_error *error) {
    if (!self->data)
        self->data = malloc((size_t)self->bytes);
    CURL *easy = self->easy = curl_easy_init();
    self->current = malloc(sizeof *self->current);
    if (self->current)
        *self->current = (try_state){.signer = self->folder->signer,
                                     .from = self->offset + self->received,
                                     .first = -1,
                                     .total = -1};
    if (!self->data || !easy || !self->current || !aim(self))
        return FAIL_MEMORY(error);
    self->last_heard = machine_seconds();
    /* Over HTTP/2 all requests would share one connection, and with it one window and one host. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, (long)self->folder->address.is_s3);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE,
                     (long)size_min(self->bytes + 4096, SOCKET_READ_BYTES));
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, self->current->detail);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, self);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, self);
#if LIBCURL_VERSION_NUM >= 0x075700
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* or cancelling waits for a name server */
#endif
    return COLLATE_OK;
}

void transfer_drop_try(transfer *self) {
    curl_easy_cleanup(self->easy);
    if (self->current)
        curl_slist_free_all(self->current->headers);
    free(self->current);
    self->easy = NULL;
    self->current = NULL;
}

void transfer_free(transfer *self) {
    free(self->redirect);
    free(self->data);
}

/* ---- What came of it ------------------------------------------------------------------------- */

#define GIVE_UP(error, ...) (error_set(error, COLLATE_ERROR_IO, __VA_ARGS__), TRY_FAILED)

/* libcurl's words for a proxy that it cannot use quote the variable, with any password in it. */
static try_outcome judge_connection(const transfer *self, CURLcode code, collate_error *error) {
    const char *detail = self->current->detail;
    if (!*detail || strstr(detail, "://") || strchr(detail, '@'))
        detail = curl_easy_strerror(code);
    error_set(error, COLLATE_ERROR_IO, "%s", detail);
    switch (code) {
    case CURLE_OPERATION_TIMEDOUT:
        error_set(error, COLLATE_ERROR_IO, "timed out: the server sent nothing for %.0f s",
                  machine_seconds() - self->last_heard);
        return TRY_AGAIN_LATER;
    case CURLE_PARTIAL_FILE:
        error_prefix(error, "the answer was cut short");
        return TRY_AGAIN_LATER;
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_WEIRD_SERVER_REPLY:
        error_prefix(error, "the connection was lost");
        return TRY_AGAIN_LATER;
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
        error_prefix(error, "cannot reach the server");
        return TRY_UNREACHED;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        error_prefix(error, "the server's certificate is not trusted");
        error_append(error, ". For an authority of your own, name its certificate in %s",
                     self->folder->address.is_s3 ? "AWS_CA_BUNDLE" : "CURL_CA_BUNDLE");
        if (*self->folder->address.ca_file)
            error_append(error, ". Those in %s were tried", self->folder->address.ca_file);
        return TRY_FAILED;
    case CURLE_OUT_OF_MEMORY: error->status = COLLATE_ERROR_MEMORY; return TRY_FAILED;
    default: return TRY_FAILED;
    }
}

static try_outcome judge_data(transfer *self, CURLcode code, collate_error *error) {
    const try_state *now = self->current;
    if (status_of(self) != 206 && !sends_the_range(self) &&
        (code == CURLE_OK || now->is_not_the_range))
        return GIVE_UP(error,
                       "the server ignores ranges: it answered %ld, and not 206 with the bytes "
                       "that were asked for. Serve the folder with one that takes Range requests",
                       status_of(self));
    if (now->is_not_the_range)
        return GIVE_UP(error, "the server sent another range of bytes than was asked for");
    self->file_bytes = now->total;
    int64_t end = self->offset + self->received;
    self->folder->has_answered |= end > now->from;
    if (self->received == self->bytes || end == now->total)
        return TRY_DONE;
    if (code == CURLE_OK && end > now->from) /* a server may send less than the whole range */
        return TRY_AGAIN_NOW;
    return judge_connection(self, code == CURLE_OK ? CURLE_PARTIAL_FILE : code, error);
}

typedef struct {
    char text[64];
} word;

/* Only a word is taken from an error's body, since the rest can echo the request and its token. */
static word word_in(const char *body, const char *tag) {
    word found = {""};
    const char *start = strstr(body, tag);
    if (!start)
        return found;
    start += strlen(tag);
    size_t length =
        strspn(start, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-");
    if (length < sizeof found.text && start[length] == '<')
        memcpy(found.text, start, length);
    return found;
}

static bool is_among(const char *code, const char *const *codes) {
    while (*codes && strcmp(code, *codes) != 0)
        codes++;
    return *codes;
}

/* Whether there is now another region or another key to sign with than this try had. */
static bool can_sign_anew(transfer *self) {
    http_folder *folder = self->folder;
    aws_config *aws = &folder->address.aws;
    const try_state *now = self->current;
    if (!folder->address.is_s3 || self->redirect)
        return false;
    word stated = word_in(now->body, "<Region>");
    const char *region = *now->region ? now->region : stated.text;
    if (now->signer == folder->signer &&
        ((strcmp(region, aws->region) != 0 && aws_set_region(aws, region)) || aws_renew(aws)))
        folder->signer++;
    return now->signer != folder->signer;
}

/* The new place gets neither a signature nor a token, and no message shows its URL, which is often
 * a signed one. */
static try_outcome follow(transfer *self, collate_error *error) {
    const char *from = NULL, *to = NULL;
    curl_easy_getinfo(self->easy, CURLINFO_EFFECTIVE_URL, &from);
    curl_easy_getinfo(self->easy, CURLINFO_REDIRECT_URL, &to);
    if (!to || !url_is_http(to))
        return GIVE_UP(error,
                       "the server answered %ld, a redirect that leads to no http or https "
                       "address",
                       status_of(self));
    if (url_is_https(from) && !url_is_https(to))
        return GIVE_UP(error, "the server redirects from https to http, which is not followed");
    free(self->redirect);
    self->redirect = strdup(to);
    return self->redirect ? TRY_AGAIN_NOW : judge_connection(self, CURLE_OUT_OF_MEMORY, error);
}

static void advise_on_keys(const transfer *self, collate_error *error) {
    const aws_config *aws = &self->folder->address.aws;
    if (self->redirect)
        error_append(error, ", after a redirect, which gets no credentials");
    else if (!self->folder->address.is_s3)
        error_append(error, ". Only s3:// addresses are sent credentials");
    else if (!*aws->keys.id)
        error_append(error, ". No credentials were found. Set AWS_ACCESS_KEY_ID and "
                            "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE");
    else if (aws->is_from_environment)
        error_append(error, ", with the credentials of the variable AWS_ACCESS_KEY_ID");
    else
        error_append(error, ", with the credentials of the profile \"%s\"", aws->profile);
    if (aws->unused_way)
        error_append(error,
                     ". libcollate does not follow %s; `aws configure export-credentials "
                     "--format env` prints the keys that it leads to",
                     aws->unused_way);
}

static try_outcome judge_status(transfer *self, long status, collate_error *error) {
    static const char *const expired[] = {"ExpiredToken", "TokenRefreshRequired", NULL};
    static const char *const unknown[] = {"InvalidAccessKeyId", "InvalidToken", "InvalidTokenId",
                                          NULL};
    const http_folder *folder = self->folder;
    word code = word_in(self->current->body, "<Code>");
    error_set(error, COLLATE_ERROR_IO, "the server answered %ld%s%s", status, *code.text ? " " : "",
              code.text);
    if (status == 408 || status == 429 || (status >= 500 && status != 501) ||
        strcmp(code.text, "RequestTimeout") == 0) {
        curl_off_t seconds = 0;
        curl_easy_getinfo(self->easy, CURLINFO_RETRY_AFTER, &seconds);
        self->asked_pause = (double)seconds;
        return TRY_AGAIN_LATER;
    }
    if (status == 404 || status == 410) {
        error->status = COLLATE_ERROR_NOT_FOUND;
        error_prefix(error, "missing");
        return TRY_FAILED;
    }
    if (++self->detours > MOST_DETOURS) {
        error_prefix(error, "too many redirects");
        return TRY_FAILED;
    }
    if (can_sign_anew(self))
        return TRY_AGAIN_NOW;
    if (status < 400)
        return follow(self, error);
    /* Some stores forget temporary keys that have run out. Whatever renews them may just be late.
     */
    bool is_unknown = is_among(code.text, unknown);
    bool has_expired = is_among(code.text, expired) ||
                       (is_unknown && folder->has_answered && *folder->address.aws.keys.token);
    if (!has_expired && !is_unknown && status != 401 && status != 403)
        return TRY_FAILED;
    error_prefix(error, has_expired ? "the credentials have expired" : "forbidden");
    advise_on_keys(self, error);
    if (strcmp(code.text, "AccessDenied") == 0)
        error_append(error,
                     ". S3 also says this of a missing file, if the bucket may not be listed");
    return has_expired && folder->has_answered ? TRY_AGAIN_LATER : TRY_FAILED;
}

static try_outcome judge(transfer *self, CURLcode code, collate_error *error) {
    long status = status_of(self);
    if (status == 416) { /* the file ends before the range begins */
        self->file_bytes = self->current->total;
        return TRY_DONE;
    }
    if (status >= 200 && status < 300)
        return judge_data(self, code, error);
    if (status >= 300)
        return judge_status(self, status, error);
    return judge_connection(self, code, error);
}

try_outcome transfer_judge_try(transfer *self, CURLcode code, collate_error *error) {
    self->asked_pause = 0;
    try_outcome outcome = judge(self, code, error);
    if (outcome != TRY_AGAIN_NOW) { /* a signed link may have run out by the next try */
        free(self->redirect);
        self->redirect = NULL;
        self->detours = 0;
    }
    return outcome;
}
