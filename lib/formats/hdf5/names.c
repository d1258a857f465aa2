#include "formats/hdf5/names.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/input_rules.h"

bool name_is_field(const char *name) {
    return name_is_in(name,
                      "array audio wav wave waveform waveforms feat feats features fbank mel mfcc "
                      "spectrogram fft_mag f0 label labels target targets text transcript tokens");
}

bool name_is_values(const char *name) {
    return name_is_in(name, "values data x");
}

bool name_is_key(const char *name) {
    return name_is_in(name, KEY_COLUMN_NAMES);
}

bool name_is_statistic(const char *name) {
    return name_is_in(name, "mean std var cmvn");
}

bool name_is_split(const char *name) {
    return name_is_in(name, "train training dev val valid validation eval test");
}

int name_bounds(const char *name, size_t *stem) {
    *stem = 0;
    if (name_is_in(name, "num_frames n_frames num_samples n_samples"))
        return LENGTHS;
    const char *mark = strrchr(name, '_');
    const char *last = mark ? mark + 1 : name;
    if (mark)
        *stem = (size_t)(mark - name);
    return name_is_in(last, "lengths length lens len")        ? LENGTHS
           : name_is_in(last, "offsets offset starts indptr") ? OFFSETS
                                                              : NO_BOUNDS;
}

bool name_is_general(const char *bounds, size_t stem) {
    char word[16];
    snprintf(word, sizeof word, "%.*s", (int)stem, bounds);
    return stem == 0 || name_is_in(word, "input seq sequence frame row");
}

bool name_has_stem(const char *name, const char *bounds, size_t stem) {
    return strncasecmp(name, bounds, stem) == 0 &&
           (!name[stem] || name_is_in(name + stem, "s _values _data"));
}
