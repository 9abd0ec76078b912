#include "daemon/oom.h"

#include <jansson.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PAUSE_US = 1000,
    MOST_TRIES = 1000,
};

/* jansson's hooks take no context. */
static struct fl_ledger *ledger_to_abandon;

bool fl_oom_wait(int *tries)
{
    usleep(PAUSE_US);
    return ++*tries < MOST_TRIES;
}

static void *allocate_for_json(size_t bytes)
{
    void *memory;
    for (int tries = 0; !(memory = malloc(bytes));)
        if (!fl_oom_wait(&tries))
            fl_ledger_abandon(
                ledger_to_abandon,
                &(struct fl_error){"there is no memory even for a header or a reply"});
    return memory;
}

void fl_oom_guard_json(struct fl_ledger *ledger)
{
    ledger_to_abandon = ledger;
    json_set_alloc_funcs(allocate_for_json, free);
}
