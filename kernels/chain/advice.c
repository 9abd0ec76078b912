#include "kernels/chain/advice.h"

#include <math.h>

const char *const fl_regulation_state_names[] = {
    "ok",          "saturated", "no_dark", "no_data", "no_response", "no_beam",
    "empty_field", "lost",      "stale",   "locked",  "no_target"};

struct fl_advice fl_regulation_hold(enum fl_regulation_state state)
{
    return (struct fl_advice){state, 1, NAN, {NAN, NAN, NAN}};
}
