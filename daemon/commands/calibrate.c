/** reference: commands calibrate
 * ### A dark or a flat
 *
 * The daemon takes each pixel's mean and variance over exactly the next N raw frames, which also go
 * through the chain as usual. That takes 40 bytes a pixel and up to 4 MB on the device. Meanwhile
 * `status` has `calibrating`, and `fluorod-ctl` shows a progress bar on a terminal. Ctrl-C or
 * `cancel` gives up. A result that [looks wrong](calibration.md) is refused unless it is forced.
 *
 * - The frames must keep one shape, type, `source` and [`mode`](calibration.md#modes), which
 *   needs no set yet. For another shape, `unload all` first.
 * - A flat is kept as it was acquired, so the dark and the flat may come in either order.
 * - If the headers have `beam`, a flat takes only the lit frames, so a pulsed stream will do. A lit
 *   frame ends a dark with an error. With `force`, `beam` is ignored.
 * - `add` makes a flat a further level, as in [`load`](#load).
 * - `refresh` moves the dark in use towards the new one by 1 - (31/32)^N. It needs 2 frames or
 *   more.
 *
 * The reply has `reference`, `frames` and these figures. They are in counts, or are shares from 0
 * to 1, over the pixels that are not masked, saturated, listed as defects or without data.
 *
 * | Figure | Is |
 * |---|---|
 * | `level` | the mean |
 * | `signal` | a flat's level above the dark |
 * | `noise` | a pixel's standard deviation from frame to frame, without the flicker and the noisy pixels. It takes 2 frames or more |
 * | `flicker` | the standard deviation of what all pixels do together, such as follow the beam; 0 if chance explains it |
 * | `pattern` | the standard deviation of the dark, or of flat - dark, from pixel to pixel |
 * | `uniformity` | 1 - pattern / signal; for a dark, 1 - pattern / level |
 * | `saturated` | the share of pixels that were saturated in any frame |
 * | `no_data` | the share that had no data in any frame |
 *
 * With both a dark and a flat, the daemon fits a noise model for the adaptive filters: variance =
 * gain x signal + read noise^2. The read noise is the dark's, and the gain is the mean of the
 * slopes from the dark to each flat. A scintillator makes it less than the counts of one quantum.
 * `status` shows it as `noise_model`. Each of the two terms has its own
 * [spectrum](calibration.md#the-noises-spectrum), which `status` has as `noise_spectrum`: under
 * `quantum` and `electronic`, the correlation of pixels 0 to 7 apart, `across` and `down`.
 *
 * ### Lag
 *
 * `calibrate lag` waits for the beam to go off, and [fits the ghost](calibration.md#lag) in the
 * frames that follow. The stage `lag` then needs no options.
 *
 * ### A JUNGFRAU's pedestals
 *
 * `calibrate jungfrau-pedestal` [averages the next frames](calibration.md#a-jungfraus-pedestals) in
 * each gain.
 *
 * ### Defects
 *
 * `calibrate defects` takes no frames. It sorts the pixels into [classes](calibration.md) by the
 * dark and the brightest flat, or the gain map, in use. Noisy pixels are found only in a dark from
 * the stream. A result in which most pixels are defects is refused unless it is forced.
 *
 * Defects that were loaded, such as the maker's list, stay. Those of an earlier search are judged
 * anew, and a warning counts the ones that now pass as good. `add` keeps these too. `force` without
 * `add` drops the loaded ones as well.
 *
 * The reply has the number of `defects`, the count of each of the `classes`, and how the defects
 * lie: `columns`, `rows`, `clusters`, `largest_cluster` and `isolated`. With `map`, a binary part
 * follows with each pixel's class as a byte. `fluorod-ctl --picture FILE` writes that map as a PNG
 * in colours, or as a TIFF of the numbers if FILE ends in `.tif`.
 *
 * | Class | `good` | `dead` | `over` | `under` | `noisy` | `listed` | `masked` |
 * |---|---|---|---|---|---|---|---|
 * | Number | 0 | 1 | 2 | 3 | 4 | 5 | 6 |
 * | Colour | black | white | red | blue | yellow | green | grey |
 */
#include <errno.h>
#include <stdlib.h>

#include "daemon/commands/calibrate_lag.h"
#include "daemon/commands/calibrate_pedestal.h"
#include "daemon/commands/context.h"
#include "daemon/json.h"
#include "kernels/calibration/burst.h"
#include "kernels/calibration/defects.h"

enum {
    DEFECTS = 2, /* after FL_DARK and FL_FLAT */
    LAG,
    PEDESTAL,
};
static const char *const names[] = {[FL_DARK] = "dark",
                                    [FL_FLAT] = "flat",
                                    [DEFECTS] = "defects",
                                    [LAG] = "lag",
                                    [PEDESTAL] = "jungfrau-pedestal",
                                    NULL};

struct members {
    int reference;
    int64_t frames;
    double timeout_ms;
    const char *mode;
    bool force, refresh, add;
    double dead, under, over, noisy;
    bool map;
};

static int can_refresh(const struct members *members, const struct fl_calibration *calibration,
                       struct fl_error *error)
{
    if (members->refresh && !calibration->references[FL_DARK])
        return fl_fail(error, -ENOENT, "there is no dark to refresh");
    return 0;
}

/* A wide type says nothing of how much of it the detector uses. */
static double full_scale(const struct fl_capture *capture)
{
    const double saturation = capture->accumulator->settings->recipe.saturation;
    const enum fl_dtype dtype = capture->first.dtype;
    if (fl_dtype_size(dtype) > 2)
        return saturation;
    return saturation ? FL_MIN(saturation, fl_dtype_max(dtype)) : fl_dtype_max(dtype);
}

static json_t *stats_json(const struct fl_burst_stats *stats, const struct members *members)
{
    const struct fl_json_member figures[] = {
        {"reference", json_string(fl_reference_names[members->reference])},
        {"frames", json_integer(members->frames)},
        {"level", fl_json_number(stats->level)},
        {"signal", fl_json_number(members->reference == FL_FLAT ? stats->signal : NAN)},
        {"noise", fl_json_number(stats->noise)},
        {"flicker", fl_json_number(stats->flicker)},
        {"pattern", fl_json_number(stats->pattern)},
        {"uniformity",
         fl_json_number(stats->signal > 0 ? FL_MAX(1 - stats->pattern / stats->signal, 0) : NAN)},
        {"saturated", fl_json_number(stats->saturated)},
        {"no_data", fl_json_number(stats->no_data)},
    };
    return fl_json_object(figures, FL_COUNT(figures));
}

static int adopt(const struct fl_burst *burst, const struct members *members,
                 struct fl_draft *draft, struct fl_error *error)
{
    struct fl_calibration *calibration = &draft->calibration;
    struct fl_reference *reference = NULL;
    struct fl_burst_stats stats;

    int rc = fl_burst_average(&stats, &reference, burst, calibration, error);
    if (rc == 0)
        rc = fl_draft_check(draft, fl_burst_check(&stats, burst, calibration, error),
                            members->force, error);
    if (rc == 0 && members->refresh)
        fl_dark_refresh(reference, calibration->references[FL_DARK]);
    if (rc == 0)
        rc = fl_draft_take(draft, reference, members->add, error);
    if (rc == 0)
        json_object_update_new(draft->reply, stats_json(&stats, members));
    fl_reference_release(reference);
    return rc;
}

static int edit_measured(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const struct members *members = request->members;
    const struct fl_capture *capture = request->context->captures->each[FL_CAPTURE_SUMS].capture;
    const struct fl_shape shape = capture->first.shape;
    /* Other changes may have come in between. */
    FL_TRY(can_refresh(members, &draft->calibration, error));
    if (fl_calibration_fits(&draft->calibration, shape, error) < 0)
        return -EDOM;

    struct fl_pixel_sums *sums = malloc(fl_accumulator_bytes(shape));
    int rc = sums ? fl_accumulator_read(capture->accumulator, sums, error)
                  : fl_fail(error, -ENOMEM, "no memory for the sums of the frames");
    if (rc == 0)
        rc = adopt(&(struct fl_burst){members->reference, shape, sums, capture->wanted,
                                      full_scale(capture)},
                   members, draft, error);
    free(sums);
    draft->saves = true;
    return rc;
}

static int edit_lag(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const struct members *members = request->members;
    return fl_calibrate_lag(request->context->captures->each[FL_CAPTURE_SUMS].capture,
                            members->force, draft, error);
}

static int edit_pedestal(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const struct members *members = request->members;
    return fl_calibrate_pedestal(request->context->captures->each[FL_CAPTURE_SUMS].capture,
                                 members->force, draft, error);
}

static json_t *defects_json(const size_t *counts, size_t defects, struct fl_defect_layout layout)
{
    json_t *classes = json_object();
    for (int each = FL_CLASS_DEAD; each < FL_CLASS_COUNT; each++)
        json_object_set_new(classes, fl_pixel_class_names[each],
                            json_integer((json_int_t)counts[each]));
    return json_pack("{ss sI so sI sI sI sI sI}", "reference", "defects", "defects",
                     (json_int_t)defects, "classes", classes, "columns", (json_int_t)layout.columns,
                     "rows", (json_int_t)layout.rows, "clusters", (json_int_t)layout.clusters,
                     "largest_cluster", (json_int_t)layout.largest_cluster, "isolated",
                     (json_int_t)layout.isolated);
}

/* A defect that the user gave stays: the maker's map knows some that no flat shows. So does one
 * that could not be judged now. */
static bool stays(bool was_found, uint8_t pixel_class, const struct members *members)
{
    return members->add || (!members->force && (!was_found || pixel_class == FL_CLASS_MASKED));
}

/* Fills `defects` with those that stay and those found, and classes the former. */
static void list_defects(struct fl_reference *defects, uint8_t *classes,
                         const struct members *members, struct fl_draft *draft)
{
    const struct fl_reference *old = draft->calibration.references[FL_DEFECTS];
    fl_reference_draw(old, defects->shape, defects->set, 1);
    size_t removed = 0;
    for (size_t i = 0; i < fl_shape_pixels(defects->shape); i++) {
        const bool was_listed = defects->set[i], was_found = old && old->found && old->found[i];
        if (was_listed && stays(was_found, classes[i], members)) {
            defects->found[i] = was_found;
            classes[i] = classes[i] == FL_CLASS_GOOD ? FL_CLASS_LISTED : classes[i];
        } else {
            defects->set[i] = defects->found[i] = fl_class_is_defect(classes[i]);
            removed += was_listed && !defects->set[i];
        }
    }
    fl_reference_sum_up(defects);

    struct fl_error sentence;
    fl_error_set(&sentence, "%zu of the earlier defects now count as good; --add keeps them",
                 removed);
    if (removed)
        fl_draft_warn(draft, sentence.text);
}

static int report_defects(const uint8_t *classes, struct fl_shape shape, bool force,
                          struct fl_draft *draft, struct fl_error *error)
{
    const size_t pixels = fl_shape_pixels(shape);
    size_t counts[FL_CLASS_COUNT] = {0};
    for (size_t i = 0; i < pixels; i++)
        counts[classes[i]]++;
    const size_t defects = pixels - counts[FL_CLASS_GOOD] - counts[FL_CLASS_MASKED];

    int rc = 0;
    if (defects > counts[FL_CLASS_GOOD])
        rc = fl_fail(error, -EDOM, "most pixels (%zu of %zu) would be defects; is the flat lit?",
                     defects, pixels);
    FL_TRY(fl_draft_check(draft, rc, force, error));

    struct fl_defect_layout layout;
    FL_TRY(fl_defects_lay_out(&layout, classes, shape, error));
    if (layout.largest_cluster > FL_MAX(pixels / 100, 10000))
        fl_draft_warn(draft, "one cluster covers over 1 % of the frame; if it lies outside the "
                             "field, load a mask and find the defects again");
    json_object_update_new(draft->reply, defects_json(counts, defects, layout));
    return 0;
}

static int check_references(struct fl_draft *draft, struct fl_error *error)
{
    struct fl_reference *const *references = draft->calibration.references;
    const bool has_noise = references[FL_DARK] && references[FL_DARK]->variances;
    const bool has_response = references[FL_FLAT] || references[FL_GAIN];
    if (!has_noise && !has_response)
        return fl_fail(error, -ENOENT,
                       "defects are found in a dark and a flat; calibrate those first");
    if (!has_noise)
        fl_draft_warn(draft, "no dark was taken from the stream, so noisy pixels were not sought");
    if (!has_response)
        fl_draft_warn(draft, "there is no flat, so only noisy pixels were sought");
    return 0;
}

static int edit_defects(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const struct fl_shape shape = fl_calibration_shape(&draft->calibration);
    const struct members *members = request->members;
    const struct fl_defect_rules rules = {members->dead, members->under, members->over,
                                          members->noisy};
    FL_TRY(check_references(draft, error));

    struct fl_reference *defects = NULL;
    uint8_t *classes = malloc(fl_shape_pixels(shape));
    int rc = classes ? fl_defects_classify(classes, &draft->calibration, &rules, error)
                     : fl_fail(error, -ENOMEM, "no memory to find defects");
    if (rc == 0)
        rc = fl_reference_create(&defects, FL_DEFECTS, shape, true, error);
    if (rc == 0) {
        list_defects(defects, classes, members, draft);
        rc = report_defects(classes, shape, members->force, draft, error);
    }
    if (rc == 0)
        rc = fl_calibration_put(&draft->calibration, defects, error);
    if (rc == 0 && members->map)
        fl_request_attach(request, classes, fl_shape_pixels(shape));
    else
        free(classes);
    fl_reference_release(defects);
    draft->saves = true;
    return rc;
}

static int check_members(const struct members *members, struct fl_error *error)
{
    if (members->add && (members->reference == FL_DARK || members->reference == PEDESTAL))
        return fl_fail(error, -EINVAL, "only a flat or defects can be added; a dark is refreshed");
    if (members->reference == LAG && (members->add || members->frames < FL_FEWEST_DECAY_FRAMES ||
                                      members->frames > FL_MAX_DECAY_FRAMES))
        return fl_fail(error, -EINVAL, "the lag is fitted anew, to between %d and %d frames",
                       FL_FEWEST_DECAY_FRAMES, FL_MAX_DECAY_FRAMES);
    if (members->refresh && members->reference != FL_DARK)
        return fl_fail(error, -EINVAL, "only a dark can be refreshed");
    if (members->refresh && members->frames < 2)
        return fl_fail(error, -EINVAL, "a refresh takes at least 2 frames");
    return 0;
}

static void ended(struct fl_request *request)
{
    fl_capture_requests_release(request->context->captures, FL_CAPTURE_SUMS);
}

static void take_frames(struct fl_request *request)
{
    const struct members *members = request->members;
    struct fl_capture_requests *captures = request->context->captures;
    struct fl_capture_request *waiting = fl_capture_requests_claim(
        captures, FL_CAPTURE_SUMS, request, members->frames, members->timeout_ms, members->mode);
    if (!waiting)
        return;
    request->ended = ended;
    waiting->subject = names[members->reference];
    if (members->reference != LAG) {
        waiting->capture->beam =
            (struct fl_optional_flag){members->reference == FL_FLAT, .present = !members->force};
        waiting->capture->by_gain = members->reference == PEDESTAL;
        fl_capture_requests_await(captures, FL_CAPTURE_SUMS,
                                  waiting->capture->by_gain ? edit_pedestal : edit_measured);
    } else if ((waiting->capture->decay = calloc(1, sizeof *waiting->capture->decay))) {
        fl_capture_requests_await(captures, FL_CAPTURE_SUMS, edit_lag);
    } else {
        fl_request_fail(request, -ENOMEM, "no memory for the frames' levels");
    }
}

static void run(struct fl_request *request)
{
    struct members *members = request->members;
    struct fl_error error;
    if (!members->frames)
        members->frames = members->reference == LAG ? 1000 : 64;
    int rc = check_members(members, &error);
    if (rc == 0)
        rc = can_refresh(members, &request->context->current->settings->recipe.calibration, &error);

    if (rc < 0)
        fl_request_fail(request, rc, "%s", error.text);
    else if (members->reference == DEFECTS)
        fl_changes_queue(request->context->changes, request, edit_defects);
    else
        take_frames(request);
}

static const struct fl_member members[] = {
    {FL_MEMBER(struct members, reference), "the one to make", .required = true, .choices = names,
     .usage = "REFERENCE"},
    {FL_MEMBER(struct members, frames),
     "how many frames to average (64), or to fit after the beam goes off (1000)", .min = 1,
     .max = 1000000, .only = "dark flat lag jungfrau-pedestal"},
    {FL_MEMBER(struct members, timeout_ms), "give up when no frame comes for this long",
     FL_TIMEOUT(30000, 1), .only = "dark flat lag jungfrau-pedestal"},
    {FL_MEMBER(struct members, mode), "take only the frames of this mode", .usage = "--mode NAME",
     .only = "dark flat lag jungfrau-pedestal"},
    {FL_MEMBER(struct members, force),
     "take the result even if it looks wrong; defects: also drop loaded ones"},
    {FL_MEMBER(struct members, refresh),
     "blend each frame into the dark in use, with a weight of 1/32", .only = "dark"},
    {FL_MEMBER(struct members, add),
     "flat: add a level for the multi-point gain; defects: keep all in use"},
    {FL_MEMBER(struct members, dead),
     "a dead pixel has at most this times the surrounding response", .initial = 0.1, .max = 1,
     .usage = "--dead RATIO", .only = "defects"},
    {FL_MEMBER(struct members, under), "an under-responding one has less than this times it",
     .initial = 0.6, .max = 1, .usage = "--under RATIO", .only = "defects"},
    {FL_MEMBER(struct members, over), "an over-responding one has more than this times it",
     .initial = 1.3, .min = 1, .max = 1e9, .usage = "--over RATIO", .only = "defects"},
    {FL_MEMBER(struct members, noisy),
     "a noisy one has more than this times the median noise of the dark", .initial = 6, .min = 1,
     .max = 1e9, .usage = "--noisy RATIO", .only = "defects"},
    {FL_MEMBER(struct members, map), "defects: attach each pixel's class", .usage = FL_NO_USAGE},
    {0},
};

const struct fl_command fl_command_calibrate = {
    .name = "calibrate",
    .summary = "Take a dark, a flat or the lag from the next frames, or find the defects",
    .members = members,
    .members_size = sizeof(struct members),
    .waits = true,
    .http_post = true,
    .run = run,
};
