/* An open file, and bytes taken from it in order. */
#ifndef FL_PROTO_FILES_FILE_H
#define FL_PROTO_FILES_FILE_H

#include "proto/files/spec.h"

struct fl_file {
    struct fl_spec spec;
    int fd;
    uint64_t bytes;
    const void *memory; /* if the bytes are here, and not behind `fd` */
};

/* Opens a regular file that is not empty. Call fl_file_close() after a failure too. */
int fl_file_open(struct fl_file *file, const char *spec, struct fl_error *error);
/* The same for a path that is taken as it stands. */
int fl_file_open_path(struct fl_file *file, const char *path, struct fl_error *error);
void fl_file_close(struct fl_file *file);

/* Reads exactly `count` bytes, or says that the file is truncated. */
int fl_file_read(const struct fl_file *file, uint64_t offset, void *out, size_t count,
                 struct fl_error *error);

/* `*bytes` is from malloc. */
int fl_file_read_all(const struct fl_file *file, void **bytes, struct fl_error *error);

/* Reads the whole file through fl_text_decode(), in the spec's encoding. */
int fl_file_read_text(const struct fl_file *file, char **text, struct fl_error *error);

/* A file's tail, or a member of an archive. */
struct fl_cursor {
    const struct fl_file *file;
    uint64_t offset; /* in the file */
    uint64_t left;   /* bytes still to come, after any decompression */
    int (*fetch)(struct fl_cursor *cursor, void *out, size_t count, struct fl_error *error);
};

struct fl_cursor fl_cursor_at(const struct fl_file *file, uint64_t offset);
int fl_cursor_read(struct fl_cursor *cursor, void *out, size_t count, struct fl_error *error);

#endif
