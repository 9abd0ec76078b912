/* The page's files, which tools/embed.py builds into the program. */
#ifndef FL_DAEMON_HTTP_FILES_H
#define FL_DAEMON_HTTP_FILES_H

#include <stddef.h>

struct fl_page_file {
    const char *path, *type;
    const unsigned char *bytes;
    size_t length;
};

/* Ends with an empty entry. */
extern const struct fl_page_file fl_page_files[];

#endif
