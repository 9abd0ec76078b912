/* What the libFuzzer targets share. */
#ifndef FL_TESTS_FUZZ_FUZZ_H
#define FL_TESTS_FUZZ_FUZZ_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/files/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Unlike assert(), it holds in every build. */
#define require(condition)                                                          \
    do {                                                                            \
        if (!(condition)) {                                                         \
            fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition); \
            abort();                                                                \
        }                                                                           \
    } while (0)

/* Puts the bytes into a file in memory, which lasts until the next call. */
const struct fl_file *fuzz_file(const void *data, size_t size);

/* Returns `prefix` and the bytes as a string from malloc. */
char *fuzz_string(const char *prefix, const uint8_t *data, size_t size);

/* Requires 0, or a negative code and a printable sentence. */
void fuzz_check_verdict(int rc, const struct fl_error *error);

#endif
