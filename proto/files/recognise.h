/* Tells the formats apart by their content, and reads images of any. */
#ifndef FL_PROTO_FILES_RECOGNISE_H
#define FL_PROTO_FILES_RECOGNISE_H

#include "proto/files/stack.h"

enum {
    FL_NO_IMAGE = 1
};

/* Returns 0, a negative errno, or FL_NO_IMAGE for a file in no format of images. */
int fl_stack_read_file(struct fl_stack *stack, const struct fl_file *file, struct fl_error *error);

int fl_spec_check_size(const struct fl_spec *spec, struct fl_shape shape, struct fl_error *error);

/* Names the file, by its end if it is so long that it would crowd out the cause. */
void fl_error_name_file(struct fl_error *error, const char *spec, const struct fl_error *cause);

#endif
