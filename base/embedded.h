/* Files that tools/embed.py has built into the program. */
#ifndef FL_BASE_EMBEDDED_H
#define FL_BASE_EMBEDDED_H

#include <stddef.h>

struct fl_embedded_file {
    const char *path, *type; /* as they would be served: "/main.js", and a media type */
    const unsigned char *bytes;
    size_t length;
};

/* Ends with an empty entry. */
extern const struct fl_embedded_file fl_embedded_files[];

#endif
