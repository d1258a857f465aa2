#include "formats/hdf5/names.h"

#include <string.h>
#include <strings.h>

/* `words` has a space after each. */
static bool among(const char *words, const char *name, size_t length) {
    for (const char *word = words; *word; word = strchr(word, ' ') + 1)
        if (strcspn(word, " ") == length && strncasecmp(word, name, length) == 0)
            return true;
    return false;
}

static bool is_one_of(const char *words, const char *name) {
    return among(words, name, strlen(name));
}

bool name_is_field(const char *name) {
    return is_one_of("array audio wav wave waveform waveforms feat feats features fbank mel mfcc "
                     "spectrogram fft_mag f0 label labels target targets text transcript tokens ",
                     name);
}

bool name_is_values(const char *name) {
    return is_one_of("values data x ", name);
}

bool name_is_key(const char *name) {
    return is_one_of("key keys id ids utt_id utt_ids uttid record_key ", name);
}

bool name_is_statistic(const char *name) {
    return is_one_of("mean std var cmvn ", name);
}

bool name_is_split(const char *name) {
    return is_one_of("train training dev val valid validation eval test ", name);
}

int name_bounds(const char *name, size_t *stem) {
    *stem = 0;
    if (is_one_of("num_frames n_frames num_samples n_samples ", name))
        return LENGTHS;
    const char *mark = strrchr(name, '_');
    const char *last = mark ? mark + 1 : name;
    if (mark)
        *stem = (size_t)(mark - name);
    return is_one_of("lengths length lens len ", last)        ? LENGTHS
           : is_one_of("offsets offset starts indptr ", last) ? OFFSETS
                                                              : NO_BOUNDS;
}

bool name_is_general(const char *bounds, size_t stem) {
    return stem == 0 || among("input seq sequence frame row ", bounds, stem);
}

bool name_has_stem(const char *name, const char *bounds, size_t stem) {
    return strncasecmp(name, bounds, stem) == 0 &&
           (!name[stem] || is_one_of("s _values _data ", name + stem));
}
