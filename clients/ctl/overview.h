/* The picture that `top` shows, as plain lines. */
#ifndef FL_CLIENTS_CTL_OVERVIEW_H
#define FL_CLIENTS_CTL_OVERVIEW_H

#include <jansson.h>

#include "base/text.h"

enum {
    FL_OVERVIEW_FRAMES = 8, /* the most that its timeline shows */
    FL_OVERVIEW_BYTES = 1 << 15,
};

/* `reading` has the replies `status`, `timing` and `trace`, and may have an `earlier` status. No
 * line has more characters than there are columns. */
void fl_overview_draw(struct fl_text *out, const json_t *reading, int columns);
/* In its place, when there are no figures. */
void fl_overview_draw_absence(struct fl_text *out, const char *why, int columns);

#endif
