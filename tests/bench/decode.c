/* Usage: fluorod-bench-decode SECONDS PLAIN_BYTES OUT FILE...
 *
 * Decodes files of bitshuffled uint16 in turn on one thread, and prints the best time of one.
 * Each has a buffer of its own, as in the daemon, and OUT gets them all at the end. */
#include <stdio.h>
#include <stdlib.h>

#include "base/common.h"
#include "base/text.h"
#include "proto/codec/codec.h"
#include "proto/codec/shuffle.h"

enum {
    MAX_FILES = 8
};

static _Noreturn void die(const char *subject, const char *reason)
{
    fprintf(stderr, "%s: %s\n", subject, reason);
    exit(1);
}

static struct fl_packed load(const char *path, size_t plain_bytes)
{
    FILE *file = fopen(path, "rb");
    void *data = malloc(fl_encode_bound(plain_bytes));
    if (!file || !data)
        die(path, "cannot be read");
    const size_t bytes = fread(data, 1, fl_encode_bound(plain_bytes), file);
    fclose(file);
    return (struct fl_packed){FL_CODEC_BSLZ4, data, bytes, plain_bytes, sizeof(uint16_t)};
}

int main(int argc, char **argv)
{
    static struct fl_packed frames[MAX_FILES];
    const int count = argc - 4;
    double seconds;
    int64_t bytes;
    if (count < 1 || count > MAX_FILES || !fl_parse_number(argv[1], &seconds) ||
        !fl_parse_integer(argv[2], &bytes) || bytes < 1)
        die("usage", "fluorod-bench-decode SECONDS PLAIN_BYTES OUT FILE...");
    for (int i = 0; i < count; i++)
        frames[i] = load(argv[4 + i], bytes);
    char *plain = calloc(count, bytes);
    if (!plain)
        die("the buffers", "no memory");

    int64_t best_ns = INT64_MAX;
    const int64_t until_ns = fl_now_ns() + (int64_t)(seconds * FL_NS_PER_S);
    for (int round = 0; round < 3 * count || fl_now_ns() < until_ns; round++) {
        struct fl_error error;
        const int64_t start_ns = fl_now_ns();
        if (fl_decode(&frames[round % count], plain + round % count * bytes, &error) < 0)
            die(argv[4 + round % count], error.text);
        const int64_t took_ns = fl_now_ns() - start_ns;
        best_ns = FL_MIN(best_ns, took_ns);
    }

    FILE *out = fopen(argv[3], "wb");
    if (!out || fwrite(plain, bytes, count, out) != (size_t)count || fclose(out) != 0)
        die(argv[3], "cannot be written");
    free(plain);
    printf("{\"kernel_us\": %.1f, \"isa\": \"%s\"}\n", (double)best_ns / 1e3,
           fl_shuffler_available(0)->isa);
    return 0;
}
