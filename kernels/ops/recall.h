/* What `average`, `subtract`, `peak`, `roadmap` and `hold` share: each keeps one image, and shows a
 * weighted sum of that and the live frame.
 *
 * Whether a frame enters the image depends on the beam, which only the device knows in time. So a
 * job of one pixel decides, and leaves its orders for the op.
 *
 * A pixel of the image is NaN until it has had data. The live pixel then stands in for it. */
#ifndef FL_KERNELS_OPS_RECALL_H
#define FL_KERNELS_OPS_RECALL_H

#include "kernels/ops/beam.h"
#include "kernels/ops/voids.h"

#define FL_OPS_recall(POINT, NEAR, WIDE, EACH) \
    EACH(recall_decide, recall_decide) EACH(recall_shift, recall_shift) POINT(recall, recall)

/* The first two are also the choices of `keep=`. */
enum fl_recall_method {
    FL_RECALL_MAX,
    FL_RECALL_MIN,
    FL_RECALL_LAST, /* fully lit frame, which is shown only while the beam is off */
    FL_RECALL_MEAN,
    FL_RECALL_GROUPS, /* a mean that starts afresh once it is complete */
};

/* As `wanted`, there is no limit. The count of frames stops here. */
#define FL_RECALL_ALL UINT32_MAX

struct fl_recall_weights {
    float live, kept;
};

/* The state is this, the image, and for a mean a plane with the frames that each pixel missed. */
struct fl_recall_tab {
    uint32_t frames;          /* that are in the image */
    float last_level;         /* of the last lit frame */
    float kept_level;         /* of the first frame in the image */
    enum fl_beam_state light; /* the surest that any of them had */
    bool closed;              /* no frame enters until it is forgotten again */
    bool has_misses;          /* that plane is up to date */
};

enum {
    FL_RECALL_TAB_FLOATS = 16
};

struct fl_recall_report {
    uint32_t frames, shown;
};

struct fl_recall_orders {
    const float *image; /* as it was before this frame */
    struct fl_recall_weights weights;
    float frames, share; /* with this one; and 1 over that */
    bool takes, replaces, shown;
    bool reads_misses, writes_misses;
};

struct fl_recall_decide_args {
    const struct fl_recall_tab *past;
    struct fl_recall_tab *next;
    const struct fl_beam *beam;
    struct fl_recall_orders *orders;
    struct fl_recall_report *report;
    struct fl_recall_weights weights; /* once there is an image */
    enum fl_recall_method method;
    uint32_t wanted; /* frames in the image, at most */
    float full;      /* a frame is fully lit from this share of the kept one's level */
    float steady;    /* the share by which the levels in a mean may differ; 0 for any */
    bool counts_misses;
    bool new_series, forgets;
    bool waits; /* having forgotten, for a command */
};

/* Contrast agent changes the level too, so only the beam coming on undoes a finished mean. */
FL_INLINE bool fl_recall_is_unsettled(struct fl_recall_tab tab, float level, float steady)
{
    if (tab.closed)
        return level > 2 * tab.kept_level;
    return level > (1 + steady) * tab.kept_level || level < (1 - steady) * tab.kept_level;
}

/* A lower dose is kept once a second frame confirms it. */
FL_INLINE bool fl_recall_is_full(struct fl_recall_tab tab, float level, float full)
{
    return level >= full * tab.kept_level ||
           (level >= full * tab.last_level && tab.last_level >= full * level);
}

/* What was learnt from lit frames is safe from those that only count as lit. */
FL_INLINE bool fl_recall_may_take(const struct fl_recall_decide_args *args,
                                  struct fl_recall_tab tab, struct fl_beam beam)
{
    if (beam.state == FL_BEAM_NEVER)
        return args->method != FL_RECALL_LAST && (!tab.frames || tab.light == FL_BEAM_NEVER);
    return beam.state != FL_BEAM_OFF;
}

FL_INLINE bool fl_recall_starts_over(const struct fl_recall_decide_args *args,
                                     struct fl_recall_tab tab, struct fl_beam beam)
{
    if (beam.onset && tab.light != FL_BEAM_ON)
        return true;
    if (args->method == FL_RECALL_GROUPS)
        return tab.frames >= args->wanted;
    return args->steady > 0 && beam.state != FL_BEAM_NEVER &&
           fl_recall_is_unsettled(tab, beam.level, args->steady);
}

FL_INLINE void fl_recall_decide(const struct fl_recall_decide_args *args, int x, int y)
{
    (void)x, (void)y;
    const struct fl_recall_tab blank = {0, 0, 0, FL_BEAM_NEVER, args->waits, false};
    const struct fl_recall_weights live_alone = {1, 0};
    const struct fl_beam beam = *args->beam;
    const bool holds = args->method == FL_RECALL_LAST;
    struct fl_recall_tab tab = args->forgets ? blank : *args->past;
    /* Faint frames that ended, or went off, were no mere offset. */
    if (tab.light == FL_BEAM_FAINT && (args->new_series || beam.state == FL_BEAM_OFF))
        tab.light = FL_BEAM_ON;
    if (holds && args->new_series)
        tab.kept_level = 0;

    const bool lit = fl_recall_may_take(args, tab, beam);
    if (lit && tab.frames && fl_recall_starts_over(args, tab, beam)) {
        tab.frames = 0;
        tab.closed = false;
    }
    const bool wants = !tab.closed && (tab.frames < args->wanted || args->wanted == FL_RECALL_ALL);
    const bool takes =
        lit && (holds ? !tab.frames || fl_recall_is_full(tab, beam.level, args->full) : wants);
    const bool replaces = takes && !tab.frames;
    args->orders->reads_misses = tab.has_misses && !replaces;

    if (takes) {
        tab.frames = holds ? 1 : tab.frames + (tab.frames < FL_RECALL_ALL);
        tab.light = replaces || beam.state < tab.light ? beam.state : tab.light;
        tab.kept_level = replaces || holds ? beam.level : tab.kept_level;
    }
    tab.last_level = lit ? beam.level : tab.last_level;
    tab.closed |= args->method == FL_RECALL_MEAN && tab.frames >= args->wanted;
    tab.has_misses = args->counts_misses && !tab.closed;
    const bool shown = tab.frames && !(holds && lit);

    *args->next = tab;
    args->report->frames = tab.frames;
    args->report->shown = args->orders->shown = shown;
    args->orders->image = (const float *)args->past + FL_RECALL_TAB_FLOATS;
    args->orders->weights = shown ? args->weights : live_alone;
    args->orders->frames = (float)tab.frames;
    args->orders->share = 1.0F / (float)FL_MAX(tab.frames, 1U);
    args->orders->takes = takes;
    args->orders->replaces = replaces;
    args->orders->writes_misses = tab.has_misses;
}

struct fl_recall_shift_args {
    const float *past;
    float *shifted;
    int32_t width, height, pitch;
    int32_t whole_x, whole_y; /* to the upper left of the four pixels that make one */
    float part_x, part_y;
};

FL_INLINE void fl_recall_shift(const struct fl_recall_shift_args *args, int x, int y)
{
    double sum = 0, weights = 0;
    FL_UNROLL
    for (int i = 0; i < 4; i++) {
        const int column = FL_CLAMP(x + args->whole_x + i % 2, 0, args->width - 1);
        const int row = FL_CLAMP(y + args->whole_y + i / 2, 0, args->height - 1);
        const float value = args->past[row * args->pitch + column];
        const double weight =
            (i % 2 ? args->part_x : 1 - args->part_x) * (i / 2 ? args->part_y : 1 - args->part_y);
        sum += isnan(value) ? 0 : value * weight;
        weights += isnan(value) ? 0 : weight;
    }
    args->shifted[y * args->pitch + x] = weights > 0 ? (float)(sum / weights) : NAN;
}

struct fl_recall_args {
    const float *past;
    float *next;
    const float *shifted; /* shown in place of an image that is complete; or NULL */
    const struct fl_recall_orders *orders;
    enum fl_recall_method method;
    int32_t voids;
    uint32_t misses_offset; /* from the image, past or next */
};

FL_INLINE fl_lanes fl_recall_join(const struct fl_recall_args *args, fl_lanes kept, fl_lanes x,
                                  fl_lanes misses)
{
    if (args->method == FL_RECALL_LAST)
        return x;
    if (args->method >= FL_RECALL_MEAN && !args->orders->reads_misses)
        return fl_blend(kept, x, fl_splat(args->orders->share));
    if (args->method >= FL_RECALL_MEAN)
        return fl_blend(kept, x, 1.0F / fl_max(args->orders->frames - misses, fl_splat(1)));
    return (args->method == FL_RECALL_MAX ? fl_max(kept, x) : fl_min(kept, x)) + 0.0F;
}

FL_INLINE fl_lanes fl_recall(const struct fl_recall_args *args, struct fl_site site, fl_lanes x)
{
    const struct fl_recall_orders *orders = args->orders;
    if (args->method == FL_RECALL_LAST && !args->voids && orders->takes) {
        fl_store(args->next, site, x);
        return x + 0.0F;
    }
    fl_lanes kept = fl_load(args->past, site);
    if (orders->replaces)
        kept = fl_splat(NAN);
    fl_lanes misses =
        orders->reads_misses ? fl_load(args->past + args->misses_offset, site) : fl_splat(0);

    if (orders->takes) {
        const fl_mask is_void = fl_voids(site, args->voids);
        const fl_lanes joined =
            fl_select(fl_is_nan(kept), x, fl_recall_join(args, kept, x, misses));
        kept = fl_select(is_void, kept, joined);
        misses = fl_select(is_void, misses + 1.0F, misses);
    }
    fl_store(args->next, site, kept);
    if (orders->writes_misses)
        fl_store(args->next + args->misses_offset, site, misses);

    if (args->shifted && !orders->takes)
        kept = fl_load(args->shifted, site);
    kept = fl_select(fl_is_nan(kept), x, kept);
    return fl_finite(x * orders->weights.live + kept * orders->weights.kept + 0.0F);
}

#endif
