/* The first bytes choose a framing and sizes. The rest is decoded, and also encoded and decoded. */
#include "proto/codec/codec.h"
#include "tests/fuzz/fuzz.h"

static void check_round_trip(enum fl_codec codec, const uint8_t *data, size_t size,
                             size_t element_bytes)
{
    uint8_t *packed = malloc(fl_encode_bound(size)), *plain = malloc(size);
    const size_t bytes = fl_encode(codec, packed, data, size, element_bytes);
    require(fl_decode(&(struct fl_packed){codec, packed, bytes, size, element_bytes}, plain,
                      NULL) == 0);
    require(memcmp(plain, data, size) == 0);
    free(packed);
    free(plain);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 5)
        return 0;
    const struct fl_packed packed = {
        .codec = data[0] % (FL_CODEC_LZ4_BARE + 1),
        .padded = data[0] & 0x80,
        .element_bytes = data[1],
        .plain_bytes = 1 + (data[2] << 8 | data[3]),
        .data = data + 4,
        .bytes = size - 4,
    };
    struct fl_error error = {""};
    void *plain = malloc(packed.plain_bytes);
    fuzz_check_verdict(fl_decode(&packed, plain, &error), &error);
    free(plain);

    check_round_trip(FL_CODEC_BSLZ4 + data[0] % 2, packed.data, packed.bytes,
                     1 + data[1] % FL_MAX_ELEMENT_BYTES);
    return 0;
}
