#include <stdlib.h>

#include "backend/pad_cases.h"
#include "base/machine.h"
#include "harness/harness.h"

static void run_on(const char *device) {
    backend backend;
    OK(backend_open(device, 0, 0, &backend, &error));
    run_pad_cases(&backend);
    backend_close(&backend);
}

Test(pad, plain_c_matches_the_definition) {
    setenv("COLLATE_CPU", "plain", true);
    run_on("cpu");
}

Test(pad, vector_code_matches_the_definition) {
    if (!machine_has_avx2())
        cr_skip_test("this processor has no AVX2");
    run_on("cpu");
    setenv("COLLATE_CPU", "avx2", true); /* with streaming stores, whatever the processor */
    run_on("cpu");
}

Test(pad, cuda_matches_the_definition, .init = need_cuda) {
    run_on("cuda");
}
