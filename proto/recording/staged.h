/* A growing file that is whole on disk at every moment, whenever its writer dies or the disk fills.
 *
 * What lies after the published end is referred to by nothing, and is written at once. Changes
 * before that end are kept in memory until the writer publishes, and then go out in an order that
 * the writer chose. After the first failure nothing more reaches the disk, though writing and
 * reading go on: libhdf5 does not recover from an error, so it never sees one. One thread. */
#ifndef FL_PROTO_RECORDING_STAGED_H
#define FL_PROTO_RECORDING_STAGED_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* A dying process cannot leave half of a write that lies within one page. */
#define FL_PAGE_BYTES 4096

struct fl_staged {
    uint64_t end; /* the writer may raise it, to claim room that it fills later */
    int failure;  /* an errno; the writer may set it */

    int fd;
    bool had_name; /* not on a file system that counts no links */
    uint64_t published, reserved;
    struct fl_staged_change *changes;
    char path[PATH_MAX];
};

/* Refuses a path that exists, if only as a link. After a failure there is nothing to close. */
int fl_staged_create(struct fl_staged *file, const char *path, struct fl_error *error);
/* Cuts the file to what was published, and waits for the disk. */
int fl_staged_close(struct fl_staged *file, struct fl_error *error);
/* In place of closing it. */
void fl_staged_remove(struct fl_staged *file);

/* Makes sure of room after the end, where the file system can. A refusal harms nothing. */
int fl_staged_reserve(struct fl_staged *file, uint64_t bytes, struct fl_error *error);

/* Changes are published by rising `rank`, and those of one rank from the file's end backwards. */
void fl_staged_write(struct fl_staged *file, uint64_t offset, const void *bytes, size_t count,
                     int rank);
/* What was never written reads as zeros. */
void fl_staged_read(struct fl_staged *file, uint64_t offset, void *bytes, size_t count);

/* Words the failure, if there has been one. */
int fl_staged_check(const struct fl_staged *file, struct fl_error *error);
int fl_staged_publish(struct fl_staged *file, struct fl_error *error);

#endif
