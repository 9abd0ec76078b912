#include "daemon/pipeline/source.h"

#include <assert.h>

void fl_sources_add(struct fl_sources *sources, struct fl_source *source)
{
    assert(sources->count < (int)FL_COUNT(sources->each));
    sources->each[sources->count++] = source;
}

void fl_sources_refuse(const struct fl_sources *sources)
{
    for (int i = 0; i < sources->count; i++)
        sources->each[i]->refuse(sources->each[i]);
}

bool fl_sources_have_stopped(const struct fl_sources *sources)
{
    for (int i = 0; i < sources->count; i++)
        if (!sources->each[i]->has_stopped(sources->each[i]))
            return false;
    return true;
}

void fl_sources_stop(const struct fl_sources *sources)
{
    fl_sources_refuse(sources);
    for (int i = 0; i < sources->count; i++)
        sources->each[i]->stop(sources->each[i]);
}

void fl_sources_add_footprint(const struct fl_sources *sources, struct fl_footprint *footprint)
{
    for (int i = 0; i < sources->count; i++)
        sources->each[i]->add_footprint(sources->each[i], footprint);
}

int fl_source_buffers(const struct fl_config *config)
{
    return config->slots + 1 + config->reorder;
}
