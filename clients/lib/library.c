#include "clients/lib/library.h"

#include <errno.h>

#include "clients/lib/include/fluorod.h"

struct fl_error *fl_last_error(void)
{
    static _Thread_local struct fl_error error;
    return &error;
}

const char *fluorod_last_error(void)
{
    return fl_last_error()->text;
}

const char *fluorod_version(void)
{
    return FL_VERSION;
}

int fl_lanes_parse(struct fl_lanes *lanes, const char *const *texts, size_t count, unsigned flags,
                   enum fl_direction direction)
{
    if (flags & ~(unsigned)(FLUOROD_SPIN | (direction == FL_OUTPUT ? FLUOROD_LOSSLESS : 0)))
        return fl_report(-EINVAL, "libfluorod " FL_VERSION " does not know the flags %#x", flags);
    if (count < 1 || count > FL_MAX_LANES)
        return fl_report(-EINVAL, "there are %zu endpoints, expected 1 to %d", count, FL_MAX_LANES);
    lanes->count = (int)count;
    lanes->spin = flags & FLUOROD_SPIN;
    lanes->lossless = flags & FLUOROD_LOSSLESS;

    for (size_t i = 0; i < count; i++) {
        struct fl_endpoint *endpoint = &lanes->endpoints[i];
        const int rc = fl_endpoint_parse(endpoint, texts[i], direction, fl_last_error());
        if (rc < 0)
            return rc;
        if (count > 1 && endpoint->ring)
            return fl_report(-EINVAL, "endpoint '%s': a ring cannot be one of several", texts[i]);
        if (count > 1 && direction == FL_OUTPUT && !endpoint->lossless && !lanes->lossless)
            return fl_report(
                -EINVAL,
                "endpoint '%s': only push outputs can be merged, unless the receiver is lossless",
                texts[i]);
    }
    return 0;
}

void fl_sleep_ms(int ms)
{
    struct timespec left = {ms / 1000, ms % 1000 * FL_NS_PER_MS};
    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}
