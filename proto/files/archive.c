/* Writes .npz files; npz.c reads them. Sizes are always in ZIP64's form, so that a large archive
 * takes no other way than a small one. */
#include "proto/files/archive.h"

#include <inttypes.h>
#include <string.h>
#include <zlib.h>

enum {
    NPY_HEADER_BYTES = 128,
    ZIP64_VERSION = 45,
    FIRST_DATE = 0x21, /* 1 January 1980 */
};

static void put(FILE *stream, uint64_t value, int bytes)
{
    for (int i = 0; i < bytes; i++)
        putc((int)(value >> 8 * i & 0xff), stream);
}

static void make_npy_header(char header[NPY_HEADER_BYTES], const struct fl_array *array)
{
    static const char lead[10] = "\x93NUMPY\1\0\x76\0"; /* version 1.0, and 118 bytes to come */
    char axes[48] = "";
    if (array->rank)
        snprintf(axes, sizeof axes, "%" PRIu64 ", %" PRIu64, array->axes[0], array->axes[1]);

    memset(header, ' ', NPY_HEADER_BYTES);
    memcpy(header, lead, sizeof lead);
    const int length =
        snprintf(header + sizeof lead, NPY_HEADER_BYTES - sizeof lead,
                 "{'descr': '%s', 'fortran_order': False, 'shape': (%s)}", array->type, axes);
    header[sizeof lead + length] = ' ';
    header[NPY_HEADER_BYTES - 1] = '\n';
}

/* The record before a member's data, or with `central` the one in the directory. */
static void put_record(FILE *stream, const struct fl_array *array, uLong crc, uint64_t offset,
                       bool central)
{
    const int wide_bytes = central ? 24 : 16;
    fputs(central ? "PK\1\2" : "PK\3\4", stream);
    if (central)
        put(stream, ZIP64_VERSION, 2);
    put(stream, ZIP64_VERSION, 2);
    put(stream, 0, 6); /* flags, method and time */
    put(stream, FIRST_DATE, 2);
    put(stream, crc, 4);
    put(stream, UINT64_MAX, 8); /* both sizes follow the name */
    put(stream, strlen(array->name) + strlen(".npy"), 2);
    put(stream, 4 + wide_bytes, 2);
    if (central) {
        put(stream, 0, 6); /* comment, disk and attributes */
        put(stream, 0, 4);
        put(stream, UINT32_MAX, 4); /* and so does the offset */
    }
    fprintf(stream, "%s.npy", array->name);
    put(stream, 1, 2);
    put(stream, wide_bytes, 2);
    put(stream, NPY_HEADER_BYTES + array->bytes, 8);
    put(stream, NPY_HEADER_BYTES + array->bytes, 8);
    if (central)
        put(stream, offset, 8);
}

static void put_end(FILE *stream, size_t count, uint64_t directory)
{
    const uint64_t end = ftello(stream);
    fputs("PK\6\6", stream);
    put(stream, 44, 8); /* bytes to come in this record */
    put(stream, ZIP64_VERSION, 2);
    put(stream, ZIP64_VERSION, 2);
    put(stream, 0, 8); /* disks */
    put(stream, count, 8);
    put(stream, count, 8);
    put(stream, end - directory, 8);
    put(stream, directory, 8);

    fputs("PK\6\7", stream);
    put(stream, 0, 4);
    put(stream, end, 8);
    put(stream, 1, 4);

    fputs("PK\5\6", stream);
    put(stream, 0, 4);
    put(stream, count, 2);
    put(stream, count, 2);
    put(stream, end - directory, 4);
    put(stream, directory < UINT32_MAX ? directory : UINT32_MAX, 4);
    put(stream, 0, 2);
}

bool fl_archive_encode(FILE *stream, const struct fl_array *arrays, size_t count)
{
    struct {
        uLong crc;
        uint64_t offset;
    } members[FL_MAX_ARRAYS];

    for (size_t i = 0; i < count; i++) {
        const struct fl_array *array = &arrays[i];
        char header[NPY_HEADER_BYTES];
        make_npy_header(header, array);
        members[i].crc =
            crc32_z(crc32_z(0, (Bytef *)header, sizeof header), array->data, array->bytes);
        members[i].offset = ftello(stream);
        put_record(stream, array, members[i].crc, 0, false);
        fwrite(header, 1, sizeof header, stream);
        if (fwrite(array->data, 1, array->bytes, stream) != array->bytes || ferror(stream))
            return false;
    }
    const uint64_t directory = ftello(stream);
    for (size_t i = 0; i < count; i++)
        put_record(stream, &arrays[i], members[i].crc, members[i].offset, true);
    put_end(stream, count, directory);
    return !ferror(stream);
}
