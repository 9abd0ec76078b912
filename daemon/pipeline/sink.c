#include "daemon/pipeline/sink.h"

#include <assert.h>

void fl_sinks_add(struct fl_sinks *sinks, struct fl_sink *sink)
{
    assert(sinks->count < FL_MAX_SINKS);
    sinks->each[sinks->count++] = sink;
    sinks->pictures |= sink->pictures;
    for (int codec = 0; codec < FL_WRITTEN_CODECS; codec++)
        sinks->most.images[codec] |= sink->most.images[codec];
}

bool fl_sinks_put(const struct fl_sinks *sinks, const struct fl_delivery *delivery, bool storage)
{
    bool all = true;
    for (int i = 0; i < sinks->count; i++)
        if (sinks->each[i]->is_storage == storage)
            all &= sinks->each[i]->put(sinks->each[i], delivery);
    return all;
}

void fl_sinks_idle(const struct fl_sinks *sinks)
{
    for (int i = 0; i < sinks->count; i++)
        if (sinks->each[i]->idle)
            sinks->each[i]->idle(sinks->each[i]);
}

struct fl_demand fl_sinks_demand(const struct fl_sinks *sinks, int64_t seq)
{
    struct fl_demand demand = {0};
    for (int i = 0; i < sinks->count; i++)
        sinks->each[i]->add_demand(sinks->each[i], seq, &demand);
    return demand;
}

void fl_sinks_add_footprint(const struct fl_sinks *sinks, struct fl_footprint *footprint)
{
    for (int i = 0; i < sinks->count; i++)
        sinks->each[i]->add_footprint(sinks->each[i], footprint);
}
