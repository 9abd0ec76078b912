#include "daemon/commands/calibrate.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/control/commands.h"
#include "daemon/control/control.h"
#include "kernels/calibration/burst.h"

enum {
    DEFAULT_FRAMES = 64,
    MAX_FRAMES = 1000000,
};

static const char *const measurable[] = {[FL_DARK] = "dark", [FL_FLAT] = "flat", "defects", NULL};

static int read_rules(const struct fl_request *request, struct fl_defect_rules *rules,
                      struct fl_error *error)
{
    int rc = fl_member_number(request, "dead", 0, 1, &rules->dead, error);
    if (rc == 0)
        rc = fl_member_number(request, "under", 0, 1, &rules->under, error);
    if (rc == 0)
        rc = fl_member_number(request, "over", 1, 1e9, &rules->over, error);
    return rc < 0 ? rc : fl_member_number(request, "noisy", 1, 1e9, &rules->noisy, error);
}

int fl_calibrate_read(const struct fl_request *request, struct fl_calibrate_order *order,
                      struct fl_error *error)
{
    const int index = fl_member_choice(request, "reference", measurable, error);
    *order = (struct fl_calibrate_order){index == FL_DARK || index == FL_FLAT ? index : FL_DEFECTS,
                                         DEFAULT_FRAMES, .rules = {0.1, 0.6, 1.3, 6}};

    int rc = index < 0 ? index : read_rules(request, &order->rules, error);
    if (rc == 0)
        rc = fl_member_count(request, "frames", MAX_FRAMES, &order->frames, error);
    if (rc == 0)
        rc = fl_member_flag(request, "force", &order->force, error);
    if (rc == 0)
        rc = fl_member_flag(request, "add", &order->add, error);
    if (rc == 0)
        rc = fl_member_flag(request, "refresh", &order->refresh, error);
    if (rc < 0)
        return rc;

    if (order->add && order->kind == FL_DARK)
        return fl_fail(error, -EINVAL, "only a flat or defects can be added; a dark is refreshed");
    if (order->refresh && order->kind != FL_DARK)
        return fl_fail(error, -EINVAL, "only a dark can be refreshed");
    if (order->refresh && order->frames < 2)
        return fl_fail(error, -EINVAL, "a refresh takes at least 2 frames");
    return 0;
}

static int can_refresh(const struct fl_calibrate_order *order,
                       const struct fl_calibration *calibration, struct fl_error *error)
{
    if (order->refresh && !calibration->references[FL_DARK])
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

static json_t *survey_json(const struct fl_burst_stats *survey,
                           const struct fl_calibrate_order *order)
{
    const struct fl_json_member members[] = {
        {"reference", json_string(fl_reference_names[order->kind])},
        {"frames", json_integer(order->frames)},
        {"level", fl_json_number(survey->level)},
        {"signal", fl_json_number(order->kind == FL_FLAT ? survey->signal : NAN)},
        {"noise", fl_json_number(survey->noise)},
        {"flicker", fl_json_number(survey->flicker)},
        {"pattern", fl_json_number(survey->pattern)},
        {"uniformity",
         fl_json_number(survey->signal > 0 ? FL_MAX(1 - survey->pattern / survey->signal, 0)
                                           : NAN)},
        {"saturated", fl_json_number(survey->saturated)},
        {"no_data", fl_json_number(survey->no_data)},
    };
    return fl_json_object(members, FL_COUNT(members));
}

static int adopt(const struct fl_burst *burst, const struct fl_calibrate_order *order,
                 struct fl_draft *draft, struct fl_error *error)
{
    struct fl_calibration *calibration = &draft->calibration;
    struct fl_reference *reference = NULL;
    struct fl_burst_stats survey;

    int rc = fl_burst_average(&survey, &reference, burst, calibration, error);
    if (rc == 0)
        rc = fl_draft_heed(draft, fl_burst_check(&survey, burst, calibration, error), order->force,
                           error);
    if (rc == 0 && order->refresh)
        fl_dark_refresh(reference, calibration->references[FL_DARK]);
    if (rc == 0)
        rc = fl_draft_take(draft, reference, order->add, error);
    if (rc == 0)
        json_object_update_new(draft->reply, survey_json(&survey, order));
    fl_reference_release(reference);
    return rc;
}

static int edit_measured(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const struct fl_capture *capture = fl_captures_of(request, FL_CAPTURE_SUMS);
    const struct fl_shape shape = capture->first.shape;
    struct fl_calibrate_order order;
    int rc = fl_calibrate_read(request, &order, error);
    /* Other changes may have come in between. */
    if (rc == 0)
        rc = can_refresh(&order, &draft->calibration, error);
    if (rc == 0 && fl_calibration_fits(&draft->calibration, shape, error) < 0)
        rc = -EDOM;
    if (rc < 0)
        return rc;

    struct fl_pixel_sums *sums = malloc(fl_shape_pixels(shape) * sizeof *sums);
    rc = sums ? fl_accumulator_read(capture->accumulator, sums, error)
              : fl_fail(error, -ENOMEM, "no memory for the sums of the frames");
    if (rc == 0)
        rc =
            adopt(&(struct fl_burst){order.kind, shape, sums, capture->wanted, full_scale(capture)},
                  &order, draft, error);
    free(sums);
    draft->keeps = true;
    return rc;
}

void fl_command_calibrate(struct fl_request *request)
{
    struct fl_control *control = request->control;
    struct fl_error error;
    struct fl_calibrate_order order;
    int rc = fl_calibrate_read(request, &order, &error);
    if (rc == 0)
        rc = can_refresh(&order, &control->daemon->settings->recipe.calibration, &error);

    if (rc < 0) {
        fl_request_fail(request, rc, "%s", error.text);
    } else if (order.kind == FL_DEFECTS) {
        fl_change_queue(request, fl_edit_defects);
    } else if (fl_captures_claim(request, FL_CAPTURE_SUMS, order.frames)) {
        control->calibrating = order.kind;
        fl_captures_of(request, FL_CAPTURE_SUMS)->beam =
            (struct fl_optional_flag){order.kind == FL_FLAT, .present = !order.force};
        fl_captures_await(control, FL_CAPTURE_SUMS, edit_measured);
    }
}

void fl_command_cancel(struct fl_request *request)
{
    const bool cancelled =
        fl_captures_give_up(request->control, FL_CAPTURE_SUMS, "it was cancelled");
    fl_request_answer(request, json_pack("{sb}", "cancelled", cancelled));
}

json_t *fl_calibrating_json(const struct fl_control *control)
{
    const struct fl_capture *capture = control->captures.vigils[FL_CAPTURE_SUMS].capture;
    if (!capture)
        return json_null();
    return json_pack("{ss sI sI}", "reference", fl_reference_names[control->calibrating], "frames",
                     capture->wanted, "taken", (json_int_t)capture->finished);
}
