#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"

const struct fl_file *fuzz_file(const void *data, size_t size)
{
    static struct fl_file file = {.fd = -1};
    if (file.fd < 0)
        file.fd = memfd_create("input", MFD_CLOEXEC);
    require(ftruncate(file.fd, 0) == 0 && pwrite(file.fd, data, size, 0) == (ssize_t)size);
    file.bytes = size;
    return &file;
}

char *fuzz_string(const char *prefix, const uint8_t *data, size_t size)
{
    char *text;
    char *tail = strndup((const char *)data, size);
    require(tail && asprintf(&text, "%s%s", prefix, tail) >= 0);
    free(tail);
    return text;
}

void fuzz_check_verdict(int rc, const struct fl_error *error)
{
    char printable[sizeof error->text];
    fl_text_printable(printable, sizeof printable, error->text);
    require(rc == 0 || (rc < 0 && *printable && strcmp(printable, error->text) == 0));
}
