#include "backend/transform_cases.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/convert.h"
#include "base/size.h"
#include "harness/corpus.h"

enum { LONGEST = 70001, STORED_BINS = 13 };

/* The longest takes several of the emulator's chunks. Reflecting the shortest gives pure tones,
 * whose other bins are only rounding, so no case takes the logarithm of those. */
static const int64_t lengths[] = {4001, 0, 1, 2, 199, 400, 401, 12345, 561, 2731, LONGEST, 0};

static const char *const option_cases[] = {
    "fft_mag=true",
    "fft_mag=true layout=fft_mag:time_major dtype=fft_mag:bfloat16 pad_value=fft_mag:-1",
    "fft_mag=true layout=fft_mag:packed dtype=fft_mag:float64",
    "features=stft pad_value=feats:3 pad_to_multiple=feats:50",
    "features=stft n_fft=2 hop_length=97",
    "features=stft n_fft=3 hop_length=211 edges=symmetric preemphasis=0.9",
    "features=stft n_fft=251 win_length=100 hop_length=300 edges=zeros dither=0.01",
    "features=stft n_fft=16384 hop_length=9000 layout=feats:packed",
    "features=mel n_fft=512 win_length=400 hop_length=40 log=true n_mels=23 edges=zeros",
    "features=mel n_fft=600 layout=feats:time_major dtype=feats:float16",
    "features=kaldi_fbank dtype=feats:bfloat16 mask=feats",
    "features=kaldi_fbank edges=symmetric dither=1 normalize=global log=false input_scale=1",
    "features=kaldi_fbank normalize=utterance layout=feats:packed dtype=feats:float64",
    "features=mel n_fft=64 hop_length=64 log=true n_mels=200",
    "features=whisper n_mels=5",
    "features=whisper n_mels=5 layout=feats:packed normalize=utterance",
    "features=nemo layout=feats:time_major pad_value=feats:-5 n_mels=31",
    "normalize=utterance pad_value=feats:7",
    "normalize=global layout=feats:time_major dtype=feats:float32 n_mels=13",
    "features=kaldi_fbank n_mels=40 time_masks=3 freq_masks=2 masked_value=-3 time_mask_width=9",
    "features=nemo n_mels=19 time_masks=2 freq_masks=1 time_warp=5 layout=feats:packed",
    "features=whisper n_mels=5 time_masks=2 freq_masks=1 freq_mask_width=2 time_warp=5",
    "fields=feats time_masks=2 freq_masks=2 freq_mask_width=4 time_warp=3 crop_seconds=0.57",
    "fields=audio speed=0.9,1,1.1 pad_value=audio:1",
    "fields=audio speed=0.5,0.937,1.25,2 crop_seconds=0.3 layout=audio:time_major mask=audio",
    "speed=0.9,1.1 features=stft n_fft=64 fft_mag=true dtype=audio:bfloat16 resident_bytes=all",
};

typedef struct {
    const char *path, *list, *options;
} list_case;

#define MIXED_RATES "@mono,@cd,@studio,@phone"

static const list_case audio_cases[] = {
    /* sum: measures and channels */
    {"@mono", "{'type':'level','measure':'peak','db':[-12,0],'name':'l'}", "fields=audio"},
    {"@stereo", "{'type':'level','measure':'rms','db':-20,'p':0.6}",
     "fields=audio layout=audio:time_major"},
    {"@mono",
     "{'type':'level','measure':'mean_abs','db':-9,'output':'loud'},"
     "{'type':'level','measure':'none','db':[-6,6]}",
     "fields=audio,loud layout=loud:packed dtype=audio:float16"},
    {"@mono", "{'type':'level','standardize':true}", "fields=audio dtype=audio:float64"},
    {"@stereo", "{'type':'channel'},{'type':'crop','length':1500}", "fields=audio,clean"},
    {"@stereo",
     "{'type':'channel','index':1,'output':'right'},{'type':'channel','index':'random','name':'c'}",
     "fields=audio,right pad_value=right:2"},
    /* sum: partners */
    {"@mono", "{'type':'mix','dataset':'@noise','snr':[0,15],'name':'n'}", "fields=audio"},
    {"@mono",
     "{'type':'mix','dataset':'@noise','snr':5,'fill':'zeros','partner_output':'added','p':0.7}",
     "fields=audio,added layout=added:packed resident_bytes=all"},
    {"@mono", "{'type':'mix','snr':[13,20],'fill':'next','different':'speaker'}", "fields=audio"},
    {"@mono", "{'type':'mix','dataset':'@wide_noise','snr':0,'fill':'next'}",
     "fields=audio resident_bytes=100K"},
    {"@stereo",
     "{'type':'mix','dataset':'@noise','snr':3},{'type':'mix','dataset':'@wide_noise','snr':3}",
     "fields=audio"},
    {"@mono", "{'type':'mix','beta':0.5,'labels':['speaker','tags','scores'],'classes':7,'p':0.8}",
     "fields=audio,speaker,tags,scores"},
    {"@mono",
     "{'type':'multi_hot','field':'tags','classes':5000},"
     "{'type':'multi_hot','field':'speaker','classes':7,'output':'hot'}",
     "fields=speaker,tags,hot dtype=hot:float16"},
    /* convolve */
    {"@mono", "{'type':'reverb','dataset':'@rooms','name':'r'}", "fields=audio"},
    {"@mono", "{'type':'reverb','dataset':'@rooms','shift':'none','output':'wet','p':0.8}",
     "fields=audio,wet seed=1 layout=wet:time_major resident_bytes=all"},
    {"@mono", "{'type':'reverb','dataset':'@wide_rooms'}", "fields=audio dtype=audio:bfloat16"},
    {"@stereo", "{'type':'reverb','dataset':'@rooms'},{'type':'reverb','dataset':'@wide_rooms'}",
     "fields=audio layout=audio:packed"},
    /* resample; the last ratio's inputs do not fit into a GPU's shared memory */
    {MIXED_RATES, "{'type':'resample','rate':16000}", "fields=audio,clean"},
    {MIXED_RATES, "{'type':'resample','rate':22050},{'type':'crop','length':1000,'name':'c'}",
     "fields=audio resident_bytes=all"},
    {"@cd",
     "{'type':'resample','rate':16000},{'type':'speed','factors':[0.9,1.1],'name':'s'},"
     "{'type':'crop','seconds':0.1}",
     "fields=audio layout=audio:packed"},
    {"@stereo", "{'type':'speed','factors':[0.8,1,1.25],'p':0.8},{'type':'crop','length':700}",
     "fields=audio,clean"},
    {"@cd", "{'type':'resample','rate':1000},{'type':'crop','length':150}", "fields=audio"},
    /* gather, with values of 1, 2, 4 and 8 bytes */
    {"@mono", "{'type':'crop','seconds':0.2,'short':'repeat','name':'c'}", "mask=audio"},
    {"@stereo", "{'type':'crop','seconds':0.1,'short':'zeros','start':'center'}",
     "layout=feats:time_major layout=phones:packed"},
    {"@mono", "{'type':'crop','field':'feats','length':4,'short':'repeat','p':0.5,'start':'first'}",
     "dtype=audio:int16 dtype=phones:int64 resident_bytes=all"},
    {"@mono", "{'type':'crop','shortest':true}", "min_length=500"},
    /* all of them */
    {MIXED_RATES,
     "{'type':'resample','rate':16000},{'type':'crop','length':3000,'short':'repeat'},"
     "{'type':'one_of','weights':[1,2],'name':'o','choices':[{'type':'level','measure':'peak'},"
     "[{'type':'reverb','dataset':'@rooms'},{'type':'mix','dataset':'@noise','snr':[0,15]}]]}",
     "fields=audio,clean,phones resident_bytes=all"},
};

static const list_case frame_cases[] = {
    {"@mono", "{'type':'stack','frames':3}", "fields=feats layout=feats:time_major"},
    {"@mono",
     "{'type':'stack','frames':7,'stride':6},{'type':'stack','field':'phones','frames':2,'stride':"
     "1}",
     "fields=feats,phones"},
    {"@mono",
     "{'type':'substitute','name':'s'},{'type':'substitute','field':'pitch','count':9,'p':0.5}",
     "fields=feats,pitch"},
    {"@mono",
     "{'type':'mask','count':2,'width':0.3,'value':'mean','name':'m'},"
     "{'type':'mask','axis':'freq','width':3,'value':'mean','p':0.5}",
     "fields=feats pad_value=feats:9"},
    {"@mono",
     "{'type':'normalize','by':'fixed','mean':0.2,'std':3},{'type':'warp','width':4,'name':'w'},"
     "{'type':'normalize','by':'mean','p':0.5},{'type':'normalize','field':'pitch'}",
     "fields=feats,pitch field_rate=pitch:0 layout=feats:packed dtype=feats:float16"},
    {"@mono",
     "{'type':'normalize','by':'frame','output':'few','p':0.7},{'type':'stack','frames':9},"
     "{'type':'normalize','by':'frame'},{'type':'mask','width':2}",
     "fields=feats,few layout=feats:time_major"},
    {"@mono",
     "{'type':'crop','length':2048,'short':'zeros'},"
     "{'type':'features','kind':'hifigan','n_mels':9,'floor':0.01},"
     "{'type':'features','kind':'vocos','n_mels':7,'floor':0.1,'output':'other'},"
     "{'type':'features','kind':'stft','n_fft':64,'window':'blackman','power':2,'output':'bins'},"
     "{'type':'fft_mag'}",
     "fields=audio,feats,other,bins,fft_mag layout=other:time_major"},
    {"@mono",
     "{'type':'features','kind':'kaldi_fbank','n_mels':40,'mel_scale':'htk'},"
     "{'type':'mask','axis':'freq','value':'mean'},{'type':'substitute'},"
     "{'type':'stack','frames':4},{'type':'normalize','by':'mean'},"
     "{'type':'crop','field':'feats','length':9,'short':'repeat'}",
     "fields=feats dtype=feats:bfloat16"},
    {"@mono",
     "{'type':'crop','length':3000,'short':'zeros','p':0.5},"
     "{'type':'features','kind':'whisper','n_mels':2},{'type':'substitute','p':0.7},"
     "{'type':'mask','width':20,'value':'mean'}",
     "fields=feats max_length=5000"},
    {"@stereo",
     "{'type':'channel'},{'type':'fft_mag','output':'whole'},"
     "{'type':'crop','field':'whole','length':100,'output':'part'}",
     "fields=part"},
};

/* Noise, so that no bin is near silence. Each shard has another type, and so has each row. */
static const char *write_dataset(void) {
    static const collate_dtype types[] = {COLLATE_INT16, COLLATE_FLOAT32, COLLATE_FLOAT64,
                                          COLLATE_FLOAT16, COLLATE_BFLOAT16};
    static float noise[LONGEST];
    static double samples[LONGEST];
    const char *path = scratch("clips");
    collate_writer *writer;
    OK(collate_writer_open(path, options_from("shard_bytes=1"), &writer, &error));
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        collate_dtype type = types[i % COUNT_OF(types)];
        for (int64_t at = 0; at < LONGEST; at++)
            noise[at] = (float)(drand48() - 0.45);
        convert_elements(samples, type, noise, COLLATE_FLOAT32, lengths[i], true);
        collate_value values[] = {
            {"audio", type, 1, {lengths[i]}, samples, 16000},
            {"feats", COLLATE_FLOAT32, 2, {lengths[i] / 40, STORED_BINS}, noise, 0}};
        OK(collate_writer_add(writer, &(collate_record){NULL, values, 2}, &error));
    }
    OK(collate_writer_finish(writer, &error));
    collate_writer_close(writer);
    return path;
}

static const char *write_stats(int bins) {
    const char *path = scratch("stats.json");
    FILE *file = fopen(path, "w");
    cr_assert(file);
    for (int i = 0; i < 2 * bins; i++)
        fprintf(file, "%s%d",
                i == 0      ? "{\"mean\": ["
                : i == bins ? "], \"std\": ["
                            : ", ",
                1 + i % 7);
    cr_assert(fputs("]}", file) >= 0 && fclose(file) == 0);
    return path;
}

collate_loader *open_case(const transform_case *test, const char *device, const char *cpu) {
    collate_options *options = options_from(
        "%s device=%s batch_size=11 shuffle=false workers=2 prefetch=1", test->options, device);
    if (strstr(test->options, "normalize=global"))
        OK(collate_options_set(options, "normalize_stats",
                               write_stats(strstr(test->options, "features=") ? 80 : STORED_BINS),
                               &error));
    setenv("COLLATE_CPU", cpu, true);
    collate_loader *loader = open_loader(test->path, options);
    return strstr(test->options, "resident_bytes") ? when_resident(loader) : loader;
}

void run_option_cases(case_runner *run, void *context) {
    const char *path = write_dataset();
    for (size_t i = 0; i < COUNT_OF(option_cases); i++)
        run(&(transform_case){path, option_cases[i], 2, 1e-3}, context);
}

/* With most datasets, the second batch holds only an empty clip. The third has other draws. */
static void run_lists(const list_case *cases, size_t count, double bound, case_runner *run,
                      void *context) {
    for (const list_case *each = cases; each < cases + count; each++) {
        char options[1024];
        snprintf(options, sizeof options, "transforms=[%s] %s", each->list, each->options);
        corpus_write(each->path);
        corpus_write(options);
        run(&(transform_case){each->path, options, 3, bound}, context);
    }
}

void run_audio_cases(case_runner *run, void *context) {
    run_lists(audio_cases, COUNT_OF(audio_cases), 1e-5, run, context);
}

void run_frame_cases(case_runner *run, void *context) {
    run_lists(frame_cases, COUNT_OF(frame_cases), 1e-3, run, context);
    corpus_write("@mono" SPEAKER_LIST(2000));
    run(&(transform_case){"@mono", SPEAKER_LIST(2000) " min_length=100 resident_bytes=all", 3,
                          1e-3},
        context);
}

static bool has_type(const list_case *cases, size_t count, const char *name) {
    char quoted[64];
    snprintf(quoted, sizeof quoted, "'type':'%s'", name);
    while (count > 0 && !strstr(cases[count - 1].list, quoted))
        count--;
    return count > 0;
}

bool transform_has_case(const char *type) {
    return has_type(audio_cases, COUNT_OF(audio_cases), type) ||
           has_type(frame_cases, COUNT_OF(frame_cases), type);
}
