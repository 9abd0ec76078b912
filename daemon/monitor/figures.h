/* The table of figures, whose rows are in figures.def, and the status that is made from it. */
#ifndef FL_DAEMON_MONITOR_FIGURES_H
#define FL_DAEMON_MONITOR_FIGURES_H

#include "daemon/monitor/monitoring.h"

struct fl_status_reading;

/* A member of the status, or of one of its groups. */
struct fl_status_figure {
    const struct fl_status_figure *group; /* NULL at the top */
    const char *key;
    json_t *(*read)(struct fl_status_reading *reading,
                    int index); /* NULL if the group comes with it */
    const char *help;

    const char *metric; /* without "fluorod_"; a counter's ends in _total. NULL for none */
    /* Of its row in `fluorod-ctl status`, or for a list's member FL_COLUMN or FL_RARE_COLUMN. NULL
     * if it is not shown there, or is part of a sentence. */
    const char *label;
    enum {
        FL_FIGURE_PLAIN,
        FL_FIGURE_LIST,      /* a group with an object for each endpoint */
        FL_FIGURE_CAUSES,    /* an object with a count for each cause */
        FL_FIGURE_CONDITION, /* null, or a sentence on what is amiss; its metric is 0 or 1 */
    } kind;
};

#define FL_COLUMN "column"
#define FL_RARE_COLUMN "rare column" /* in a second table, without the rows that have only 0 */

/* Up to one without a key. */
extern const struct fl_status_figure fl_figures[];

json_t *fl_figures_describe(void);

/* Returns NULL without memory. Control thread only. */
json_t *fl_status_json(struct fl_monitoring *monitoring);

#endif
