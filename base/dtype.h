/* The pixel types that frames come and go in. */
#ifndef FL_BASE_DTYPE_H
#define FL_BASE_DTYPE_H

#include <stdbool.h>
#include <stddef.h>

enum fl_dtype {
    FL_UINT8,
    FL_UINT16,
    FL_UINT32,
    FL_INT16,
    FL_INT32,
    FL_FLOAT32,
    FL_DTYPE_COUNT,
};

#define FL_DTYPE_NAMES "uint8", "uint16", "uint32", "int16", "int32", "float32"

/* NumPy's names, indexed by type and terminated by NULL. */
extern const char *const fl_dtype_names[FL_DTYPE_COUNT + 1];

size_t fl_dtype_size(enum fl_dtype type);
double fl_dtype_min(enum fl_dtype type);
double fl_dtype_max(enum fl_dtype type);
/* What marks a pixel without data: all bits set in an integer type, and -1 in float32. */
double fl_dtype_ones(enum fl_dtype type);

/* Reads a name ("uint16") or NumPy's code ("<u2", ">u2"). `swapped` tells whether the byte order
 * differs from this machine's. */
bool fl_dtype_parse(const char *text, enum fl_dtype *type, bool *swapped);

/* Copies `count` pixels and reverses the bytes of each. `to` may equal `from`. */
void fl_dtype_swap(enum fl_dtype type, void *to, const void *from, size_t count);

#endif
