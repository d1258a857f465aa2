#include "base/input_rules.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/size.h"
#include "base/text.h"

enum { MOST_NAMES = 16 };

int name_rank(const char *name, const char *list) {
    size_t length = strlen(name);
    for (int rank = 0; *list; rank++) {
        size_t word = strcspn(list, " ");
        if (word == length && strncasecmp(name, list, word) == 0)
            return rank;
        list += word + (list[word] == ' ');
    }
    return -1;
}

bool name_is_exactly_audio(const char *name) {
    return name_is_in(name, AUDIO_NAMES) && strstr(AUDIO_NAMES, name);
}

/* Any name in lower case goes before one in another case. */
int audio_preference(const char *name) {
    int rank = name_rank(name, AUDIO_NAMES);
    return rank < 0 ? 0 : (name_is_exactly_audio(name) ? 2 : 1) * MOST_NAMES - rank;
}

bool name_is_rate(const char *name) {
    return name_is_in(text_last_part(name), RATE_NAMES);
}

int rate_nearness(const char *name, const char *audio) {
    if (!name_is_rate(name))
        return NO_RATE;
    const char *dot = strrchr(name, '.');
    size_t group = dot ? (size_t)(dot - name) : 0;
    bool holds_audio =
        !dot || (strncmp(name, audio, group) == 0 && (!audio[group] || audio[group] == '.'));
    return RATE_ELSEWHERE + (holds_audio ? 1 + (int)group : 0);
}

int rate_from_number(double number) {
    return number >= 1 && number <= INT32_MAX ? (int)lround(number) : 0;
}

bool name_is_boxed_number(const char *name) {
    return name_is_in(text_last_part(name), "weight " RATE_NAMES);
}

int axis_that_varies(const int64_t *changes, int ndim, bool *is_tied) {
    int found = NO_AXIS;
    *is_tied = false;
    for (int axis = 0; axis < ndim; axis++) {
        int64_t most = found == NO_AXIS ? 0 : changes[found];
        if (changes[axis] >= most && changes[axis] > 0)
            *is_tied = changes[axis] == most;
        found = changes[axis] > most ? axis : found;
    }
    return found;
}

int audio_time_axis(const int64_t shape[2], int varying) {
    if (size_max(shape[0], shape[1]) <= MOST_CHANNELS && varying >= 0)
        return varying;
    return shape[0] <= MOST_CHANNELS && shape[1] > shape[0];
}
