/* NumPy's .npz, a ZIP archive of .npy files, with the arrays exactly as they are stored. */
#ifndef FL_PROTO_FILES_ARCHIVE_H
#define FL_PROTO_FILES_ARCHIVE_H

#include <stdio.h>

#include "proto/files/file.h"

enum {
    FL_MAX_ARRAYS = 96 /* that can be written to one archive */
};

/* In C's order. */
struct fl_array {
    char name[32];
    char type[16]; /* NumPy's code, such as "<f4" */
    int rank;      /* up to 2; of those written, 0 or 2 */
    uint64_t axes[2];
    void *data;
    size_t bytes;
};

/* Fills in the array whose name is set; its data are from malloc, with a 0 after them. Returns
 * -ENOENT if there is none, and -EFBIG if it has more than `most_bytes`. The caller checks that
 * `bytes` goes with the type and the axes. */
int fl_archive_read(struct fl_array *array, const struct fl_file *file, size_t most_bytes,
                    struct fl_error *error);

/* The fl_encoder of a struct fl_array, as a .npy file by itself. */
bool fl_npy_encode(FILE *stream, const void *array);

/* Writes them uncompressed, as an fl_encoder does. */
bool fl_archive_encode(FILE *stream, const struct fl_array *arrays, size_t count);

#endif
