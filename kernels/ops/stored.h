/* For a stage that stores one image, such as a mean or a mask, and shows a
 * weighted sum of that and the live frame.
 *
 * Whether a frame enters the image depends on the beam, which only the device knows in time. So a
 * job of one pixel decides, and leaves its decision for the op.
 *
 * A pixel of the image is NaN until it has had data. The live pixel then stands in for it. */
#ifndef FL_KERNELS_OPS_STORED_H
#define FL_KERNELS_OPS_STORED_H

#include "kernels/ops/beam.h"
#include "kernels/ops/voids.h"

#define FL_OPS_stored(POINT, NEAR, WIDE, EACH) \
    EACH(stored_decide, stored_decide) EACH(stored_shift, stored_shift) POINT(stored, stored)

/* The first two are also the choices of `keep=`. */
enum fl_stored_method {
    FL_STORED_MAX,
    FL_STORED_MIN,
    FL_STORED_LAST, /* fully lit frame, which is shown only while the beam is off */
    FL_STORED_MEAN,
    FL_STORED_GROUPS, /* a mean that starts afresh once it is complete */
};

/* As `wanted`, there is no limit. The count of frames stops here. */
#define FL_STORED_ALL UINT32_MAX

struct fl_stored_weights {
    float live, kept;
};

/* The state is this, the image, and for a mean a plane with the frames that each pixel missed. */
struct fl_stored_header {
    uint32_t frames;          /* that are in the image */
    float last_level;         /* of the last lit frame */
    float kept_level;         /* of the first frame in the image */
    enum fl_beam_state light; /* the surest that any of them had */
    uint32_t version; /* of the image: both sides of the state have the same one if this is equal */
    bool closed;      /* no frame enters until it is forgotten again */
    bool has_misses;  /* that plane is up to date */
    uint8_t stale_sides; /* of the state, that a loaded image has yet to be written to */
};

enum {
    FL_STORED_HEADER_FLOATS = 16
};

struct fl_stored_report {
    uint32_t frames, shown;
    float shift_x, shift_y; /* see kernels/ops/shift.h */
};

struct fl_stored_decision {
    const float *image; /* as it was before this frame */
    struct fl_stored_weights weights;
    float frames, share; /* with this one; and 1 over that */
    bool takes, replaces, shown;
    bool writes; /* the next image is not yet what it has to be */
    bool reads_misses, writes_misses;
};

struct fl_stored_decide_args {
    const struct fl_stored_header *past;
    struct fl_stored_header *next;
    const struct fl_beam *beam;
    struct fl_stored_decision *decision;
    struct fl_stored_report *report;
    struct fl_stored_weights weights; /* once there is an image */
    enum fl_stored_method method;
    uint32_t wanted; /* frames in the image, at most */
    float full;      /* a frame is fully lit from this share of the kept one's level */
    float steady;    /* the share by which the levels in a mean may differ; 0 for any */
    bool counts_misses;
    bool new_series, forgets;
    bool waits; /* having forgotten, for a command */
};

/* Contrast agent changes the level too, so only the beam coming on undoes a finished mean. */
FL_INLINE bool fl_stored_is_unsettled(struct fl_stored_header header, float level, float steady)
{
    if (header.closed)
        return level > 2 * header.kept_level;
    return level > (1 + steady) * header.kept_level || level < (1 - steady) * header.kept_level;
}

/* A lower dose is kept once a second frame confirms it. */
FL_INLINE bool fl_stored_is_full(struct fl_stored_header header, float level, float full)
{
    return level >= full * header.kept_level ||
           (level >= full * header.last_level && header.last_level >= full * level);
}

/* What was learnt from lit frames is safe from those that only count as lit. */
FL_INLINE bool fl_stored_may_take(const struct fl_stored_decide_args *args,
                                  struct fl_stored_header header, struct fl_beam beam)
{
    if (beam.state == FL_BEAM_NEVER)
        return args->method != FL_STORED_LAST && (!header.frames || header.light == FL_BEAM_NEVER);
    return beam.state != FL_BEAM_OFF;
}

FL_INLINE bool fl_stored_starts_over(const struct fl_stored_decide_args *args,
                                     struct fl_stored_header header, struct fl_beam beam)
{
    if (beam.onset && header.light != FL_BEAM_ON)
        return true;
    if (args->method == FL_STORED_GROUPS)
        return header.frames >= args->wanted;
    return args->steady > 0 && beam.state != FL_BEAM_NEVER &&
           fl_stored_is_unsettled(header, beam.level, args->steady);
}

FL_INLINE void fl_stored_decide(const struct fl_stored_decide_args *args, int x, int y)
{
    (void)x, (void)y;
    const struct fl_stored_header blank = {0, 0, 0, FL_BEAM_NEVER, 0, args->waits, false, 0};
    const struct fl_stored_weights live_alone = {1, 0};
    const struct fl_beam beam = *args->beam;
    const bool holds = args->method == FL_STORED_LAST;
    struct fl_stored_header header = args->forgets ? blank : *args->past;
    /* Faint frames that ended, or went off, were no mere offset. */
    if (header.light == FL_BEAM_FAINT && (args->new_series || beam.state == FL_BEAM_OFF))
        header.light = FL_BEAM_ON;
    if (holds && args->new_series)
        header.kept_level = 0;

    const bool lit = fl_stored_may_take(args, header, beam);
    if (lit && header.frames && fl_stored_starts_over(args, header, beam)) {
        header.frames = 0;
        header.closed = false;
    }
    const bool wants =
        !header.closed && (header.frames < args->wanted || args->wanted == FL_STORED_ALL);
    const bool takes =
        lit &&
        (holds ? !header.frames || fl_stored_is_full(header, beam.level, args->full) : wants);
    const bool replaces = takes && !header.frames;
    args->decision->reads_misses = header.has_misses && !replaces;

    if (takes) {
        header.frames = holds ? 1 : header.frames + (header.frames < FL_STORED_ALL);
        header.light = replaces || beam.state < header.light ? beam.state : header.light;
        header.kept_level = replaces || holds ? beam.level : header.kept_level;
    }
    header.last_level = lit ? beam.level : header.last_level;
    header.closed |= args->method == FL_STORED_MEAN && header.frames >= args->wanted;
    header.has_misses = args->counts_misses && !header.closed;
    const bool shown = header.frames && !(holds && lit);

    header.version = args->past->version + takes;
    args->decision->writes = takes || args->next->version != header.version || header.stale_sides;
    header.stale_sides -= header.stale_sides > 0;
    *args->next = header;
    args->report->frames = header.frames;
    args->report->shown = args->decision->shown = shown;
    args->decision->image = (const float *)args->past + FL_STORED_HEADER_FLOATS;
    args->decision->weights = shown ? args->weights : live_alone;
    args->decision->frames = (float)header.frames;
    args->decision->share = 1.0F / (float)FL_MAX(header.frames, 1U);
    args->decision->takes = takes;
    args->decision->replaces = replaces;
    args->decision->writes_misses = header.has_misses;
}

/* A distance in pixels, with a `part` from 0 to 1. */
struct fl_whole_part {
    int32_t whole;
    float part;
};

FL_INLINE struct fl_whole_part fl_whole_part_of(float distance)
{
    const int32_t whole = (int32_t)distance - (distance < (float)(int32_t)distance);
    const struct fl_whole_part split = {whole, distance - (float)whole};
    return split;
}

/* The image that far from (x, y), from those of the four nearest pixels that have data. */
FL_INLINE float fl_stored_between(const float *image, struct fl_shape shape, int x, int y,
                                  struct fl_whole_part dx, struct fl_whole_part dy)
{
    double sum = 0, weights = 0;
    FL_UNROLL
    for (int i = 0; i < 4; i++) {
        const int column = FL_CLAMP(x + dx.whole + i % 2, 0, shape.width - 1);
        const int row = FL_CLAMP(y + dy.whole + i / 2, 0, shape.height - 1);
        const float value = image[row * FL_PITCH(shape.width) + column];
        const double weight = (i % 2 ? dx.part : 1 - dx.part) * (i / 2 ? dy.part : 1 - dy.part);
        sum += isnan(value) ? 0 : value * weight;
        weights += isnan(value) ? 0 : weight;
    }
    return weights > 0 ? (float)(sum / weights) : NAN;
}

struct fl_stored_shift_args {
    const float *past;
    float *shifted;
    struct fl_shape shape;
    struct fl_whole_part dx, dy; /* from a pixel to its source */
};

FL_INLINE void fl_stored_shift(const struct fl_stored_shift_args *args, int x, int y)
{
    args->shifted[y * FL_PITCH(args->shape.width) + x] =
        fl_stored_between(args->past, args->shape, x, y, args->dx, args->dy);
}

struct fl_stored_args {
    const float *shown; /* once the image is complete: `past`, or a shifted copy */
    const float *past;
    float *next;
    const struct fl_stored_decision *decision;
    enum fl_stored_method method;
    int32_t voids;
    uint32_t misses_offset; /* from the image, past or next */
    bool is_shifted;
};

FL_INLINE fl_lanes fl_stored_join(const struct fl_stored_args *args,
                                  struct fl_stored_decision decision, fl_lanes kept, fl_lanes x,
                                  fl_lanes misses)
{
    if (args->method == FL_STORED_LAST)
        return x;
    if (args->method >= FL_STORED_MEAN && !decision.reads_misses)
        return fl_blend(kept, x, fl_splat(decision.share));
    if (args->method >= FL_STORED_MEAN)
        return fl_blend(kept, x, 1.0F / fl_max(decision.frames - misses, fl_splat(1)));
    return (args->method == FL_STORED_MAX ? fl_max(kept, x) : fl_min(kept, x)) + 0.0F;
}

FL_INLINE fl_lanes fl_stored(const struct fl_stored_args *args, struct fl_site site, fl_lanes x)
{
    const struct fl_stored_decision decision = *args->decision;
    if (args->method == FL_STORED_LAST && !args->voids && decision.takes) {
        fl_store(args->next, site, x);
        return x + 0.0F;
    }
    const fl_lanes shown = fl_stream(args->shown, site, 0);
    fl_lanes kept = decision.replaces ? fl_splat(NAN) : shown;
    if (args->is_shifted && decision.writes && !decision.replaces)
        kept = fl_load(args->past, site);
    fl_lanes misses =
        decision.reads_misses ? fl_load(args->past + args->misses_offset, site) : fl_splat(0);

    if (decision.takes) {
        const fl_mask is_void = fl_voids(site, args->voids);
        const fl_lanes joined =
            fl_select(fl_is_nan(kept), x, fl_stored_join(args, decision, kept, x, misses));
        kept = fl_select(is_void, kept, joined);
        misses = fl_select(is_void, misses + 1.0F, misses);
    }
    if (decision.writes)
        fl_store(args->next, site, kept);
    if (decision.writes_misses)
        fl_store(args->next + args->misses_offset, site, misses);

    kept = decision.takes ? kept : shown;
    kept = fl_select(fl_is_nan(kept), x, kept);
    return fl_finite(x * decision.weights.live + kept * decision.weights.kept + 0.0F);
}

#endif
