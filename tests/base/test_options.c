#include <stdio.h>

#include "base/settings.h"
#include "harness/harness.h"

static const char *config(const char *text) {
    const char *path = scratch("config.json");
    FILE *file = fopen(path, "we");
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
    return path;
}

Test(options, direct_values_win_over_a_config_in_either_order) {
    const char *path =
        config("\xef\xbb\xbf{\"seed\": 1, \"shuffle\": false, \"fields\": [\"a\", \"b\"],"
               "\"pad_value\": {\"a\": -1.5, \"b\": 2}, \"pool_bytes\": \"1.5GiB\"}");
    const collate_options *both[] = {options_from("seed=7 pad_value=b:9 config=%s", path),
                                     options_from("config=%s seed=7 pad_value=b:9", path)};
    for (int i = 0; i < 2; i++) {
        collate_options *copy;
        OK(options_copy(both[i], &copy, &error));
        const settings *values = settings_of(copy);
        cr_assert(values->seed == 7 && !values->shuffle && values->fields.count == 2);
        cr_assert_eq(values->pool_bytes, 3 << 29);
        cr_assert_str_eq(collate_options_get(both[i], "seed"), "7");
        cr_assert_str_eq(collate_options_get(both[i], "fields"), "a,b");
        cr_assert_null(collate_options_get(both[i], "batch_size"));
        cr_assert_eq(setting_find(&values->pad_value, "a")->real, -1.5);
        cr_assert_eq(setting_find(&values->pad_value, "b")->integer, 9);
        collate_options_destroy(copy);
    }
}

Test(options, a_wrong_one_is_named_and_changes_nothing) {
    static const char *const cases[][3] = {{"batchsize", "4", "Did you mean \"batch_size\"?"},
                                           {"batch_size", "0", "at least 1"},
                                           {"batch_size", "4x", "expected an integer"},
                                           {"batch_size", "", "expected an integer"},
                                           {"seed", "18446744073709551616", "expected an integer"},
                                           {"shuffle", "maybe", "true or false"},
                                           {"tail", "rep", "repeat|drop|uneven"},
                                           {"dtype", "float16", "FIELD:VALUE"},
                                           {"pad_value", "a:b", "a number"},
                                           {"pool_bytes", "4Q", "a size"}};
    collate_options *options = options_from("batch_size=2");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        FAILS(collate_options_set(options, cases[i][0], cases[i][1], &error),
              COLLATE_ERROR_ARGUMENT, cases[i][2]);
    FAILS(collate_options_set(options, "config", config("{\n\"seed\": }"), &error),
          COLLATE_ERROR_ARGUMENT, "config.json: line 2");
    FAILS(collate_options_set(options, "config", scratch("none"), &error), COLLATE_ERROR_NOT_FOUND,
          "none");
    cr_assert_eq(settings_of(options)->batch_size, 2);
}

Test(options, every_default_is_a_valid_value) {
    collate_options *options = options_from("seed=0");
    const collate_option *option;
    for (size_t i = 0; (option = collate_option_at(i)); i++)
        if (option->default_value)
            OK(collate_options_set(options, option->name, option->default_value, &error));
}
