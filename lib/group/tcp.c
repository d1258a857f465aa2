/* The side of the TCP rendezvous that calls rank 0. */
#include "group/tcp.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define CONNECT_SECONDS 5.0 /* then the master's next address gets its turn */
#define GRACE_SECONDS 2.0   /* for a verdict that rank 0 sends at our deadline */

collate_status tcp_resolve(const master *master, struct addrinfo **addresses,
                           collate_error *error) {
    char port[16];
    snprintf(port, sizeof port, "%d", master->port);
    struct addrinfo wanted = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    int result = getaddrinfo(master->address, port, &wanted, addresses);
    if (result != 0)
        return FAIL(error, COLLATE_ERROR_GROUP, "cannot look up the master's address \"%s\": %s",
                    master->address, gai_strerror(result));
    return COLLATE_OK;
}

int tcp_socket(const struct addrinfo *address) {
    return socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int tcp_wait_milliseconds(const deadline *deadline) {
    return (int)ceil(1e3 * fmin(deadline_left(deadline), 0.1));
}

bool tcp_is_cancelled(const rendezvous *call) {
    return call->is_cancelled && call->is_cancelled(call->context);
}

/* These three leave the cause in errno. */
static bool await(const rendezvous *call, int socket, short event, const deadline *deadline) {
    struct pollfd watched = {.fd = socket, .events = event};
    do {
        int ready = poll(&watched, 1, tcp_wait_milliseconds(deadline));
        if (ready > 0 || (ready < 0 && errno != EINTR))
            return ready > 0;
    } while (deadline_left(deadline) > 0 && !tcp_is_cancelled(call));
    errno = ETIMEDOUT;
    return false;
}

static bool connect_to(const rendezvous *call, int socket, const struct addrinfo *address) {
    deadline soon = deadline_in(fmin(deadline_left(&call->deadline), CONNECT_SECONDS));
    int code;
    socklen_t size = sizeof code;
    if ((connect(socket, address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS) ||
        !await(call, socket, POLLOUT, &soon) ||
        getsockopt(socket, SOL_SOCKET, SO_ERROR, &code, &size) != 0)
        return false;
    errno = code;
    return code == 0;
}

static bool receive(const rendezvous *call, int socket, void *into, size_t size) {
    deadline late = {call->deadline.start, call->deadline.end + GRACE_SECONDS};
    for (size_t got = 0; got < size;) {
        if (!await(call, socket, POLLIN, &late))
            return false;
        ssize_t more = recv(socket, (char *)into + got, size - got, 0);
        if (more == 0)
            errno = ECONNRESET;
        if (more <= 0 && errno != EAGAIN && errno != EINTR)
            return false;
        got += more > 0 ? (size_t)more : 0;
    }
    return true;
}

/* The hello is small enough for any new socket's buffer. */
static collate_status greet(const rendezvous *call, int socket, const struct addrinfo *address,
                            collate_error *error) {
    if (!connect_to(call, socket, address))
        return FAIL_ERRNO(error, "cannot connect");
    tcp_hello hello = {.milliseconds_left = (int64_t)(1e3 * deadline_left(&call->deadline)),
                       .entry = call->own};
    memcpy(hello.magic, TCP_MAGIC, sizeof hello.magic);
    memcpy(hello.job, call->master->job, sizeof hello.job);
    char answer = 0;
    if (send(socket, &hello, sizeof hello, MSG_NOSIGNAL) != sizeof hello ||
        !receive(call, socket, &answer, 1))
        return FAIL_ERRNO(error, "something listens there, but does not answer");
    if (answer != ADMITTED)
        return FAIL(error, COLLATE_ERROR_GROUP, "the port belongs to another %s",
                    answer == REFUSED ? "job or attempt" : "program");
    return COLLATE_OK;
}

/* A socket on which rank 0 has admitted us, or -1. */
static int knock(const rendezvous *call, collate_error *cause) {
    struct addrinfo *addresses;
    if (tcp_resolve(call->master, &addresses, cause) != COLLATE_OK)
        return -1;
    int socket = -1;
    for (const struct addrinfo *each = addresses; each && socket < 0; each = each->ai_next) {
        collate_error failure;
        socket = tcp_socket(each);
        collate_status status = socket < 0 ? FAIL_ERRNO(&failure, "cannot make a socket")
                                           : greet(call, socket, each, &failure);
        if (status == COLLATE_OK)
            break;
        if (status == COLLATE_ERROR_GROUP || cause->status != COLLATE_ERROR_GROUP)
            *cause = failure; /* an answer says more than silence does */
        if (socket >= 0)
            close(socket);
        socket = -1;
    }
    freeaddrinfo(addresses);
    return socket;
}

/* Every failure to get in is tried again: rank 0 or its name may be late, and an earlier attempt's
 * rank 0 may still hold the port. */
static collate_status visit(rendezvous *call, collate_error *error) {
    const master *master = call->master;
    collate_error cause = {0};
    int socket;
    while ((socket = knock(call, &cause)) < 0)
        if (tcp_is_cancelled(call) || !deadline_pause_long(&call->deadline))
            return FAIL(error, COLLATE_ERROR_GROUP,
                        "start-up timed out: rank 0 never came to %s port %d (%s). Look at its "
                        "output, and check master_addr.",
                        master->address, master->port, cause.message);
    bool received = receive(call, socket, &call->verdict, sizeof call->verdict);
    if (!received)
        error_set(error, COLLATE_ERROR_GROUP, "rank 0 at %s %s during start-up", master->address,
                  errno == ETIMEDOUT ? "stopped answering" : "left");
    close(socket);
    return received ? rendezvous_accept(&call->verdict, error) : COLLATE_ERROR_GROUP;
}

collate_status rendezvous_by_tcp(rendezvous *call, collate_error *error) {
    TRY(master_check(call->master, error));
    return call->own.rank == 0 ? tcp_host(call, error) : visit(call, error);
}
