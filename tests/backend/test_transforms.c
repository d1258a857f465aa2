#include "backend/transform_cases.h"
#include "base/machine.h"
#include "harness/compare.h"

typedef struct {
    const char *device, *cpu;
} contender;

static void compare_with_plain(const transform_case *test, void *context) {
    const contender *choice = context;
    collate_loader *plain = open_case(test, "cpu", "plain");
    collate_loader *other = open_case(test, choice->device, choice->cpu);
    for (int step = 0; step < test->steps; step++) {
        collate_batch *wanted = next_batch(plain, NULL), *got = next_batch(other, NULL);
        assert_batches_agree(test->options, got, wanted, test->bound);
        collate_batch_release(wanted);
        collate_batch_release(got);
    }
    collate_loader_close(plain);
    collate_loader_close(other);
}

static void run_on_cpu(const char *cpu) {
    contender choice = {"cpu", cpu};
    run_option_cases(compare_with_plain, &choice);
    run_audio_cases(compare_with_plain, &choice);
    run_frame_cases(compare_with_plain, &choice);
}

Test(transforms, avx2_matches_plain_c) {
    if (!machine_has_avx2())
        cr_skip_test("this processor has no AVX2");
    run_on_cpu("avx2");
}

Test(transforms, avx512_matches_plain_c) {
    if (!machine_has_avx512())
        cr_skip_test("this processor has no AVX-512");
    run_on_cpu("");
}

Test(transforms, cuda_matches_plain_c_for_options, .init = need_cuda) {
    run_option_cases(compare_with_plain, &(contender){"cuda", ""});
}

Test(transforms, cuda_matches_plain_c_for_audio, .init = need_cuda) {
    run_audio_cases(compare_with_plain, &(contender){"cuda", ""});
}

Test(transforms, cuda_matches_plain_c_for_frames, .init = need_cuda) {
    run_frame_cases(compare_with_plain, &(contender){"cuda", ""});
}

Test(transforms, every_type_has_a_case) {
    const collate_option *type;
    for (size_t i = 0; (type = collate_transform_key_at(i, 0)); i++)
        cr_assert(transform_has_case(type->default_value), "%s", type->default_value);
}
