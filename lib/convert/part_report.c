#include "convert/part_report.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "convert/files.h"

#define REPORT_NAME "report"

static uint64_t checksum_of(const buffer *report) {
    return checksum(report->data + sizeof(uint64_t), (size_t)report->size - sizeof(uint64_t));
}

bool part_report_read(buffer *report, const char *folder, arena *memory) {
    int fd = open(path_inside(memory, folder, REPORT_NAME), O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    int64_t bytes = lseek(fd, 0, SEEK_END);
    report->size = 0;
    bool is_read = bytes >= (int64_t)sizeof(part_report) &&
                   buffer_reserve(report, bytes, NULL) == COLLATE_OK &&
                   file_read_at(fd, report->data, bytes, 0, NULL) == COLLATE_OK;
    close(fd);
    report->size = is_read ? bytes : 0;
    return is_read && BUFFER_ITEMS(*report, part_report)->checksum == checksum_of(report);
}

collate_status part_report_add_message(buffer *report, collate_event event, const char *text,
                                       collate_error *error) {
    TRY(buffer_append(report, &(char){(char)event}, 1, error));
    return buffer_append(report, text, (int64_t)strlen(text) + 1, error);
}

collate_status part_report_write(buffer *report, const char *folder, arena *memory,
                                 collate_error *error) {
    BUFFER_ITEMS(*report, part_report)->checksum = checksum_of(report);
    const char *path = path_inside(memory, folder, REPORT_NAME);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0)
        return FAIL_ERRNO(error, "cannot create %s", path);
    collate_status status = file_write_at(fd, report->data, report->size, 0, error);
    if (close(fd) != 0 && status == COLLATE_OK)
        status = FAIL_ERRNO(error, "cannot write");
    if (status != COLLATE_OK)
        error_prefix(error, "%s", path);
    return status;
}

collate_status part_report_tell(const buffer *report, conversion *run, collate_error *error) {
    const char *end = report->data + report->size;
    for (const char *at = report->data + sizeof(part_report); at < end; at += strlen(at + 1) + 2) {
        if (*at == COLLATE_EVENT_NOTE)
            note(run, "%s", at + 1);
        else
            TRY(conversion_tell(run, (collate_event)*at, at + 1, error));
    }
    return conversion_poll(run, error);
}
