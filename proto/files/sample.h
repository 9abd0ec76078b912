/* The number types that files hold, which are more than frames come in. */
#ifndef FL_PROTO_FILES_SAMPLE_H
#define FL_PROTO_FILES_SAMPLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct fl_sample_type {
    char kind;     /* 'u', 'i' or 'f' */
    uint8_t bytes; /* 1 to 8; of a float 2, 4 or 8 */
    bool big_endian;
};

/* Reads NumPy's name ("float64", "bool") or code (">u2", "|b1"). */
bool fl_sample_type_parse(const char *text, struct fl_sample_type *type);

/* Reads an unsigned integer of up to 8 bytes, from any address. */
uint64_t fl_little_endian(const uint8_t *bytes, size_t count);

/* The value with every bit set; for a float, -1 as for a signed integer. */
double fl_sample_all_ones(struct fl_sample_type type);

double fl_sample_value(struct fl_sample_type type, const uint8_t *bytes);

#endif
