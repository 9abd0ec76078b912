/* An input is decoded, and also encoded and decoded. */
#include "kernels/codec/lz4_block.h"
#include "tests/fuzz/codec_input.h"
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

/* The GPU's parser may be stricter than liblz4, and must agree with it on all that it takes. */
static void check_device_parser(const struct fl_packed *packed)
{
    struct fl_packed block = *packed;
    block.codec = FL_CODEC_LZ4_BARE;
    uint8_t *ours = malloc(block.plain_bytes), *theirs = malloc(block.plain_bytes);
    if (fl_lz4_decode(ours, block.plain_bytes, block.data, block.bytes, block.padded)) {
        require(fl_decode(&block, theirs, NULL) == 0);
        require(memcmp(ours, theirs, block.plain_bytes) == 0);
    }
    free(ours);
    free(theirs);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size <= FUZZED_HEAD_BYTES)
        return 0;
    const struct fl_packed packed = fuzzed_frame(data, size);
    struct fl_error error = {""};
    void *plain = malloc(packed.plain_bytes);
    fuzz_check_verdict(fl_decode(&packed, plain, &error), &error);
    free(plain);
    check_device_parser(&packed);

    check_round_trip(FL_CODEC_BSLZ4 + data[0] % 2, packed.data, packed.bytes,
                     1 + data[1] % FL_MAX_ELEMENT_BYTES);
    return 0;
}
