/* Random lists of transforms over awkward datasets. A list is refused with a message, or else gives
 * the same finite values on two sides: plain C, and another back end that keeps some records
 * resident and reads no more of them than it must.
 *
 * COLLATE_LONG=1 tries many more lists. A failure names its list's number, and COLLATE_LISTS=500,20
 * prints and tries 20 from number 500 on. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "faults/faults.h"
#include "harness/compare.h"
#include "harness/corpus.h"

enum { TEXT_BYTES = 8192 };

/* A text that is being made. */
typedef struct {
    unsigned short random[3];
    FILE *stream;
    int names;
} maker;

static bool one_in(maker *self, int odds) {
    return nrand48(self->random) % odds == 0;
}

/* Writes a pattern, in which (a|b|c) stands for any one of those. They do not nest. */
static void put(maker *self, const char *pattern) {
    for (const char *at = pattern; *at; at++) {
        if (*at != '(') {
            fputc(*at, self->stream);
            continue;
        }
        const char *end = strchr(at, ')');
        long count = 1;
        for (const char *each = at; each < end; each++)
            count += *each == '|';
        for (long skipped = nrand48(self->random) % count; skipped > 0; skipped--)
            at = strchr(at + 1, '|');
        fwrite(at + 1, 1, strcspn(at + 1, "|)"), self->stream);
        at = end;
    }
}

#define PUT_ANY(self, patterns) put(self, patterns[nrand48(self->random) % COUNT_OF(patterns)])

/* ---- Making a list ------------------------------------------------------------------------ */

#define CROP_KEYS "(|,'short':'zeros'|,'short':'repeat')(||,'start':'center'|,'start':'first')"
#define MIX_KEYS "(|,'fill':'zeros'|,'fill':'next')(|||,'partner_output':'added')"

/* No SNR is 0, at which one sample can cancel another and leave only rounding to be levelled. */
static const char *const audio_steps[] = {
    "'speed','factors':[(0.9,1,1.1|0.5,2|1|1.25|0.937,1)]",
    "'crop','seconds':(0.02|0.1|0.137|0.3)" CROP_KEYS,
    "'crop','length':(1|7|500|1000|4001)" CROP_KEYS,
    "'level',('measure':'peak'|'measure':'rms','db':[-30,-9]|'measure':'mean_abs','db':-9|"
    "'measure':'none','db':[-6,6]|'standardize':true)",
    "'mix','dataset':'@(noise|wide_noise|cd)','snr':(3|[0,20])" MIX_KEYS,
    "'mix',('snr':10|'beta':0.4)(|,'different':'speaker')" MIX_KEYS,
    "'mix','beta':2,'labels':[('speaker'|'tags','scores')],'classes':7",
    "'reverb','dataset':'@(rooms|rooms|wide_rooms)'(|,'shift':'none')"};

/* These apply to every record. Floors keep a logarithm from making much of rounding. */
static const char *const fixed_steps[] = {"'resample','rate':(16000|8000|22050|3000)",
                                          "'crop','shortest':true(|,'seconds':0.1)",
                                          "'channel'(|,'index':0|,'index':'random')"};
static const char *const feature_steps[] = {
    "'features','kind':'stft','n_fft':(16|33),'hop_length':(80|400)(|,'edges':'snip')",
    "'features','kind':'(mel|hifigan|vocos)','n_mels':4,'log':true,'floor':1",
    "'features','kind':'kaldi_fbank','n_mels':6,'floor':1e9(|,'dither':1)(|,'edges':'symmetric')",
    "'features','kind':'whisper','n_mels':2,'floor':0.1"};
static const char *const frame_steps[] = {
    "'normalize','by':('mean'|'mean'|'utterance'|'frame'|'fixed','mean':1,'std':2)",
    "'mask','count':(0|1|3),'width':(0.5|2|40)(|,'axis':'freq')(|,'value':-2|,'value':'mean')",
    "'warp','width':(1|5|80)", "'substitute','count':(0|1|4),'width':(1|30)",
    ("'crop','field':'feats','length':(1|6|30)" CROP_KEYS)};

static const char *const other_fields_steps[] = {
    "('speed','factors':[0.9]|'level','measure':'peak'|'mix','snr':6|'fft_mag'|"
    "'reverb','dataset':'@rooms'|'crop','length':700,'short':'repeat'),'field':'(clean|other)'",
    "('normalize','by':'mean'|'mask','width':3|'warp','width':2|'substitute'|'stack','frames':2|"
    "'crop','length':2|'crop','length':9,'short':'repeat'),'field':'(pitch|phones|tags|scores)'"};

static void put_step(maker *self, bool on_frames, int depth);

static void put_one_of(maker *self, bool on_frames, int depth) {
    put(self, on_frames ? "'one_of','field':'feats'" : "'one_of'");
    put(self, "(|,'weights':[0,1]|,'weights':[3,1]),'choices':[");
    put_step(self, on_frames, depth + 1);
    put(self, ",[");
    put_step(self, on_frames, depth + 1);
    put(self, ",");
    put_step(self, on_frames, depth + 1);
    put(self, "]]");
}

static void put_step(maker *self, bool on_frames, int depth) {
    bool can_skip = true;
    put(self, "{'type':");
    if (depth < 2 && one_in(self, 9)) {
        put_one_of(self, on_frames, depth);
    } else if (depth == 0 && one_in(self, 7)) {
        can_skip = false;
        if (on_frames)
            put(self, "'stack','frames':(1|2|5)(|,'stride':1|,'stride':7)");
        else
            PUT_ANY(self, fixed_steps);
    } else if (one_in(self, 12)) {
        PUT_ANY(self, other_fields_steps);
    } else if (on_frames) {
        PUT_ANY(self, frame_steps);
    } else {
        PUT_ANY(self, audio_steps);
    }
    if (can_skip)
        put(self, "(||||,'p':0.5|,'p':0.5|,'p':0)");
    if (depth == 0 && one_in(self, 6))
        put(self, on_frames ? ",'output':'edited'" : ",'output':'(other|other|clean)'");
    if (one_in(self, 3))
        fprintf(self->stream, ",'name':'draw%d'", self->names++);
    put(self, "}");
}

/* A gain of 1 changes nothing, but where it applies it needs the whole clip. So the side that has
 * 1 for the ? checks what the other leaves unread. */
static void put_steps(maker *self, bool on_frames, int odds_of_ending) {
    for (int i = 0; i < 5 && !one_in(self, odds_of_ending); i++) {
        put(self, on_frames ? "," : ",(|{'type':'level','measure':'none','p':?},)");
        put_step(self, on_frames && !one_in(self, 12), 0);
    }
}

static void put_list(maker *self, bool has_channels, bool has_rates) {
    put(self, "transforms=[");
    if (has_rates && !one_in(self, 10))
        put(self, "{'type':'resample','rate':(16000|16000|8000|44100)},");
    put_step(self, false, 0);
    put_steps(self, false, 3);
    bool has_features = one_in(self, 2);
    if (has_features) {
        put(self, has_channels ? ",{'type':'channel'},{'type':" : ",{'type':");
        PUT_ANY(self, feature_steps);
        put(self, "}");
    }
    if (has_features || one_in(self, 2))
        put_steps(self, true, 4);
    put(self, "]");
}

/* Stored frames cannot follow a speed, nor a crop to a few samples. */
static void put_fields(maker *self, const char *list) {
    static const char *const made[][2] = {{"'other'", ",other"},
                                          {"'added'", ",added"},
                                          {"'edited'", ",edited"},
                                          {"'features'", ",feats"}};
    if (!strstr(list, "'speed'") && !strstr(list, "'crop','length'")) {
        put(self,
            "(||| fields=audio| fields=audio,feats| fields=feats,speaker| fields=clean,phones)");
        return;
    }
    put(self, " fields=(audio|audio,clean,speaker,tags|clean)");
    for (size_t i = 0; i < COUNT_OF(made); i++)
        if (strstr(list, made[i][0]) && !one_in(self, 4))
            put(self, made[i][1]);
}

static void put_shapes(maker *self) {
    put(self, "(|||| layout=audio:packed| layout=audio:time_major| layout=feats:packed|"
              " layout=feats:time_major| mask=audio| pad_to_multiple=audio:64| dtype=audio:float16)"
              "(||| sort=descending)");
}

static void put_batches(maker *self) {
    put(self, " (batch_size=1|batch_size=5|batch_size=12|batch_size=4 buckets=3|batch_seconds=5|"
              "batch_seconds=1 max_seconds=0.45 buckets=4|batch_length=20000 max_length=9000)"
              "(|||| static_shapes=true)"
              "(||||| largest_first=true)(||||| rank=1 world_size=3)(||||| global_counts=true)"
              "(||||||||| crop_seconds=0.05) workers=2 prefetch=1");
}

/* ---- Running it --------------------------------------------------------------------------- */

typedef struct {
    const char *path;
    bool has_channels, has_rates;
} speech;

/* False if the call was refused. Anything else but success is a fault in the library. */
static bool is_accepted(const char *test, const collate_status statuses[2]) {
    bool is_refusal = statuses[0] == COLLATE_ERROR_ARGUMENT || statuses[0] == COLLATE_ERROR_RECORD;
    if (statuses[0] != statuses[1] ||
        (statuses[0] != COLLATE_OK && !(is_refusal && *error.message)))
        cr_assert_fail("statuses %d and %d: %s, in %s", statuses[0], statuses[1], error.message,
                       test);
    return statuses[0] == COLLATE_OK;
}

/* Dividing by a deviation near 0 makes anything of rounding, so those values need only be finite.
 */
static void compare_and_release(const char *test, collate_batch *batches[2]) {
    bool divides = strstr(test, "'by':'utterance'") || strstr(test, "'by':'frame'");
    assert_batches_agree(test, batches[1], batches[0], divides ? INFINITY : 5e-3);
    collate_batch_release(batches[0]);
    collate_batch_release(batches[1]);
}

static void compare_step(const char *test, collate_loader *loaders[2]) {
    collate_batch *batches[2];
    for (int i = 0; i < 2; i++) {
        collate_status status = collate_loader_next(loaders[i], NULL, &batches[i], &error);
        if (status == COLLATE_END)
            status = collate_loader_next(loaders[i], NULL, &batches[i], &error);
        if (status != COLLATE_OK)
            cr_assert_fail("%s, in %s", error.message, test);
    }
    compare_and_release(test, batches);
}

/* The first of two sides is plain C. */
static void choose_side(int side) {
    setenv("COLLATE_CPU", side == 0 ? "plain" : "", true);
}

static bool run_loaders(const char *test, const char *path, collate_options *options[2]) {
    collate_loader *loaders[2];
    collate_status statuses[2];
    for (int i = 0; i < 2; i++) {
        choose_side(i);
        statuses[i] = collate_loader_open(path, options[i], &loaders[i], &error);
    }
    if (!is_accepted(test, statuses))
        return false;
    when_resident(loaders[0]);
    when_resident(loaders[1]);
    for (int64_t i = size_min(collate_loader_stats(loaders[0])->steps, CORPUS_RECORDS); i > 0; i--)
        compare_step(test, loaders);
    collate_loader_close(loaders[0]);
    collate_loader_close(loaders[1]);
    return true;
}

/* Batches of other records and sizes make a collator grow, and meet new rates. */
static bool run_collators(const char *test, maker *self, const collate_record *records,
                          size_t count, collate_options *options[2]) {
    collate_collator *collators[2];
    collate_status statuses[2];
    for (int i = 0; i < 2; i++) {
        choose_side(i);
        statuses[i] = collate_collator_open(options[i], &collators[i], &error);
    }
    bool has_run = false;
    for (size_t rows = 1; rows <= 5 && rows <= count && collators[0] && collators[1]; rows += 2) {
        const collate_record *first = records + (size_t)nrand48(self->random) % (count - rows + 1);
        collate_batch *batches[2];
        for (int i = 0; i < 2; i++)
            statuses[i] =
                collate_collator_run(collators[i], first, rows, NULL, &batches[i], &error);
        if (!is_accepted(test, statuses))
            continue;
        compare_and_release(test, batches);
        has_run = true;
    }
    collate_collator_close(collators[0]);
    collate_collator_close(collators[1]);
    return is_accepted(test, statuses) || has_run;
}

static size_t read_records(char *paths, collate_record **records, size_t most) {
    size_t count = 0;
    for (const char *path; (path = strsep(&paths, ","));) {
        collate_dataset *dataset;
        OK(collate_dataset_open(path, NULL, &dataset, &error));
        for (int64_t i = 0; i < collate_dataset_summary(dataset)->records && count < most; i++)
            OK(collate_dataset_read(dataset, i, &records[count++], &error));
        collate_dataset_close(dataset);
    }
    return count;
}

static bool collate_records(const char *test, maker *self, char *path,
                            collate_options *options[2]) {
    collate_record *owned[CORPUS_RECORDS], records[CORPUS_RECORDS];
    size_t count = read_records(path, owned, CORPUS_RECORDS);
    for (size_t i = 0; i < count; i++)
        records[i] = *owned[i];
    bool has_run = run_collators(test, self, records, count, options);
    for (size_t i = 0; i < count; i++)
        collate_record_free(owned[i]);
    return has_run;
}

static collate_options *options_for(const char *text, char chance, const char *device) {
    char own[TEXT_BYTES];
    snprintf(own, sizeof own, "%s device=%s", text, device);
    for (char *mark = own; (mark = strchr(mark, '?'));)
        *mark = chance;
    return options_parse(own);
}

static bool run_list(int64_t number, const char *device) {
    static const speech all[] = {{.path = "@mono"},
                                 {.path = "@mono"},
                                 {"@stereo", .has_channels = true},
                                 {.path = "@cd"},
                                 {"@phone,@cd,@studio,@mono", .has_rates = true}};
    char test[TEXT_BYTES];
    uint64_t mixed = (uint64_t)number * 0x9e3779b97f4a7c15;
    maker self = {{mixed >> 16, mixed >> 32, mixed >> 48},
                  .stream = fmemopen(test, sizeof test, "w")};
    cr_assert(self.stream);
    const speech *data = &all[nrand48(self.random) % COUNT_OF(all)];
    bool is_collated = one_in(&self, 4);
    int title = fprintf(self.stream, "list %d, over %s: ", (int)number, data->path);
    put_list(&self, data->has_channels, data->has_rates);
    cr_assert_eq(fflush(self.stream), 0);
    put_fields(&self, test);
    put_shapes(&self);
    if (is_collated)
        put(&self, " " CORPUS_CLOCK);
    else
        put_batches(&self);
    fprintf(self.stream, " seed=%d", (int)number);
    cr_assert_eq(fclose(self.stream), 0);
    if (getenv("COLLATE_LISTS")) /* a crash gives no message, and a long one is cut */
        fprintf(stderr, "%s\n", test);

    corpus_write(test);
    char *path = spell_out(data->path);
    collate_options *options[] = {options_for(test + title, '1', "cpu"),
                                  options_for(test + title, '0', device)};
    if (!is_collated && one_in(&self, 2))
        OK(collate_options_set(options[1], "resident_bytes", one_in(&self, 2) ? "all" : "60K",
                               &error));
    bool has_run = is_collated ? collate_records(test, &self, path, options)
                               : run_loaders(test, path, options);
    collate_options_destroy(options[0]);
    collate_options_destroy(options[1]);
    free(path);
    return has_run;
}

static void run_lists(const char *device, int64_t count) {
    char *given = getenv("COLLATE_LISTS");
    int64_t first = given ? strtoll(given, &given, 10) : 0, accepted = 0;
    if (given && *given == ',')
        count = strtoll(given + 1, NULL, 10);
    for (int64_t number = first; number < first + count; number++)
        accepted += run_list(number, device);
    cr_assert_geq(accepted, count / 2, "only %d lists were accepted", (int)accepted);
}

Test(lists, vector_code_matches_plain_c) {
    run_lists("cpu", quick_or_long(150, 20000));
}

Test(lists, cuda_matches_plain_c, .init = need_cuda) {
    run_lists("cuda", quick_or_long(40, 3000));
}
