/* The reader of calibration sets. */
#include "daemon/calibration/set.h"

#include <zlib.h>

#include "proto/files/sample.h"
#include "tests/fuzz/fuzz.h"

enum {
    ENTRY_BYTES = 46,
    LOCAL_BYTES = 30,
};

/* Gives each stored member its right checksum, or no changed description would get past that. */
static void mend_checksums(uint8_t *bytes, size_t size)
{
    for (uint8_t *entry = bytes; (size_t)(entry - bytes) + ENTRY_BYTES <= size; entry++) {
        const uint64_t local = fl_little_endian(entry + 42, 4);
        if (memcmp(entry, "PK\1\2", 4) != 0 || entry[10] || local + LOCAL_BYTES > size)
            continue;
        const uint64_t start = local + LOCAL_BYTES + fl_little_endian(bytes + local + 26, 2) +
                               fl_little_endian(bytes + local + 28, 2);
        const uint64_t length = fl_little_endian(entry + 20, 4);
        const uint32_t crc = start + length <= size ? crc32_z(0, bytes + start, length) : 0;
        memcpy(entry + 16, &crc, sizeof crc);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t *bytes = malloc(size + 1);
    require(bytes);
    memcpy(bytes, data, size);
    mend_checksums(bytes, size);

    struct fl_set set;
    struct fl_error error = {""};
    const struct fl_file file = {.fd = -1, .bytes = size, .memory = bytes};
    fuzz_check_verdict(fl_set_read(&set, &file, &error), &error);

    /* Whatever was read must be fit to correct with. */
    const struct fl_shape shape = fl_calibration_shape(&set.calibration);
    if (shape.width) {
        uint8_t *marks = malloc(fl_shape_pixels(shape));
        require(marks && fl_calibration_fits(&set.calibration, shape, &error) == 0);
        fl_calibration_mark(&set.calibration, shape, marks);
        free(marks);
    }
    fl_set_release(&set);
    free(bytes);
    return 0;
}
