/* Runs each test in a child process. The arguments are the suites to run. */
#include <criterion/criterion.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SKIPPED = 77, MOST_SECONDS = 300 };

static test_case *tests;

void test_register(test_case *test) {
    test->next = tests;
    tests = test;
}

void test_end(bool skipped, const char *file, int line, const char *format, ...) {
    fprintf(stderr, "%s:%d: %s", file, line, skipped ? "skipped: " : "");
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(skipped ? SKIPPED : EXIT_FAILURE);
}

/* The exit status, or -1. */
static int run(const test_case *test) {
    pid_t child = fork();
    if (child == 0) {
        alarm(MOST_SECONDS);
        for (const test_case *suite = tests; suite; suite = suite->next)
            if (!suite->name && strcmp(suite->suite, test->suite) == 0)
                suite->init();
        if (test->init)
            test->init();
        test->body();
        exit(EXIT_SUCCESS);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child)
        return -1;
    if (test->signal)
        return WIFSIGNALED(status) && WTERMSIG(status) == test->signal ? 0 : -1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

int main(int argc, char **argv) {
    int passed = 0, failed = 0, skipped = 0;
    for (int i = 1; i < argc; i++) {
        for (const test_case *test = tests; test; test = test->next) {
            if (!test->name || strcmp(test->suite, argv[i]) != 0)
                continue;
            int status = run(test);
            ++*(status == 0 ? &passed : status == SKIPPED ? &skipped : &failed);
            if (status != 0 && status != SKIPPED)
                fprintf(stderr, "FAILED: %s/%s\n", test->suite, test->name);
        }
    }
    printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
    return failed || !passed ? EXIT_FAILURE : EXIT_SUCCESS;
}
