/* Rank 0's side of the TCP rendezvous. */
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "group/tcp.h"

enum { SPARE_SEATS = 64 }; /* for connections that have not shown whose they are */

typedef struct {
    tcp_hello hello;
    size_t received;
    int64_t arrival;
    bool admitted;
} guest;

typedef struct {
    rendezvous *call;
    size_t seats;
    struct pollfd *sockets; /* the listener in seat 0; -1 in a free seat */
    guest *guests;          /* by seat */
    rank_entry *entries;    /* by rank */
    int present;
    int64_t arrivals;
    bool refused, on_loopback;
} host;

static bool is_loopback(const struct sockaddr *address) {
    const struct sockaddr_in *four = (const void *)address;
    const struct sockaddr_in6 *six = (const void *)address;
    return address->sa_family == AF_INET ? ntohl(four->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
                                         : IN6_IS_ADDR_LOOPBACK(&six->sin6_addr);
}

/* Gives 0 or an errno value. */
static int listen_on(host *self, const struct addrinfo *address) {
    int socket = tcp_socket(address), on = 1;
    if (socket < 0)
        return errno;
    if (setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(socket, address->ai_addr, address->ai_addrlen) != 0 ||
        listen(socket, SOMAXCONN) != 0) {
        int code = errno;
        close(socket);
        return code;
    }
    self->sockets[0].fd = socket;
    self->on_loopback = is_loopback(address->ai_addr);
    return 0;
}

/* A port that is taken may be an earlier attempt's, or another job's, and those let go of it. */
static collate_status start_listening(host *self, collate_error *error) {
    const rendezvous *call = self->call;
    struct addrinfo *addresses;
    TRY(tcp_resolve(call->master, &addresses, error));
    int code;
    do {
        code = EADDRNOTAVAIL;
        for (struct addrinfo *each = addresses; each && code && code != EADDRINUSE;
             each = each->ai_next)
            code = listen_on(self, each);
    } while (code == EADDRINUSE && !tcp_is_cancelled(call) && deadline_pause_long(&call->deadline));
    freeaddrinfo(addresses);
    if (code == 0)
        return COLLATE_OK;
    error_set_errno(error, code, "rank 0 on %s cannot listen on %s port %d", call->own.host,
                    call->master->address, call->master->port);
    error_append(error, code == EADDRINUSE
                            ? ". Set master_port, or see that only one process is rank 0."
                            : ". Set MASTER_ADDR, or the option master_addr, to this host.");
    return error_status_of(code);
}

static void vacate(host *self, size_t seat) {
    if (self->sockets[seat].fd >= 0)
        close(self->sockets[seat].fd);
    self->sockets[seat] = (struct pollfd){.fd = -1, .events = POLLIN};
    self->guests[seat] = (guest){0};
}

/* A free seat, else that of the stranger who has waited longest. A rank would try again. */
static size_t find_seat(const host *self) {
    size_t best = 0;
    for (size_t seat = 1; seat < self->seats; seat++)
        if (!self->guests[seat].admitted &&
            (best == 0 || self->guests[seat].arrival < self->guests[best].arrival))
            best = seat;
    return best;
}

static collate_status let_in(host *self, collate_error *error) {
    int socket = accept4(self->sockets[0].fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0 && (errno == EMFILE || errno == ENFILE))
        return FAIL(error, COLLATE_ERROR_IO,
                    "rank 0 has run out of file descriptors, and needs one for each rank. Raise "
                    "`ulimit -n`.");
    if (socket >= 0) { /* any other failure is that of one connection */
        size_t seat = find_seat(self);
        vacate(self, seat);
        self->sockets[seat].fd = socket;
        self->guests[seat].arrival = ++self->arrivals;
    }
    return COLLATE_OK;
}

static bool answer(const host *self, size_t seat, char word) {
    return send(self->sockets[seat].fd, &word, 1, MSG_NOSIGNAL) == 1;
}

static collate_status admit(host *self, size_t seat, collate_error *error) {
    guest *guest = &self->guests[seat];
    rank_entry *entry = &guest->hello.entry;
    rendezvous *call = self->call;
    bool is_ours = memcmp(guest->hello.job, call->master->job, sizeof guest->hello.job) == 0;
    guest->admitted = answer(self, seat, is_ours ? ADMITTED : REFUSED) && is_ours;
    self->refused |= !is_ours;
    if (!guest->admitted) {
        vacate(self, seat);
        return COLLATE_OK;
    }
    rank_entry_terminate(entry);
    if (entry->world_size != call->own.world_size || entry->rank < 0 ||
        entry->rank >= entry->world_size)
        return FAIL(error, COLLATE_ERROR_GROUP,
                    "rank %d on %s has the world size %d, but rank 0 has %d", entry->rank,
                    entry->host, entry->world_size, call->own.world_size);
    if (self->entries[entry->rank].world_size != 0)
        return FAIL(error, COLLATE_ERROR_GROUP,
                    "two processes are rank %d, on %s and on %s. If they are of different jobs, "
                    "give each job its own COLLATE_JOB.",
                    entry->rank, self->entries[entry->rank].host, entry->host);
    self->entries[entry->rank] = *entry;
    self->present++;
    call->deadline.end =
        fmin(call->deadline.end, machine_seconds() + 1e-3 * (double)guest->hello.milliseconds_left);
    return COLLATE_OK;
}

static collate_status hear(host *self, size_t seat, collate_error *error) {
    guest *guest = &self->guests[seat];
    if (guest->admitted) /* it has nothing more to say, so this is the connection's end */
        return FAIL(error, COLLATE_ERROR_GROUP, "rank %d on %s left during start-up",
                    guest->hello.entry.rank, guest->hello.entry.host);
    ssize_t got = recv(self->sockets[seat].fd, (char *)&guest->hello + guest->received,
                       sizeof guest->hello - guest->received, 0);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return COLLATE_OK;
    guest->received += got > 0 ? (size_t)got : 0;
    if (got <= 0 || (guest->received >= sizeof guest->hello.magic &&
                     memcmp(guest->hello.magic, TCP_MAGIC, sizeof guest->hello.magic) != 0))
        vacate(self, seat);
    return guest->received == sizeof guest->hello ? admit(self, seat, error) : COLLATE_OK;
}

static void explain_absence(const host *self, collate_error *error) {
    if (self->refused)
        error_append(error, " Ranks of another job or attempt called, and were turned away.");
    if (self->on_loopback)
        error_append(error, " Rank 0 listened on %s, which only its own machine can reach.",
                     self->call->master->address);
}

static collate_status gather(host *self, collate_error *error) {
    rendezvous *call = self->call;
    TRY(start_listening(self, error));
    while (self->present < call->own.world_size && deadline_left(&call->deadline) > 0 &&
           !tcp_is_cancelled(call)) {
        /* Free seats are taken first to last, and poll refuses more than the descriptor limit. */
        size_t used = self->seats;
        while (used > 1 && self->sockets[used - 1].fd < 0)
            used--;
        int ready = poll(self->sockets, used, tcp_wait_milliseconds(&call->deadline));
        if (ready < 0 && errno != EINTR)
            return FAIL_ERRNO(error, "rank 0 cannot wait for the other ranks");
        for (size_t seat = 1; seat < used && ready > 0; seat++)
            if (self->sockets[seat].revents)
                TRY(hear(self, seat, error));
        if (ready > 0 && self->sockets[0].revents)
            TRY(let_in(self, error));
    }
    collate_status status = rendezvous_judge(call, self->entries, error);
    if (self->present < call->own.world_size)
        explain_absence(self, error);
    return status;
}

/* The listener closes first, so that a rank which opens its next group cannot reach it. */
static void send_verdict(host *self) {
    group_verdict *verdict = &self->call->verdict;
    for (size_t seat = 0; seat < self->seats; seat++) {
        const rank_entry *entry = &self->guests[seat].hello.entry;
        if (self->guests[seat].admitted &&
            send(self->sockets[seat].fd, verdict, sizeof *verdict, MSG_NOSIGNAL) !=
                sizeof *verdict &&
            verdict->error.status == COLLATE_OK)
            error_set(&verdict->error, COLLATE_ERROR_GROUP, "rank %d on %s left during start-up",
                      entry->rank, entry->host);
        vacate(self, seat);
    }
}

collate_status tcp_host(rendezvous *call, collate_error *error) {
    size_t ranks = (size_t)call->own.world_size, seats = ranks + SPARE_SEATS;
    host self = {.call = call,
                 .seats = seats,
                 .sockets = calloc(seats, sizeof *self.sockets),
                 .guests = calloc(seats, sizeof *self.guests),
                 .entries = calloc(ranks, sizeof *self.entries),
                 .present = 1};
    collate_status status;
    if (self.sockets && self.guests && self.entries) {
        for (size_t seat = 0; seat < seats; seat++)
            self.sockets[seat] = (struct pollfd){.fd = -1, .events = POLLIN};
        self.entries[0] = call->own;
        call->verdict.error.status = gather(&self, &call->verdict.error);
        send_verdict(&self);
        status = rendezvous_accept(&call->verdict, error);
    } else {
        status = FAIL_MEMORY(error);
    }
    free(self.entries);
    free(self.guests);
    free(self.sockets);
    return status;
}
