#include "io/http/engine.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/size.h"
#include "base/thread.h"

/* The first batch would come late if it shared the line with all that follows it. So there are few
 * seats at first, unless the requests are small, and each answer adds one. */
enum {
    FIRST_SEATS = 64,
    MOST_SEATS = 1024,
    FEW_BYTES = 8 << 20
}; /* For each request libcurl goes through all connections of its multi handle, so there are
      several. */
enum { LANE_SEATS = 64, LANES = MOST_SEATS / LANE_SEATS };

#define FIRST_PAUSE 0.05 /* these are seconds */
#define LONGEST_PAUSE 10.0
#define LONGEST_SILENCE 15.0
#define FIRST_CONTACT 3.0 /* for which a server that never answered is tried: it may be a typo */
#define LONGEST_JOIN 0.25
#define ROUND 0.02 /* between looks at the pauses and the silences */

typedef enum { QUEUED, URGENT, SEATED, DONE } request_state;

typedef struct {
    CURLM *multi;
    int epoll_fd, number; /* the engine's; its own position there */
    int seated_count;
    double due; /* of libcurl's timer */
} lane;

struct http_request {
    TAILQ_ENTRY(http_request) link; /* in the engine's list for its state */
    request_state state;
    atomic_bool is_released;
    pthread_cond_t done;
    /* The engine's while it is seated: */
    lane *lane;
    transfer transfer;
    int failures; /* since it last received something */
    int64_t received_before;
    double first_failure, next_try;
    collate_error error;
};

typedef TAILQ_HEAD(, http_request) request_list;

typedef struct {
    pthread_t thread;
    request_list queued, urgent;
    bool is_stopping;
    int wake_fd;
    /* The thread's own: */
    request_list seated; /* a request keeps its seat while it pauses, which slows the others too */
    int seated_count, seats, most_seats;
    int64_t seated_bytes;
    lane lanes[LANES];
    int epoll_fd;
    double round_due;
    unsigned short random[3];
} engine;

/* Held while the thread is inside libcurl, so that neither a fork nor an exit finds it there. */
static pthread_mutex_t curl_lock = PTHREAD_MUTEX_INITIALIZER;
/* Guards what follows, the two queues and each request's state. It is taken inside the other. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static engine *running;
static int folder_count;
static atomic_bool is_exiting;

static struct timespec time_in(clockid_t clock, double seconds) {
    struct timespec now;
    clock_gettime(clock, &now);
    int64_t nanoseconds = now.tv_nsec + (int64_t)(seconds * 1e9);
    return (struct timespec){now.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

static void leave_folder(http_folder *folder) {
    if (--folder->users > 0)
        return;
    explicit_bzero(&folder->address.aws.keys, sizeof folder->address.aws.keys);
    free(folder);
}

static void free_request(http_request *request) {
    transfer_free(&request->transfer);
    leave_folder(request->transfer.folder);
    pthread_cond_destroy(&request->done);
    free(request);
}

/* ---- Tries and retries ----------------------------------------------------------------------- */

static void drop_try(http_request *request) {
    if (request->transfer.easy)
        curl_multi_remove_handle(request->lane->multi, request->transfer.easy);
    transfer_drop_try(&request->transfer);
}

static void finish(engine *self, http_request *request, collate_status status) {
    drop_try(request);
    request->error.status = status;
    TAILQ_REMOVE(&self->seated, request, link);
    self->seated_count--;
    request->lane->seated_count--;
    self->seated_bytes -= request->transfer.bytes;
    if (status == COLLATE_OK && self->seats < self->most_seats)
        self->seats++;
    pthread_mutex_lock(&lock);
    request->state = DONE;
    bool is_released = request->is_released;
    pthread_cond_broadcast(&request->done);
    pthread_mutex_unlock(&lock);
    if (is_released)
        free_request(request);
}

static void begin_try(engine *self, http_request *request) {
    collate_status status = transfer_begin_try(&request->transfer, &request->error);
    if (status == COLLATE_OK &&
        (curl_easy_setopt(request->transfer.easy, CURLOPT_PRIVATE, request) != CURLE_OK ||
         curl_multi_add_handle(request->lane->multi, request->transfer.easy) != CURLM_OK))
        status = FAIL_MEMORY(&request->error);
    if (status != COLLATE_OK)
        finish(self, request, status);
}

/* The pauses double, and are drawn so that ranks do not come back together. */
static void try_later(engine *self, http_request *request, double patience) {
    double now = machine_seconds();
    if (request->failures == 0 || request->transfer.received > request->received_before) {
        request->failures = 0;
        request->first_failure = now;
        request->received_before = request->transfer.received;
    }
    double pause = fmin(ldexp(FIRST_PAUSE, (int)size_min(request->failures++, 16)), LONGEST_PAUSE);
    pause = fmax(pause * (0.5 + erand48(self->random) / 2), request->transfer.asked_pause);
    request->next_try = fmin(now + pause, request->first_failure + patience);
    if (now < request->first_failure + patience)
        return;
    error_append(&request->error, ". Gave up after %d %s in %.1f s", request->failures,
                 request->failures == 1 ? "try" : "tries", now - request->first_failure);
    if (patience == request->transfer.folder->retry_seconds)
        error_append(&request->error, " (option retry_seconds)");
    finish(self, request, COLLATE_ERROR_IO);
}

static void end_try(engine *self, http_request *request, CURLcode code) {
    const http_folder *folder = request->transfer.folder;
    try_outcome outcome = transfer_judge_try(&request->transfer, code, &request->error);
    drop_try(request);
    if (outcome == TRY_DONE)
        finish(self, request, COLLATE_OK);
    else if (outcome == TRY_FAILED)
        finish(self, request, request->error.status);
    else if (outcome == TRY_AGAIN_NOW)
        begin_try(self, request);
    else if (outcome == TRY_UNREACHED && !folder->has_answered)
        try_later(self, request, fmin(folder->retry_seconds, FIRST_CONTACT));
    else
        try_later(self, request, folder->retry_seconds);
}

static double longest_silence(const http_folder *folder) {
    if (folder->retry_seconds == 0)
        return LONGEST_SILENCE;
    return fmin(fmax(folder->retry_seconds / 4, 2), LONGEST_SILENCE);
}

static void go_round(engine *self, double now) {
    for (http_request *each = TAILQ_FIRST(&self->seated), *next; each; each = next) {
        const transfer *transfer = &each->transfer;
        next = TAILQ_NEXT(each, link);
        if (each->is_released)
            finish(self, each, COLLATE_ERROR_CANCELLED);
        else if (!transfer->easy && now >= each->next_try)
            begin_try(self, each);
        else if (transfer->easy && now - transfer->last_heard > longest_silence(transfer->folder))
            end_try(self, each, CURLE_OPERATION_TIMEDOUT);
    }
    self->round_due = now + ROUND;
}

/* The first lanes are filled first, so that few requests keep to few connections. */
static lane *choose_lane(engine *self) {
    lane *chosen = self->lanes;
    for (lane *each = chosen; each < self->lanes + LANES && chosen->seated_count >= LANE_SEATS;
         each++)
        if (each->seated_count < chosen->seated_count)
            chosen = each;
    return chosen;
}

/* One that is waited for does not need a free seat. */
static http_request *seat_next(engine *self) {
    pthread_mutex_lock(&lock);
    request_list *list = TAILQ_EMPTY(&self->urgent) ? &self->queued : &self->urgent;
    http_request *next = TAILQ_FIRST(list);
    int seats = self->seated_bytes < FEW_BYTES ? self->most_seats : self->seats;
    if (next && next->state == QUEUED && self->seated_count >= seats)
        next = NULL;
    if (next) {
        TAILQ_REMOVE(list, next, link);
        TAILQ_INSERT_TAIL(&self->seated, next, link);
        next->state = SEATED;
        next->lane = choose_lane(self);
        next->lane->seated_count++;
        self->seated_count++;
        self->seated_bytes += next->transfer.bytes;
    }
    pthread_mutex_unlock(&lock);
    return next;
}

/* ---- The thread ------------------------------------------------------------------------------ */

/* A socket that cannot be watched falls silent, and its request is tried again. */
static int on_socket(CURL *easy, curl_socket_t fd, int what, void *context, void *unused) {
    (void)easy, (void)unused;
    const lane *self = context;
    struct epoll_event event = {(what & CURL_POLL_IN ? EPOLLIN : 0U) |
                                    (what & CURL_POLL_OUT ? EPOLLOUT : 0U),
                                {.u64 = (uint64_t)fd * LANES + (uint64_t)self->number}};
    if (what == CURL_POLL_REMOVE)
        epoll_ctl(self->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
    else if (epoll_ctl(self->epoll_fd, EPOLL_CTL_MOD, fd, &event) != 0)
        epoll_ctl(self->epoll_fd, EPOLL_CTL_ADD, fd, &event);
    return 0;
}

static int on_timer(CURLM *multi, long milliseconds, void *context) {
    (void)multi;
    lane *self = context;
    self->due = milliseconds < 0 ? INFINITY : machine_seconds() + (double)milliseconds / 1000;
    return 0;
}

static void end_tries(engine *self, lane *each, double now) {
    int unused;
    if (now >= each->due) {
        each->due = INFINITY;
        curl_multi_socket_action(each->multi, CURL_SOCKET_TIMEOUT, 0, &unused);
    }
    for (const CURLMsg *news; (news = curl_multi_info_read(each->multi, &unused));) {
        char *request;
        curl_easy_getinfo(news->easy_handle, CURLINFO_PRIVATE, &request);
        end_try(self, (http_request *)(void *)request, news->data.result);
    }
}

static void take_turn(engine *self, const struct epoll_event *events, int count) {
    int unused;
    eventfd_t wakes;
    for (const struct epoll_event *event = events; event < events + count; event++) {
        int fd = (int)(event->data.u64 / LANES);
        if (fd == self->wake_fd)
            eventfd_read(fd, &wakes);
        else
            curl_multi_socket_action(self->lanes[event->data.u64 % LANES].multi, fd, 0, &unused);
    }
    double now = machine_seconds();
    for (int i = 0; i < LANES; i++)
        end_tries(self, &self->lanes[i], now);
    if (now >= self->round_due)
        go_round(self, now);
    for (http_request *next; (next = seat_next(self));)
        begin_try(self, next);
}

static int milliseconds_to_wait(const engine *self) {
    double due = self->seated_count > 0 ? self->round_due : INFINITY;
    for (int i = 0; i < LANES; i++)
        due = fmin(due, self->lanes[i].due);
    return isinf(due) ? -1 : (int)ceil(fmin(fmax(due - machine_seconds(), 0), 60) * 1000);
}

static void free_engine(engine *self) {
    for (int i = 0; i < LANES; i++)
        curl_multi_cleanup(self->lanes[i].multi);
    if (self->epoll_fd >= 0)
        close(self->epoll_fd);
    if (self->wake_fd >= 0)
        close(self->wake_fd);
    free(self);
}

static void *run(void *argument) {
    engine *self = argument;
    for (bool goes_on = true; goes_on;) {
        struct epoll_event events[MOST_SEATS + 1];
        int count =
            epoll_wait(self->epoll_fd, events, COUNT_OF(events), milliseconds_to_wait(self));
        pthread_mutex_lock(&curl_lock);
        pthread_mutex_lock(&lock);
        bool is_stopping = self->is_stopping;
        pthread_mutex_unlock(&lock);
        goes_on = !is_stopping && !is_exiting;
        if (goes_on) {
            take_turn(self, events, (int)size_max(count, 0));
        } else if (!is_exiting) {
            go_round(self, 0); /* all are released by now */
            free_engine(self);
        }
        pthread_mutex_unlock(&curl_lock);
    }
    return NULL;
}

/* The program around us needs most of the descriptors. */
static int count_seats(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur / 4 > MOST_SEATS)
        return MOST_SEATS;
    return (int)size_max((int64_t)limit.rlim_cur / 4, 1);
}

static collate_status prepare(engine *self, collate_error *error) {
    struct epoll_event wake = {EPOLLIN, {.u64 = (uint64_t)self->wake_fd * LANES}};
    if (self->wake_fd < 0 || self->epoll_fd < 0 ||
        epoll_ctl(self->epoll_fd, EPOLL_CTL_ADD, self->wake_fd, &wake) != 0)
        return FAIL_ERRNO(error, "cannot watch connections");
    for (int i = 0; i < LANES; i++) {
        lane *each = &self->lanes[i];
        *each = (lane){curl_multi_init(), self->epoll_fd, i, .due = INFINITY};
        if (!each->multi)
            return FAIL_MEMORY(error);
        curl_multi_setopt(each->multi, CURLMOPT_MAXCONNECTS,
                          (long)size_min(LANE_SEATS, self->most_seats));
        curl_multi_setopt(each->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
        curl_multi_setopt(each->multi, CURLMOPT_SOCKETDATA, each);
        curl_multi_setopt(each->multi, CURLMOPT_TIMERFUNCTION, on_timer);
        curl_multi_setopt(each->multi, CURLMOPT_TIMERDATA, each);
    }
    TAILQ_INIT(&self->queued);
    TAILQ_INIT(&self->urgent);
    TAILQ_INIT(&self->seated);
    self->seats = (int)size_min(FIRST_SEATS, self->most_seats);
    self->random[1] = (unsigned short)getpid();
    self->random[2] = (unsigned short)fmod(machine_seconds() * 1e6, 65536);
    return thread_start(&self->thread, run, self, error);
}

static collate_status launch(collate_error *error) {
    engine *self = malloc(sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
    *self = (engine){.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                     .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
                     .most_seats = count_seats()};
    collate_status status = prepare(self, error);
    if (status == COLLATE_OK)
        running = self;
    else
        free_engine(self);
    return status;
}

/* ---- The process ----------------------------------------------------------------------------- */

static void before_fork(void) {
    pthread_mutex_lock(&curl_lock);
    pthread_mutex_lock(&lock);
}

static void after_fork(void) {
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&curl_lock);
}

/* The connections are the parent's, and closing them properly would end them for it too. */
static void after_fork_in_child(void) {
    running = NULL;
    after_fork();
}

/* It runs before the TLS library's own handler, which frees what the thread is using. */
static void before_exit(void) {
    is_exiting = true;
    pthread_mutex_lock(&curl_lock);
    pthread_mutex_unlock(&curl_lock);
}

static bool is_set_up;

static void set_up(void) {
    is_set_up = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK && atexit(before_exit) == 0 &&
                pthread_atfork(before_fork, after_fork, after_fork_in_child) == 0;
}

collate_status engine_add_folder(http_folder *folder, collate_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    if (!is_set_up)
        return FAIL(error, COLLATE_ERROR_STATE, "libcurl cannot start");
    folder->users = 1;
    pthread_mutex_lock(&lock);
    folder_count++;
    pthread_mutex_unlock(&lock);
    return COLLATE_OK;
}

void engine_close_folder(http_folder *folder) {
    leave_folder(folder);
    pthread_mutex_lock(&lock);
    bool stops = --folder_count == 0 && running;
    pthread_t thread = stops ? running->thread : pthread_self();
    if (stops) {
        running->is_stopping = true;
        eventfd_write(running->wake_fd, 1);
        running = NULL;
    }
    pthread_mutex_unlock(&lock);
    /* Ending a thousand connections can take a while, and needs nothing of the caller's. */
    struct timespec limit = time_in(CLOCK_REALTIME, LONGEST_JOIN);
    if (stops && pthread_timedjoin_np(thread, NULL, &limit) != 0)
        pthread_detach(thread);
}

/* ---- Requests -------------------------------------------------------------------------------- */

collate_status engine_start(http_folder *folder, const char *name, int64_t offset, int64_t bytes,
                            http_request **out, collate_error *error) {
    http_request *request = calloc(1, sizeof *request);
    if (!request)
        return FAIL_MEMORY(error);
    folder->users++;
    request->transfer = (transfer){folder, .offset = offset, .bytes = bytes, .file_bytes = -1};
    snprintf(request->transfer.name, sizeof request->transfer.name, "%s", name);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&request->done, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_lock(&lock);
    collate_status status =
        is_exiting ? FAIL(error, COLLATE_ERROR_STATE, "the process is exiting") : COLLATE_OK;
    if (status == COLLATE_OK && !running)
        status = launch(error);
    if (status == COLLATE_OK) {
        if (TAILQ_EMPTY(&running->queued))
            eventfd_write(running->wake_fd, 1);
        TAILQ_INSERT_TAIL(&running->queued, request, link);
        *out = request;
    }
    pthread_mutex_unlock(&lock);
    if (status != COLLATE_OK)
        free_request(request);
    return status;
}

collate_status engine_wait(http_request *request, double seconds, http_reply *reply,
                           collate_error *error) {
    struct timespec deadline = time_in(CLOCK_MONOTONIC, seconds);
    pthread_mutex_lock(&lock);
    if (request->state == QUEUED) {
        TAILQ_REMOVE(&running->queued, request, link);
        TAILQ_INSERT_TAIL(&running->urgent, request, link);
        request->state = URGENT;
        eventfd_write(running->wake_fd, 1);
    }
    for (int code = 0; request->state != DONE && code == 0 && !is_exiting;)
        code = pthread_cond_timedwait(&request->done, &lock, &deadline);
    bool is_done = request->state == DONE;
    pthread_mutex_unlock(&lock);
    if (!is_done)
        return is_exiting ? FAIL(error, COLLATE_ERROR_STATE, "the process is exiting")
                          : COLLATE_TIMEOUT;
    const transfer *transfer = &request->transfer;
    *reply = (http_reply){transfer->data, transfer->received, transfer->file_bytes};
    if (request->error.status != COLLATE_OK && error)
        *error = request->error;
    return request->error.status;
}

void engine_release(http_request *request) {
    pthread_mutex_lock(&lock);
    request_state state = request->state;
    request->is_released = true;
    if (state == QUEUED)
        TAILQ_REMOVE(&running->queued, request, link);
    if (state == URGENT)
        TAILQ_REMOVE(&running->urgent, request, link);
    pthread_mutex_unlock(&lock);
    if (state != SEATED)
        free_request(request);
}
