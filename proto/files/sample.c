#include "proto/files/sample.h"

#include <math.h>
#include <string.h>

#include "base/common.h"

bool fl_sample_type_parse(const char *text, struct fl_sample_type *type)
{
    static const struct {
        const char *name, *code;
    } known[] = {
        {"bool", "b1"},   {"uint8", "u1"},   {"uint16", "u2"},  {"uint32", "u4"},
        {"uint64", "u8"}, {"int8", "i1"},    {"int16", "i2"},   {"int32", "i4"},
        {"int64", "i8"},  {"float16", "f2"}, {"float32", "f4"}, {"float64", "f8"},
    };

    const char *bare = *text && strchr("<>=|", *text) ? text + 1 : text;
    for (size_t i = 0; i < FL_COUNT(known); i++) {
        const char *code = known[i].code;
        if (strcmp(text, known[i].name) == 0 || strcmp(bare, code) == 0) {
            *type = (struct fl_sample_type){.kind = code[0] == 'b' ? 'u' : code[0],
                                            .bytes = code[1] - '0',
                                            .big_endian = *text == '>'};
            return true;
        }
    }
    return false;
}

uint64_t fl_little_endian(const uint8_t *bytes, size_t count)
{
    uint64_t value = 0;
    while (count--)
        value = value << 8 | bytes[count];
    return value;
}

double fl_sample_all_ones(struct fl_sample_type type)
{
    return type.kind == 'u' ? ldexp(1, 8 * type.bytes) - 1 : -1;
}

static double half_value(uint64_t bits)
{
    const int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    const double size = exponent == 31  ? (fraction ? NAN : INFINITY)
                        : exponent == 0 ? ldexp(fraction, -24)
                                        : ldexp(1024 + fraction, exponent - 25);
    return bits & 0x8000 ? -size : size;
}

double fl_sample_value(struct fl_sample_type type, const uint8_t *bytes)
{
    const int spare_bits = 64 - 8 * type.bytes;
    union {
        uint64_t bits;
        float f4;
        double f8;
    } sample = {fl_little_endian(bytes, type.bytes)};
    if (type.big_endian)
        sample.bits = __builtin_bswap64(sample.bits) >> spare_bits;

    if (type.kind == 'u')
        return (double)sample.bits;
    if (type.kind == 'i')
        return (double)((int64_t)(sample.bits << spare_bits) >> spare_bits);
    return type.bytes == 8 ? sample.f8 : type.bytes == 4 ? sample.f4 : half_value(sample.bits);
}
