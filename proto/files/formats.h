/* The readers, one to a format. Each returns 0 or a negative errno, and leaves it to the caller to
 * name the file in the error. */
#ifndef FL_PROTO_FILES_FORMATS_H
#define FL_PROTO_FILES_FORMATS_H

#include "proto/files/archive.h"
#include "proto/files/rects.h"
#include "proto/files/stack.h"

/* Images */
int fl_tiff_read(struct fl_stack *stack, const struct fl_file *file, struct fl_error *error);
int fl_npy_read(struct fl_stack *stack, const struct fl_file *file, struct fl_error *error);
int fl_npz_read(struct fl_stack *stack, const struct fl_file *file, struct fl_error *error);
int fl_his_read(struct fl_stack *stack, const struct fl_file *file, struct fl_error *error);
int fl_raw_read(struct fl_stack *stack, const struct fl_file *file, struct fl_error *error);
int fl_hdf5_read(struct fl_stack *stack, const struct fl_file *file, struct fl_error *error);

/* Whether it is an HDF5 file, and has something of this name. */
bool fl_hdf5_holds(const struct fl_file *file, const char *name);

/* Reads a .npy from wherever it lies. */
int fl_npy_take(struct fl_stack *stack, struct fl_cursor *cursor, struct fl_error *error);
/* The same as it is stored, with all that the cursor has left: see fl_archive_read(). */
int fl_npy_take_array(struct fl_array *array, size_t most_bytes, struct fl_cursor *cursor,
                      struct fl_error *error);

/* Lists, from what fl_text_decode() gives. The plain list's reader writes into `text`. */
int fl_list_read(struct fl_rects *rects, char *text, const struct fl_spec *spec,
                 struct fl_error *error);
/* Returns the number of the first row and column, 0 or 1, and wipes out the words that say so. */
int fl_origin_read(char *text, const struct fl_spec *spec, struct fl_error *error);
/* Returns where a matrix of 0 and 1 starts, which is what its reader takes; or NULL. */
const char *fl_matrix_find(const char *text);
int fl_matrix_read(struct fl_rects *rects, const char *text, struct fl_error *error);
int fl_areadetector_read(struct fl_rects *rects, const char *text, struct fl_error *error);
int fl_bpm_read(struct fl_rects *rects, const char *text, struct fl_error *error);

#endif
