#include "base/dtype.h"

#include <float.h>
#include <stdint.h>
#include <string.h>

#include "base/text.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "wire formats assume little-endian");

const char *const fl_dtype_names[] = {FL_DTYPE_NAMES, NULL};

static const char *const codes[] = {"u1", "u2", "u4", "i2", "i4", "f4", NULL};

static const struct {
    size_t size;
    double min, max;
} traits[FL_DTYPE_COUNT] = {
    [FL_UINT8] = {1, 0, UINT8_MAX},         [FL_UINT16] = {2, 0, UINT16_MAX},
    [FL_UINT32] = {4, 0, UINT32_MAX},       [FL_INT16] = {2, INT16_MIN, INT16_MAX},
    [FL_INT32] = {4, INT32_MIN, INT32_MAX}, [FL_FLOAT32] = {4, -FLT_MAX, FLT_MAX},
};

size_t fl_dtype_size(enum fl_dtype type)
{
    return traits[type].size;
}

double fl_dtype_min(enum fl_dtype type)
{
    return traits[type].min;
}

double fl_dtype_max(enum fl_dtype type)
{
    return traits[type].max;
}

double fl_dtype_ones(enum fl_dtype type)
{
    return fl_dtype_min(type) < 0 ? -1 : fl_dtype_max(type);
}

bool fl_dtype_parse(const char *text, enum fl_dtype *type, bool *swapped)
{
    int found = fl_choice_find(fl_dtype_names, text);
    if (found < 0)
        found = fl_choice_find(codes, *text && strchr("<>=|", *text) ? text + 1 : text);
    if (found < 0)
        return false;
    *type = found;
    *swapped = *text == '>' && traits[found].size > 1;
    return true;
}

void fl_dtype_swap(enum fl_dtype type, void *to, const void *from, size_t count)
{
    typedef uint16_t __attribute__((aligned(1), may_alias)) loose16;
    typedef uint32_t __attribute__((aligned(1), may_alias)) loose32;

    if (traits[type].size == 2)
        for (size_t i = 0; i < count; i++)
            ((loose16 *)to)[i] = __builtin_bswap16(((const loose16 *)from)[i]);
    else if (traits[type].size == 4)
        for (size_t i = 0; i < count; i++)
            ((loose32 *)to)[i] = __builtin_bswap32(((const loose32 *)from)[i]);
    else
        memmove(to, from, count);
}
