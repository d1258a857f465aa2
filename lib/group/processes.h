/* What /proc tells about the processes that started this one. */
#pragma once

#include <sys/types.h>

/* The nearest ancestor that was not given `variable`, and so set it; 0 if that cannot be seen. */
pid_t process_that_set(const char *variable);

typedef enum { INPUT_UNKNOWN, INPUT_TERMINAL, INPUT_OTHER } input_kind;
input_kind process_input(pid_t process);
