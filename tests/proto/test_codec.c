#include <errno.h>
#include <stdlib.h>

#include "base/common.h"
#include "proto/codec/codec.h"
#include "proto/codec/shuffle.h"
#include "tests/proto/unit.h"

/* Nine uint16 values, as the bitshuffle library compresses them. */
static const uint8_t nine[] = {1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0, 7, 0, 1, 0x80, 0xcd, 0xab};
static const uint8_t nine_packed[] = {0, 0,    0, 0, 0,  0,  0,    18,   0,    0, 0x20,
                                      0, 0,    0, 0, 13, 67, 0xd5, 0x66, 0x78, 0, 1,
                                      0, 0x50, 0, 0, 0,  0,  0x80, 0xcd, 0xab};

/* Of exactly this size, so that a sanitizer sees any step past the end. */
static uint8_t *noise(size_t bytes, unsigned mask)
{
    static uint32_t state = 1;
    uint8_t *data = malloc(bytes);
    for (size_t i = 0; i < bytes; i++) {
        state = state * 1664525 + 1013904223;
        data[i] = state >> 24 & mask;
    }
    return data;
}

static void check_shuffler(const struct fl_shuffler *shuffler, size_t count, size_t size)
{
    const size_t bytes = count * size;
    uint8_t *plain = noise(bytes, 255), *got = noise(bytes, 255), *planes = noise(bytes, 0);
    for (size_t i = 0; i < count; i++)
        for (size_t bit = 0; bit < 8 * size; bit++)
            planes[bit * (count / 8) + i / 8] |= (plain[i * size + bit / 8] >> bit % 8 & 1)
                                                 << i % 8;

    shuffler->shuffle(got, plain, bytes, size);
    assert_memory_equal(got, planes, bytes);
    shuffler->unshuffle(got, planes, bytes, size);
    assert_memory_equal(got, plain, bytes);
    free(plain);
    free(got);
    free(planes);
}

static void every_instruction_set_shuffles_by_the_definition(void **state)
{
    const size_t counts[] = {8, 120, 128, 136, 256, 504, 512, 568, 1928, 4096};
    for (int isa = 0; fl_shuffler_available(isa); isa++)
        for (size_t size = 1; size <= 10; size++)
            for (size_t i = 0; i < FL_COUNT(counts); i++)
                check_shuffler(fl_shuffler_available(isa), counts[i], size);
}

static void writes_and_reads_what_the_bitshuffle_library_does(void **state)
{
    uint8_t out[128];
    assert_true(fl_encode_bound(sizeof nine) <= sizeof out);
    assert_int_equal(fl_encode(FL_CODEC_BSLZ4, out, nine, sizeof nine, 2), sizeof nine_packed);
    assert_memory_equal(out, nine_packed, sizeof nine_packed);

    const struct fl_packed forms[] = {
        {FL_CODEC_BSLZ4, nine_packed, sizeof nine_packed, sizeof nine, 2},
        {FL_CODEC_BSLZ4_BARE, nine_packed + 12, sizeof nine_packed - 12, sizeof nine, 2},
    };
    for (size_t i = 0; i < FL_COUNT(forms); i++) {
        memset(out, 0, sizeof out);
        assert_int_equal(fl_decode(&forms[i], out, NULL), 0);
        assert_memory_equal(out, nine, sizeof nine);
    }
}

static void check_round_trip(enum fl_codec codec, size_t count, size_t size, unsigned mask)
{
    const size_t bytes = count * size;
    uint8_t *plain = noise(bytes, mask), *got = noise(bytes, 255);
    uint8_t *data = malloc(fl_encode_bound(bytes));
    const struct fl_packed packed = {codec, data, fl_encode(codec, data, plain, bytes, size), bytes,
                                     size};
    assert_in_range(packed.bytes, 1, fl_encode_bound(bytes));

    struct fl_blocks blocks;
    assert_int_equal(fl_blocks_open(&blocks, &packed, NULL), 0);
    while (blocks.first < blocks.last)
        assert_int_equal(fl_blocks_decode(fl_blocks_take(&blocks, 20000), got, NULL), 0);
    assert_memory_equal(got, plain, bytes);
    free(plain);
    free(got);
    free(data);
}

static void frames_come_back_share_by_share(void **state)
{
    const size_t counts[] = {1, 7, 8, 9, 4096, 4099, 12288, 12291, 70001};
    for (enum fl_codec codec = FL_CODEC_BSLZ4; codec <= FL_CODEC_LZ4; codec++)
        for (size_t size = 1; size <= 4; size++)
            for (size_t i = 0; i < FL_COUNT(counts); i++) {
                check_round_trip(codec, counts[i], size, 1);
                check_round_trip(codec, counts[i], size, 255);
            }
}

static void damage_is_named(void **state)
{
    const struct {
        size_t at;
        uint8_t value;
        int more_bytes;
        const char *reason;
    } cases[] = {
        {0, 0x80, 0, "claim to hold 9223372036854775826 bytes"},
        {10, 0, 0, "blocks hold 0 bytes"},
        {11, 8, 0, "a positive multiple of 16"},
        {12, 0xff, 0, "end within block 0"},
        {21, 9, 0, "block 0 is damaged"},
        {0, 0, -1, "end within block 0"},
        {0, 0, -20, "expected at least 12"},
        {0, 0, 1, "1 bytes follow"},
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        uint8_t data[sizeof nine_packed + 1] = {0}, out[sizeof nine];
        memcpy(data, nine_packed, sizeof nine_packed);
        data[cases[i].at] = cases[i].value;
        const struct fl_packed packed = {FL_CODEC_BSLZ4, data,
                                         sizeof nine_packed + cases[i].more_bytes, sizeof nine, 2};
        struct fl_error error;
        assert_int_equal(fl_decode(&packed, out, &error), -EINVAL);
        assert_contains(error.text, cases[i].reason);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_instruction_set_shuffles_by_the_definition),
        cmocka_unit_test(writes_and_reads_what_the_bitshuffle_library_does),
        cmocka_unit_test(frames_come_back_share_by_share),
        cmocka_unit_test(damage_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
