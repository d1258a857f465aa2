/* The part of Criterion's interface that our tests use, for where Criterion cannot start:
 * it maps its shared memory at addresses that TSan keeps for itself, and it runs each test by
 * executing the program anew, which takes it out of QEMU. */
#pragma once

#include <stdbool.h>

typedef struct test_case {
    const char *suite, *name; /* a suite's own entry has no name */
    void (*body)(void);
    struct test_case *next;
    void (*init)(void);
    int signal;
} test_case;

void test_register(test_case *test);
_Noreturn void test_end(bool skipped, const char *file, int line, const char *format, ...);

#define REGISTER(id, ...)                                                                          \
    __attribute__((constructor)) static void register_##id(void) {                                 \
        static test_case entry = {__VA_ARGS__};                                                    \
        test_register(&entry);                                                                     \
    }
#define TestSuite(its_suite, ...) REGISTER(its_suite, .suite = #its_suite, __VA_ARGS__)
#define Test(its_suite, its_name, ...)                                                             \
    static void its_name(void);                                                                    \
    REGISTER(its_name, .suite = #its_suite, .name = #its_name, .body = its_name, __VA_ARGS__)      \
    static void its_name(void)

#define cr_skip_test(...) test_end(true, __FILE__, __LINE__, __VA_ARGS__)
#define cr_assert_fail(...) test_end(false, __FILE__, __LINE__, "failed: " __VA_ARGS__)
#define cr_assert(condition, ...) ((condition) ? (void)0 : cr_assert_fail(__VA_ARGS__))
#define cr_assert_eq(a, b, ...) cr_assert((a) == (b), __VA_ARGS__)
#define cr_assert_neq(a, b, ...) cr_assert((a) != (b), __VA_ARGS__)
#define cr_assert_lt(a, b, ...) cr_assert((a) < (b), __VA_ARGS__)
#define cr_assert_leq(a, b, ...) cr_assert((a) <= (b), __VA_ARGS__)
#define cr_assert_gt(a, b, ...) cr_assert((a) > (b), __VA_ARGS__)
#define cr_assert_geq(a, b, ...) cr_assert((a) >= (b), __VA_ARGS__)
#define cr_assert_null(a) cr_assert(!(a))
#define cr_assert_str_eq(a, b) cr_assert(strcmp(a, b) == 0)
