#include <pthread.h>

#include "harness/harness.h"

enum { HELD = 40 };

static void *release_half(void *batches) {
    for (int i = 0; i < HELD / 2; i++)
        collate_batch_release(((collate_batch **)batches)[i]);
    return NULL;
}

static void hold_past_close_on(const char *device) {
    collate_loader *loader =
        open_loader(sample_dataset(50), options_from("device=%s batch_size=3 workers=3", device));
    collate_batch *batches[HELD];
    for (int i = 0; i < HELD; i++)
        batches[i] = next_batch(loader, NULL);
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, release_half, batches), 0);
    for (int i = 0; i < HELD; i++)
        collate_batch_release(next_batch(loader, NULL));
    collate_loader_close(loader);
    for (int i = HELD / 2; i < HELD; i++) {
        assert_sample_batch(batches[i]);
        collate_batch_release(batches[i]);
    }
    pthread_join(thread, NULL);
}

Test(lifetime, held_batches_stay_right_after_close) {
    hold_past_close_on("cpu");
}

Test(lifetime, held_batches_stay_right_after_close_on_cuda, .init = need_cuda) {
    hold_past_close_on("cuda");
}

Test(lifetime, holding_too_much_is_an_error_and_not_a_wait) {
    collate_loader *loader =
        open_loader(sample_dataset(50), options_from("device=cpu batch_size=3 pool_bytes=2M"));
    collate_batch *batches[HELD];
    int count = 0;
    while (count < 16 && collate_loader_next(loader, NULL, &batches[count], &error) == COLLATE_OK)
        count++;
    cr_assert_eq(count, 3 + 2 + 2, "the ring, two to hold, and two of 840 kB within the limit");
    cr_assert(error.status == COLLATE_ERROR_MEMORY && strstr(error.message, "pool_bytes"));
    collate_batch_release(batches[0]);
    batches[0] = next_batch(loader, NULL);
    for (int i = 0; i < count; i++) {
        assert_sample_batch(batches[i]);
        collate_batch_release(batches[i]);
    }
    collate_loader_close(loader);
}

Test(lifetime, a_kept_label_does_not_keep_the_audio) {
    collate_loader *loader = open_loader(
        sample_dataset(50), options_from("device=cpu batch_size=5 shuffle=false pool_bytes=200K"));
    const collate_tensor *labels[HELD];
    for (int i = 0; i < HELD; i++) {
        collate_batch *batch = next_batch(loader, NULL);
        labels[i] = collate_batch_get(batch, "label");
        collate_tensor_retain(labels[i]);
        collate_batch_release(batch);
    }
    collate_loader_close(loader);
    for (int i = 0; i < HELD; i++) {
        cr_assert_str_eq(labels[i]->name, "label");
        cr_assert_eq(((const int64_t *)labels[i]->data)[4], i % 10 * 5 + 4);
        collate_tensor_release(labels[i]);
    }
}

Test(lifetime, closing_at_once_is_clean) {
    const char *path = sample_dataset(50);
    const collate_options *options = options_from("device=cpu batch_size=20 workers=4");
    for (int i = 0; i < 50; i++) {
        collate_loader *loader = open_loader(path, options);
        cr_assert_geq(collate_loader_wait(loader, i * 1e-5, &error), COLLATE_OK);
        collate_loader_close(loader);
    }
}
