/* Gives a subscriber each end of series once, whether it comes twice or was passed over. */
#ifndef FL_CLIENTS_LIB_ENDS_H
#define FL_CLIENTS_LIB_ENDS_H

#include "clients/lib/message.h"

/* What the last message was. Starts zeroed. */
struct fl_ends {
    bool started, is_open; /* it had a place, and was a result */
    int64_t next;          /* the `seq` after it */
    struct fl_optional_name series;
};

bool fl_ends_is_repeated(const struct fl_ends *ends, const struct fl_client_message *message);

/* Whether the open series had its end before this message. */
bool fl_ends_has_missed(const struct fl_ends *ends, const struct fl_client_message *message);
/* Makes that end. Returns 0 or a worded error. */
int fl_ends_synthesize(const struct fl_ends *ends, const struct fl_client_message *message,
                       struct fl_client_message *end);

void fl_ends_note(struct fl_ends *ends, const struct fl_client_message *message);

#endif
