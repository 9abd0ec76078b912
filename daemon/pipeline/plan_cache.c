#include "daemon/pipeline/plan_cache.h"

#include <stdlib.h>

enum {
    ALWAYS_KEPT = 2 /* so that two modes in turn never have a plan made for each frame */
};

static void drop(struct fl_plan_cache *cache, int index)
{
    fl_plan_release(cache->each[index].plan);
    fl_settings_release(cache->each[index].key);
    cache->count--;
    memmove(cache->each + index, cache->each + index + 1,
            (cache->count - index) * sizeof *cache->each);
}

struct fl_cached_plan *fl_plan_cache_find(struct fl_plan_cache *cache,
                                          const struct fl_settings *key, bool is_bare,
                                          struct fl_frame_spec spec)
{
    for (struct fl_cached_plan *entry = cache->each; entry < cache->each + cache->count; entry++)
        if (entry->key == key && entry->is_bare == is_bare && fl_plan_fits_spec(entry->plan, spec))
            return entry;
    return NULL;
}

struct fl_settings *fl_plan_cache_settings(const struct fl_plan_cache *cache,
                                           const struct fl_settings *key)
{
    for (int i = 0; i < cache->count; i++)
        if (cache->each[i].key == key && !cache->each[i].is_bare)
            return fl_settings_given(cache->each[i].plan->settings);
    return NULL;
}

/* References that are the mode's own are counted with it. */
static size_t bytes_of(const struct fl_cached_plan *entry)
{
    const struct fl_settings *settings = entry->plan->settings;
    const struct fl_settings *given = fl_settings_given(entry->plan->settings);
    return entry->plan->program->device_bytes +
           (settings->recipe.whole ? fl_calibration_bytes(&settings->recipe.calibration) : 0) +
           (given != entry->key ? fl_calibration_bytes(&given->recipe.calibration) : 0);
}

static int last_used_first(const void *a, const void *b)
{
    const uint64_t x = ((const struct fl_cached_plan *)a)->turn;
    const uint64_t y = ((const struct fl_cached_plan *)b)->turn;
    return (x < y) - (x > y);
}

void fl_plan_cache_add(struct fl_plan_cache *cache, struct fl_cached_plan entry, size_t room)
{
    fl_settings_hold(entry.key);
    cache->each[cache->count++] = entry;
    qsort(cache->each, cache->count, sizeof *cache->each, last_used_first);

    size_t bytes = 0;
    int kept = 0;
    while (kept < FL_MIN(cache->count, FL_MAX_CACHED_PLANS) &&
           ((bytes += bytes_of(&cache->each[kept])) <= room || kept < ALWAYS_KEPT))
        kept++;
    while (cache->count > kept)
        drop(cache, kept);
}

static bool has_settings(const struct fl_modes *modes, const struct fl_settings *settings)
{
    for (int i = 0; i < modes->count; i++)
        if (modes->saved[i].settings == settings)
            return true;
    return modes->in_force.settings == settings;
}

void fl_plan_cache_prune(struct fl_plan_cache *cache, const struct fl_modes *modes)
{
    for (int i = cache->count - 1; i >= 0; i--)
        if (!modes || !has_settings(modes, cache->each[i].key))
            drop(cache, i);
}
