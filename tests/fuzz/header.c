/* A header that is accepted must read back the same once it is written, and be JSON by then. */
#include "proto/wire/header.h"

#include <jansson.h>

#include "tests/fuzz/fuzz.h"

static void write_header(char *array, const struct fl_header *header)
{
    struct fl_text text = fl_text_over(array, FL_MAX_RESULT_HEADER_BYTES);
    require(fl_header_open(&text, header) == 0);
    fl_text_add(&text, "}");
    require(!text.cut);

    json_t *json = json_loads(array, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    require(json);
    json_decref(json);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char first[FL_MAX_RESULT_HEADER_BYTES], second[FL_MAX_RESULT_HEADER_BYTES];
    struct fl_header header;
    struct fl_error error = {""};
    const int rc = fl_header_parse(&header, (const char *)data, size, &error);
    fuzz_check_verdict(rc, &error);
    if (rc < 0 || size > FL_MAX_HEADER_BYTES)
        return 0;

    require(header.kind != FL_MESSAGE_FRAME || fl_header_pixel_bytes(&header) - 1 < 1U << 30);
    write_header(first, &header);
    require(fl_header_parse(&header, first, strlen(first), NULL) == 0);
    write_header(second, &header);
    require(strcmp(first, second) == 0);
    return 0;
}
