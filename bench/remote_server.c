/* The file server of bench/remote, which must take less of the machine than its readers do. It
 * serves the current folder on 127.0.0.1, and prints its port.
 *
 * GET /control/MICROSECONDS/N delays each later request and fails every Nth, or none for 0. It
 * answers with the counts since the last such request. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FAULT_503, FAULT_RESET, FAULT_429, FAULT_SHORT, FAULTS, NO_FAULT };

static atomic_long delay, fail_every, requests, waiting, most_waiting;

static bool send_head(int client, int status, long length, const char *more) {
    char head[256];
    int bytes = snprintf(head, sizeof head, "HTTP/1.1 %d -\r\nContent-Length: %ld\r\n%s\r\n",
                         status, length, more);
    return send(client, head, (size_t)bytes, length > 0 ? MSG_MORE : 0) == bytes;
}

static bool control(int client, char *settings) {
    char counts[128];
    int bytes = snprintf(counts, sizeof counts, "{\"requests\": %ld, \"most_waiting\": %ld}",
                         atomic_exchange(&requests, 0), atomic_exchange(&most_waiting, 0));
    delay = strtol(settings, &settings, 10);
    fail_every = strtol(settings + 1, NULL, 10);
    return send_head(client, 200, bytes, "") && send(client, counts, (size_t)bytes, 0) == bytes;
}

static bool send_file(int client, int file, char *range, bool is_short) {
    struct stat about;
    if (fstat(file, &about) != 0)
        return send_head(client, 404, 0, "");
    off_t at = 0, end = about.st_size;
    char line[128] = "";
    if (range) {
        at = strtol(strchr(range, '=') + 1, &range, 10);
        off_t last = strtol(range + 1, NULL, 10);
        end = last < end ? last + 1 : end;
        snprintf(line, sizeof line, "Content-Range: bytes %ld-%ld/%ld\r\n", at, end - 1,
                 about.st_size);
    }
    bool goes_on = send_head(client, range ? 206 : 200, end - at, line);
    end -= is_short ? (end - at) / 2 : 0;
    while (goes_on && at < end)
        goes_on = sendfile(client, file, &at, (size_t)(end - at)) > 0;
    return goes_on && !is_short;
}

static void wait_out_delay(void) {
    long now = ++waiting, most = most_waiting;
    while (now > most && !atomic_compare_exchange_weak(&most_waiting, &most, now))
        continue;
    usleep((useconds_t)delay);
    waiting--;
}

/* False if the connection is to end. */
static bool answer(int client, char *head) {
    if (strncmp(head, "GET /control/", 13) == 0)
        return control(client, head + 13);
    long number = ++requests, every = fail_every;
    long fault = every && number % every == 0 ? number / every % FAULTS : NO_FAULT;
    if (delay)
        wait_out_delay();
    if (fault == FAULT_503 || fault == FAULT_429)
        return send_head(client, fault == FAULT_503 ? 503 : 429, 0, "");
    if (fault == FAULT_RESET) {
        setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
        return false;
    }
    char *range = strstr(head, "\r\nRange: bytes="), *path = head + strspn(head, "GET /");
    path[strcspn(path, " ")] = '\0';
    int file = strstr(path, "..") ? -1 : open(path, O_RDONLY);
    bool goes_on = send_file(client, file, range, fault == FAULT_SHORT);
    close(file);
    return goes_on;
}

static void *serve(void *argument) {
    int client = (int)(long)argument;
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    char head[4096];
    for (ssize_t used = 0, got; (got = read(client, head + used, sizeof head - 1 - used)) > 0;) {
        head[used += got] = '\0';
        if (!strstr(head, "\r\n\r\n"))
            continue;
        if (!answer(client, head))
            break;
        used = 0;
    }
    close(client);
    return NULL;
}

int main(void) {
    signal(SIGPIPE, SIG_IGN);
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, size) != 0 || listen(listener, 4096) != 0 ||
        getsockname(listener, (void *)&address, &size) != 0) {
        perror("cannot listen");
        return 1;
    }
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    for (long client; (client = accept(listener, NULL, NULL)) >= 0;) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, serve, (void *)client) == 0)
            pthread_detach(thread);
        else
            close((int)client);
    }
    perror("cannot accept");
    return 1;
}
