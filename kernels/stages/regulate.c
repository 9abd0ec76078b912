/* The pass only sets the field's pixels aside. They are measured once the picture is done, unless
 * the picture depends on them. */
#include <errno.h>
#include <stdlib.h>

#include "kernels/compiler/measure.h"

/* begin ops */
#include "kernels/ops/beam.h"
#include "kernels/ops/exposure.h"

#define FL_OPS_regulate(POINT, NEAR, WIDE, EACH) EACH(digital_gain, digital_gain)

enum fl_statistic {
    FL_STATISTIC_MEAN,
    FL_STATISTIC_PERCENTILE,
    FL_STATISTIC_KTH,
};

struct fl_regulate_report {
    struct fl_field_pair field; /* the percentile is that of `open` */
    float digital_gain;
};

/* Of the open part; or of all, if that is too small to go by. NaN if there are too few pixels. */
FL_INLINE double fl_regulate_level(const struct fl_field_pair *field, enum fl_statistic statistic,
                                   uint32_t k)
{
    if (statistic == FL_STATISTIC_KTH)
        return field->all.totals.count < k ? NAN : field->all.kth;
    if (!field->open.totals.count || !fl_field_is_open(field))
        return fl_field_mean(field->all.totals);
    return statistic == FL_STATISTIC_MEAN ? fl_field_mean(field->open.totals) : field->open.kth;
}

/* Works out the digital gain. */
struct fl_digital_gain_args {
    struct fl_regulate_report *report;
    const float *past; /* the gain, or 0 before the first lit frame; NULL at a start */
    float *next, *factor;
    const struct fl_beam *beam;
    enum fl_statistic statistic;
    uint32_t k;
    double target, beam_min, most_gain, weight;
};

FL_INLINE void fl_digital_gain(const struct fl_digital_gain_args *args, int x, int y)
{
    (void)x, (void)y;
    const struct fl_field_pair *field = &args->report->field;
    const double level = fl_regulate_level(field, args->statistic, args->k);
    float gain = args->past ? *args->past : 0;
    if (args->beam->state != FL_BEAM_OFF && fl_field_is_lit(field, args->beam_min) &&
        !fl_field_is_saturated(field) && level >= args->beam_min) {
        const double wanted = FL_CLAMP(args->target / level, 1 / args->most_gain, args->most_gain);
        gain = (float)(gain > 0 ? gain + args->weight * (wanted - gain) : wanted);
    }
    *args->next = gain;
    *args->factor = args->report->digital_gain = gain > 0 ? gain : 1;
}
/* end ops */

/* The control law: from what was measured to a factor on the present exposure. How much to ask is
 * left to kernels/chain/steering.h. Here is when not to ask. */

#define BEAM_MIN_OF_TARGET 0.05

/* Requests may multiply to this before the level has to show it. A hair below 8, whatever the order
 * of the product. */
#define MOST_UNANSWERED 7.999
/* A smaller rise may be noise. */
#define LEAST_ANSWER 1.1

/* The options that bear on the request. */
struct control_law {
    struct fl_steering_law steering; /* first, for the offsets in its options */
    double target, beam_min;         /* NaN if not given */
    double max_saturated, step_down;
    double max_age_ms;
    int lock;
};

/* Pixels below this get no beam. NaN if the law does not tell. */
static double beam_min_of(const struct control_law *law)
{
    return isnan(law->beam_min) ? BEAM_MIN_OF_TARGET * law->target : law->beam_min;
}

static bool has_beam(const struct control_law *law, struct fl_exposure exposure,
                     struct fl_beam beam)
{
    if (beam.state == FL_BEAM_OFF || beam.state == FL_BEAM_NEVER)
        return false;
    /* Only the generator's word tells a patient this thick from a dark that has drifted. */
    if (beam.hint == FL_BEAM_TOLD_ON && isnan(law->beam_min))
        return exposure.level > 0;
    return exposure.lit && exposure.level >= beam_min_of(law);
}

/* Some detectors mark an overflow as they mark a gap, so pixels that are gone may be the brightest.
 * Gaps are gone in every frame, and take less than half of a field. */
static bool lacks_data(const struct control_law *law, struct fl_exposure exposure,
                       const struct fl_regulator *regulator)
{
    return exposure.good < regulator->field_pixels / 2.0 ||
           exposure.good < regulator->most_good * (1 - law->max_saturated);
}

static enum fl_regulation_state state_of(const struct control_law *law, struct fl_exposure exposure,
                                         const struct fl_circumstances *circumstances,
                                         const struct fl_regulator *regulator)
{
    const struct fl_freshness freshness = circumstances->freshness;
    if (isnan(law->target))
        return FL_REGULATION_NO_TARGET;
    if (law->lock)
        return FL_REGULATION_LOCKED;
    if (freshness.lost)
        return FL_REGULATION_LOST;
    if (freshness.overtaken || (double)freshness.age_ns > law->max_age_ms * FL_NS_PER_MS)
        return FL_REGULATION_STALE;
    if (exposure.mostly_saturated)
        return FL_REGULATION_SATURATED;
    if (isnan(exposure.level))
        return FL_REGULATION_EMPTY_FIELD;
    if (!has_beam(law, exposure, circumstances->beam))
        return FL_REGULATION_NO_BEAM;
    if (exposure.saturated > law->max_saturated)
        return FL_REGULATION_SATURATED;
    if (circumstances->lacks_dark)
        return FL_REGULATION_NO_DARK;
    return lacks_data(law, exposure, regulator) ? FL_REGULATION_NO_DATA : FL_REGULATION_OK;
}

/* Only the user starts the count over. A new series or a pause in the beam must not, or a broken
 * loop would get its 8 again with each. */
static void note_settings(struct fl_regulator *regulator, const struct control_law *law,
                          const struct fl_circumstances *circumstances)
{
    if (regulator->cues != circumstances->cues)
        *regulator =
            (struct fl_regulator){.cues = circumstances->cues, .steering = regulator->steering};
    if (!isnan(law->target) && regulator->target != law->target) {
        regulator->target = law->target;
        regulator->unanswered = 0;
    }
    if (regulator->field_pixels != circumstances->field_pixels) {
        regulator->field_pixels = circumstances->field_pixels;
        regulator->most_good = 0;
    }
}

/* Returns as much of a request for more as the level's answers allow; 1 for none. */
static double allowed(struct fl_regulator *regulator, double level, double request)
{
    if (regulator->unanswered > 1 && level >= LEAST_ANSWER * regulator->level) {
        regulator->unanswered /= level / regulator->level;
        regulator->level = level;
    }
    if (regulator->unanswered <= 1) {
        regulator->level = level;
        return regulator->unanswered = fmin(request, MOST_UNANSWERED);
    }
    if (regulator->unanswered * request > MOST_UNANSWERED)
        return 1;
    regulator->unanswered *= request;
    return request;
}

/* For a state that allows a request. */
static void request(struct fl_advice *advice, const struct control_law *law,
                    struct fl_regulator *regulator)
{
    const double level = advice->exposure.level;
    if (advice->exposure.mostly_saturated) {
        advice->request = fmax(law->step_down, 1 / law->steering.max_step);
        regulator->unanswered = 0;
        return;
    }
    const double wanted =
        fl_steering_correct(&regulator->steering, &law->steering, level, law->target);
    if (level >= law->target * (1 - law->steering.dead_band)) {
        advice->request = fmin(wanted, 1);
        regulator->unanswered = 0;
    } else if (wanted > 1 && advice->state == FL_REGULATION_OK) {
        advice->request = allowed(regulator, level, wanted);
        if (advice->request == 1)
            advice->state = FL_REGULATION_NO_RESPONSE;
    }
}

static struct fl_advice apply_law(const struct control_law *law, struct fl_exposure exposure,
                                  const struct fl_circumstances *circumstances,
                                  struct fl_regulator *regulator)
{
    note_settings(regulator, law, circumstances);
    regulator->most_good = FL_MAX(regulator->most_good, exposure.good);
    struct fl_advice advice = {state_of(law, exposure, circumstances, regulator), 1, law->target,
                               exposure};
    if (!circumstances->freshness.overtaken)
        fl_steering_advance(&regulator->steering, 1 + (int64_t)circumstances->freshness.lost);
    if (advice.state < FL_REGULATION_NO_RESPONSE) {
        request(&advice, law, regulator);
        fl_steering_note(&regulator->steering, advice.request);
    }
    return advice;
}

struct params {
    struct control_law law; /* first, for the offsets in its options */
    int k;
    struct fl_region region;
    int statistic;
    double percentile;
    double digital_gain, digital_weight;
};

static int check(const void *opaque, struct fl_error *error)
{
    const struct params *params = opaque;
    if (params->law.beam_min >= params->law.target)
        return fl_fail(error, -EINVAL, "beam_min is %g, expected less than the target of %g",
                       params->law.beam_min, params->law.target);
    if (params->digital_gain > 1 && isnan(params->law.target))
        return fl_fail(error, -EINVAL, "digital_gain needs a target= to bring the field to");
    return 0;
}

static unsigned adjust_flags(const void *opaque, unsigned flags)
{
    const struct params *params = opaque;
    if (params->digital_gain > 1)
        flags &= ~(FL_STAGE_KEEPS_VALUES | FL_STAGE_KEEPS_NOISE);
    return isnan(params->law.target) ? flags : flags | FL_STAGE_STEERS;
}

static void bind_all(void *args, const void *params, const struct fl_moment *moment)
{
    (void)params;
    ((struct fl_field_args *)args)->result = &((struct fl_field_pair *)moment->report)->all;
}

static void bind_open(void *args, const void *params, const struct fl_moment *moment)
{
    (void)params;
    ((struct fl_field_args *)args)->result = &((struct fl_field_pair *)moment->report)->open;
}

static void bind_digital_gain(void *opaque, const void *params, const struct fl_moment *moment)
{
    (void)params;
    struct fl_digital_gain_args *args = opaque;
    args->report = moment->report;
    args->past = moment->age ? moment->past : NULL;
    args->next = moment->next;
}

/* The samples are set aside before the gain is applied, so it cannot feed back. */
static void build_digital_gain(const struct params *params, struct fl_builder *builder)
{
    const struct fl_digital_gain_args args = {
        .factor = fl_builder_memory(builder, NULL, sizeof *args.factor),
        .beam = fl_builder_beam(builder),
        .statistic = params->statistic,
        .k = params->k,
        .target = params->law.target,
        .beam_min = beam_min_of(&params->law),
        .most_gain = params->digital_gain,
        .weight = params->digital_weight,
    };
    fl_builder_state(builder, sizeof *args.next);
    fl_builder_job(builder, (struct fl_job_spec){FL_KERNEL_each, FL_OP_digital_gain, FL_ONE_PIXEL,
                                                 FL_ARGS(args), .hook = bind_digital_gain});
    const struct fl_multiply_args gain = {args.factor};
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_multiply, FL_ARGS(gain)});
}

static uint32_t good_pixels(const struct fl_builder *builder, const struct fl_region *region)
{
    uint32_t count = 0;
    for (int y = 0; y < builder->shape.height; y++) {
        const struct fl_chord chord = fl_region_chord(region, builder->shape, y);
        for (int x = chord.left; x < chord.right; x++)
            count += !builder->marks[y * builder->shape.width + x];
    }
    return count;
}

static bool measures_open_part(const struct params *params)
{
    return !isnan(beam_min_of(&params->law)) || params->statistic == FL_STATISTIC_PERCENTILE;
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    const double beam_min = beam_min_of(&params->law);
    builder->program->lacks_dark = builder->lacks_dark;
    builder->program->field_pixels = good_pixels(builder, &params->region);

    struct fl_field_args field;
    float *open = isnan(beam_min) ? NULL : fl_builder_plane(builder, NULL);
    if (!fl_measure_region(builder, &params->region, open, beam_min, &field)) {
        fl_builder_report_beam(builder, NAN);
        return;
    }
    fl_builder_report(builder, sizeof(struct fl_regulate_report));

    /* Without a dark to compare the picture with, a 20th of the target is the better guess. */
    const bool tells_beam =
        !isnan(builder->recipe->calibration.references[FL_DARK] ? params->law.beam_min : beam_min);
    fl_builder_report_beam(builder, tells_beam ? beam_min : NAN);
    const bool aside = params->digital_gain == 1 &&
                       !(tells_beam && fl_chain_has(&builder->recipe->chain, builder->link + 1,
                                                    FL_STAGE_FOLLOWS_BEAM));
    field.k = params->k;
    fl_measure_field(builder, &field, aside, bind_all);
    if (measures_open_part(params)) {
        field.samples = open ? open : field.samples;
        field.k = params->statistic == FL_STATISTIC_PERCENTILE ? 0 : 1;
        field.share = params->percentile / 100;
        fl_measure_field(builder, &field, aside, bind_open);
    }
    if (params->digital_gain > 1)
        build_digital_gain(params, builder);
}

static struct fl_advice advise(const void *opaque, const void *report,
                               const struct fl_circumstances *circumstances,
                               struct fl_regulator *regulator)
{
    const struct params *params = opaque;
    struct fl_field_pair field =
        report ? *(const struct fl_field_pair *)report : (struct fl_field_pair){0};
    if (!measures_open_part(params))
        field.open = field.all;
    const struct fl_field_totals totals = field.all.totals;
    const uint32_t good = totals.count + totals.saturated;
    const struct fl_exposure exposure = {
        .level = fl_regulate_level(&field, params->statistic, params->k),
        .mean = fl_field_mean(totals),
        .saturated = good ? totals.saturated / (double)good : NAN,
        .count = totals.count,
        .good = good,
        .lit = fl_field_is_lit(&field, beam_min_of(&params->law)),
        .mostly_saturated = fl_field_is_saturated(&field),
    };
    return apply_law(&params->law, exposure, circumstances, regulator);
}

static int descending(const void *a, const void *b)
{
    const float left = *(const float *)a, right = *(const float *)b;
    return (left < right) - (left > right);
}

static void report_ranks(int k, struct fl_field_result field, struct fl_reporter *reporter)
{
    const bool ranked = field.totals.count >= (uint32_t)k;
    reporter->number(reporter, "min", field.totals.count ? field.totals.min : NAN);
    reporter->number(reporter, "max", field.totals.count ? field.totals.max : NAN);
    reporter->number(reporter, "kth_max", ranked ? field.kth : NAN);
    if (k <= FL_FIELD_MAX_LARGEST) {
        qsort(field.largest, ranked ? k : 0, sizeof *field.largest, descending);
        reporter->list(reporter, "largest", ranked ? field.largest : NULL, k);
    }
}

static void report(const void *opaque, const void *opaque_report, struct fl_reporter *reporter)
{
    const struct params *params = opaque;
    const struct fl_regulate_report *report = opaque_report;
    const struct fl_advice advice = reporter->advice;
    const bool steers = !isnan(params->law.target);

    reporter->number(reporter, "count", advice.exposure.count);
    reporter->number(reporter, "mean", advice.exposure.mean);
    report_ranks(params->k, report ? report->field.all : (struct fl_field_result){0}, reporter);
    reporter->number(reporter, "saturated", advice.exposure.saturated);
    if (steers || params->statistic != FL_STATISTIC_MEAN)
        reporter->number(reporter, "level", advice.exposure.level);
    if (steers) {
        reporter->number(reporter, "request", advice.request);
        reporter->word(reporter, "state", fl_regulation_state_names[advice.state]);
    }
    if (params->digital_gain > 1)
        reporter->number(reporter, "digital_gain", report ? report->digital_gain : 1);
}

#define LAW(member, ...) FL_NUMBER_OPTION(struct control_law, member, __VA_ARGS__)
#define STEERING(member, ...) FL_NUMBER_OPTION(struct fl_steering_law, member, __VA_ARGS__)

static const struct fl_option options[] = {
    {.name = "k",
     .help = "which value kth_max is, counted from the largest",
     .type = FL_OPTION_INTEGER,
     .offset = offsetof(struct params, k),
     .initial = "1",
     .min = 1,
     .max = FL_MAX_SIDE * FL_MAX_SIDE},
    FL_REGION_OPTIONS(struct params),
    {.name = "statistic",
     .help = "the statistic that serves as the field's level",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct params, statistic),
     .initial = "mean",
     .choices = (const char *const[]){"mean", "percentile", "kth", NULL}},
    FL_NUMBER_OPTION(struct params, percentile, "the percentile for statistic=percentile",
                     .initial = "50", .max = 100),
    LAW(target, "the level to steer to; without one the field is only measured", .min = 1e-30,
        .max = 1e30),
    LAW(beam_min, "a pixel below this counts as unexposed; by default target / 20", .min = 1e-30,
        .max = 1e30),
    STEERING(gain, "the share of a new error that is undone before a second frame confirms it",
             .initial = "0.2", .min = 0.001, .max = 1),
    STEERING(dead_band, "the share of the target within which nothing is asked", .initial = "0.03",
             .max = 0.5),
    STEERING(max_step, "the largest factor of one request, up or down", .initial = "2", .min = 1,
             .max = 100),
    {.name = "max_delay",
     .help = "the most frames that the generator is expected to take to show a request",
     .type = FL_OPTION_INTEGER,
     .offset = offsetof(struct fl_steering_law, max_delay),
     .initial = "16",
     .min = 1,
     .max = FL_MAX_DELAY},
    LAW(max_saturated, "above this share of saturated pixels, never ask for more",
        .initial = "0.02", .max = 0.5),
    LAW(step_down, "the request when most of the field is saturated", .initial = "0.8", .min = 0.01,
        .max = 0.99),
    LAW(max_age_ms, "a frame older than this gets the state stale", .initial = "250", .min = 0.001,
        .max = 1e9),
    {.name = "lock",
     .help = "holds the exposure, as during a subtraction run",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct params, law.lock),
     .initial = "off",
     .choices = fl_switch_names},
    FL_NUMBER_OPTION(struct params, digital_gain,
                     "the most by which pixels are scaled towards the target", .initial = "1",
                     .min = 1, .max = 100),
    FL_NUMBER_OPTION(struct params, digital_weight, "the new frame's share in the digital gain",
                     .initial = "0.5", .min = 0.0001, .max = 1),
    {0},
};

/** reference: stages regulate
 *
 * The stage measures a field of each frame. With a `target` it also asks the X-ray generator for
 * a factor on the present exposure, so that the dose at the detector stays constant.
 * `--regulation` sends these [requests](protocol.md). fluorod only advises: dose limits and
 * interlocks belong to the generator, and this is not a medical device.
 *
 * ### The field
 *
 * The field is a [region](#regions), less defects, masked pixels and what an earlier `shutter`
 * has closed. A result's `stats` has the figures below. Saturated pixels are left out of all but
 * `saturated`. Ranks are exact, and a figure with too few pixels is null.
 *
 * | Figure | Meaning |
 * |---|---|
 * | `count`, `mean`, `min`, `max`, `kth_max` | of the field |
 * | `largest` | the `k` largest values, descending; for `k` up to 32 |
 * | `saturated` | the share of the field's good pixels whose raw value reached `--saturation` |
 * | `level` | the chosen `statistic`; given with a `target`, or for a statistic other than the mean. A percentile is the least value that this percentage of the pixels does not exceed |
 * | `request`, `state` | with a `target` |
 * | `digital_gain` | if that is on |
 *
 * Pixels below `beam_min`, as under a collimator's blades, do not count in the level. The others
 * are the open part. The field is lit if its mean reaches `beam_min`. It is also lit if the open
 * part has twice that level, and is at least 1 % of the field and 16 pixels. A `beam_min` that
 * you give also [tells the other stages](#the-beam) whether the frame is lit.
 *
 * ### The request
 *
 * The generator multiplies its exposure by each request, once, and some frames later. The stage
 * need not be told how many, up to `max_delay`: it does not ask again for what may still be under
 * way. If a request on frame n first shows in frame n + d, a step of up to twofold is gone after
 * d + 1 frames, without overshoot. Levels and requests are taken as logarithms:
 *
 * 1. For each delay, the stage sums up how far the level's changes have differed from the requests
 *    that were then due. The sums lose 2 % with each frame, and stay within 0.1 of the least. The
 *    delays within 0.03 of it are possible; at first all are.
 * 2. The error is log(`target` / level), less the requests that are under way. Of the possible
 *    delays, the one that leaves the least counts. The error is never more than was measured, nor
 *    of the other sign, and within `dead_band` it is none.
 * 3. A new error may be one odd frame, such as half a pulse, so only its share `gain` is asked
 *    for. Nothing is asked if the level has just come closer by over 1 %, as it does while a
 *    generator ramps.
 * 4. Once the errors of two or more frames in a row add up to 0.12, the rest is asked for, as far
 *    as the last two agree. With a `gain` below 0.2, it is 5 x `gain` of the rest in each frame.
 * 5. No request goes beyond `max_step`, up or down.
 *
 * A request of 1 in the state `ok` thus means that the level is right, or that the stage is
 * waiting. Unlit and lost frames count for the delay, but are no part of a row.
 *
 * A generator that takes longer than `max_delay` is at first asked again, and so overshoots once.
 * But the stage sees which old requests the level follows, up to 256 frames back. It then allows
 * for 1.5 times that delay, and the level settles after three to five delays. Give `max_delay` to
 * avoid that overshoot, which with a very slow generator can end in `no_beam` or `no_response`. One
 * that takes over 256 frames cannot be regulated.
 *
 * ### Failing safe
 *
 * The first state that applies is given. Only `ok` can ask for more.
 *
 * | `state` | When | `request` |
 * |---|---|---|
 * | `no_target` | the chain has no `regulate` with a `target` (in messages only) | 1 |
 * | `locked` | `lock=on` | 1 |
 * | `lost` | the frame was dropped or rejected, or the `frame` number before it has not come | 1 |
 * | `stale` | it is older than `max_age_ms`, or a later frame has overtaken it | 1 |
 * | `saturated` | over half of the open part is saturated | `step_down` |
 * | `empty_field` | too few pixels are left for the statistic | 1 |
 * | `no_beam` | [the frame is unlit](#the-beam), the series has never been lit, or the field is not lit. With `beam: true` in the header and no `beam_min` given, any level above 0 is lit | 1 |
 * | `saturated` | more than `max_saturated` of the field is. Leaving those pixels out lowers the level as the dose rises | at most 1 |
 * | `no_dark` | an earlier `offset` has no dark | at most 1 |
 * | `no_data` | over half of the field has no data, or `max_saturated` more than in the best frame. Some detectors mark an overflow that way | at most 1 |
 * | `no_response` | the level has not followed earlier requests, and this one would take their product past 8 | 1 |
 * | `ok` | otherwise | [as above](#the-request) |
 *
 * `no_response` lasts through pauses and new series, for each `source` separately. A rise of the
 * level by 10 % or more is divided out of the product. The state also ends when the level
 * reaches the target, with a new `target`, and on `fluorod-ctl cue regulate`.
 *
 * A frame that never comes has no request, and neither has a daemon that has stopped. The
 * generator must therefore hold its exposure when it hears nothing.
 *
 * ### Digital gain
 *
 * The stage changes pixels only with a `digital_gain` above 1. That steadies the picture while
 * the generator lags or is at a limit. Pixels are multiplied by `target` / level, limited to
 * between 1 / `digital_gain` and `digital_gain`, and smoothed over time by `digital_weight`. The
 * factor stands still while the beam is off or the field is mostly saturated. The field is
 * measured before it is applied, so it never feeds back.
 */
const struct fl_stage fl_stage_regulate = {
    .name = "regulate",
    .summary = "Measure the field, and ask the generator for the exposure that meets a target",
    .example = "k=5 roi=1,1,150,40",
    .cue = "asks for more again after no_response",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_ONCE | FL_STAGE_OBSERVES | FL_STAGE_NEEDS_SENSOR | FL_STAGE_KEEPS_VALUES |
             FL_STAGE_KEEPS_NOISE | FL_STAGE_FOLLOWS_BEAM,
    .adjust_flags = adjust_flags,
    .check = check,
    .build = build,
    .report = report,
    .advise = advise,
};
