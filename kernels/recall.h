/* What `subtract`, `peak`, `roadmap` and `hold` share: each keeps one image, and shows a weighted
 * sum of that and the live frame.
 *
 * Whether a frame enters the image depends on the beam, which only the device knows in time. So a
 * job of one pixel decides, and leaves its orders for the op. */
#ifndef FL_KERNELS_RECALL_H
#define FL_KERNELS_RECALL_H

#include "base/common.h"
#include "kernels/beam.h"
#include "kernels/lanes.h"

#define FL_OPS_recall(POINT, NEAR, WIDE, EACH) \
    EACH(recall_decide, recall_decide) EACH(recall_shift, recall_shift) POINT(recall, recall)

/* The first two are also the choices of `keep=`. */
enum fl_recall_method {
    FL_RECALL_MAX,
    FL_RECALL_MIN,
    FL_RECALL_MEAN,
    FL_RECALL_LAST, /* fully lit frame, which is shown only while the beam is off */
};

/* As `wanted`, there is no limit. The count of frames stops here. */
#define FL_RECALL_ALL UINT32_MAX

struct fl_recall_weights {
    float live, kept;
};

/* The state is this, and the image. */
struct fl_recall_tab {
    uint32_t frames;  /* that are in the image */
    float last_level; /* of the last frame if that was lit, else of the last one kept */
    float kept_level; /* of the frame that last replaced the image */
    bool closed;      /* no frame enters until it is forgotten again */
};

struct fl_recall_report {
    uint32_t frames, shown;
};

struct fl_recall_orders {
    struct fl_recall_weights weights;
    float share; /* of this frame in a mean */
    bool takes, replaces;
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
    float full;      /* a frame is fully lit from this share of the last one's level */
    float steady;    /* the share by which the levels in a mean may differ; 0 for any */
    bool forgets;
    bool waits; /* having forgotten, for a command */
};

/* Contrast agent changes the level too, so only the beam coming on undoes a finished mean. */
FL_INLINE bool fl_recall_is_unsettled(struct fl_recall_tab tab, float level, float steady)
{
    if (tab.closed)
        return level > 2 * tab.kept_level;
    return level > (1 + steady) * tab.kept_level || level < (1 - steady) * tab.kept_level;
}

FL_INLINE void fl_recall_decide(const struct fl_recall_decide_args *args, int x, int y)
{
    (void)x, (void)y;
    const struct fl_recall_tab blank = {0, 0, 0, args->waits};
    const struct fl_recall_weights live_alone = {1, 0};
    struct fl_recall_tab tab = args->forgets ? blank : *args->past;
    const bool lit = !args->beam || args->beam->lit;
    const float level = args->beam ? args->beam->mean : 0;
    const bool holds = args->method == FL_RECALL_LAST;

    if (args->steady > 0 && lit && tab.frames && fl_recall_is_unsettled(tab, level, args->steady)) {
        tab.frames = 0;
        tab.closed = false;
    }
    const bool wants = !tab.closed && (tab.frames < args->wanted || args->wanted == FL_RECALL_ALL);
    const bool takes = lit && (holds ? level >= args->full * tab.last_level : wants);
    tab.frames = holds ? tab.frames | takes : tab.frames + (takes && tab.frames < FL_RECALL_ALL);
    tab.closed |= args->method == FL_RECALL_MEAN && tab.frames >= args->wanted;
    const bool replaces = takes && tab.frames == 1;
    tab.kept_level = replaces ? level : tab.kept_level;
    tab.last_level = lit ? level : tab.kept_level;
    const bool shown = tab.frames && !(holds && lit);

    *args->next = tab;
    args->report->frames = tab.frames;
    args->report->shown = shown;
    args->orders->weights = shown ? args->weights : live_alone;
    args->orders->share = 1.0F / (float)FL_MAX(tab.frames, 1U);
    args->orders->takes = takes;
    args->orders->replaces = replaces;
}

struct fl_recall_shift_args {
    const float *past;
    float *shifted;
    int32_t width, height, pitch;
    int32_t whole_x, whole_y; /* to the upper left of the four pixels that make one */
    float part_x, part_y;
};

/* Halves are added, lest finite values overflow. */
FL_INLINE void fl_recall_shift(const struct fl_recall_shift_args *args, int x, int y)
{
    const int left = FL_CLAMP(x + args->whole_x, 0, args->width - 1);
    const int right = FL_CLAMP(x + args->whole_x + 1, 0, args->width - 1);
    const float *upper =
        args->past + args->pitch * FL_CLAMP(y + args->whole_y, 0, args->height - 1);
    const float *lower =
        args->past + args->pitch * FL_CLAMP(y + args->whole_y + 1, 0, args->height - 1);

    const float of_right = args->part_x * 0.5F, of_left = 0.5F - of_right;
    const float half = (upper[left] * of_left + upper[right] * of_right) * (1 - args->part_y) +
                       (lower[left] * of_left + lower[right] * of_right) * args->part_y;
    args->shifted[y * args->pitch + x] = FL_CLAMP(half * 2, -FLT_MAX, FLT_MAX);
}

struct fl_recall_args {
    const float *past;
    float *next;
    const float *shifted; /* shown in place of an image that is complete; or NULL */
    const struct fl_recall_orders *orders;
    enum fl_recall_method method;
};

FL_INLINE fl_lanes fl_recall(const struct fl_recall_args *args, struct fl_site site, fl_lanes x)
{
    const struct fl_recall_orders *orders = args->orders;
    fl_lanes kept = fl_load(args->past, site);
    if (orders->replaces)
        kept = x;
    else if (orders->takes && args->method == FL_RECALL_MEAN)
        kept = fl_blend(kept, x, fl_splat(orders->share));
    else if (orders->takes)
        kept = (args->method == FL_RECALL_MAX ? fl_max(kept, x) : fl_min(kept, x)) + 0.0F;
    fl_store(args->next, site, kept);

    if (args->shifted && !orders->takes)
        kept = fl_load(args->shifted, site);
    return fl_finite(x * orders->weights.live + kept * orders->weights.kept + 0.0F);
}

#endif
