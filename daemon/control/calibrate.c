/* The commands that take a dark or a flat from the stream, and defects from those. */
#include <errno.h>
#include <stdlib.h>

#include "daemon/control/commands.h"
#include "daemon/control/control.h"
#include "kernels/estimate/defects.h"
#include "kernels/estimate/survey.h"

enum {
    DEFAULT_FRAMES = 64,
    MAX_FRAMES = 1000000,
};

static const char *const measurable[] = {[FL_DARK] = "dark", [FL_FLAT] = "flat", "defects", NULL};

struct order {
    enum fl_reference_kind kind;
    double frames;
    bool force, add, refresh;
    struct fl_defect_rules rules;
};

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

static int read_order(const struct fl_request *request, struct order *order, struct fl_error *error)
{
    const int index = fl_member_choice(request, "reference", measurable, error);
    *order = (struct order){index == FL_DARK || index == FL_FLAT ? index : FL_DEFECTS,
                            DEFAULT_FRAMES, .rules = {0.1, 0.6, 1.3, 6}};

    int rc = index < 0 ? index : read_rules(request, &order->rules, error);
    if (rc == 0)
        rc = fl_member_number(request, "frames", 1, MAX_FRAMES, &order->frames, error);
    if (rc == 0)
        rc = fl_member_flag(request, "force", &order->force, error);
    if (rc == 0)
        rc = fl_member_flag(request, "add", &order->add, error);
    if (rc == 0)
        rc = fl_member_flag(request, "refresh", &order->refresh, error);
    if (rc < 0)
        return rc;

    order->rules.keeps_listed = order->add;
    if (order->frames != floor(order->frames))
        return fl_fail(error, -EINVAL, "\"frames\" is %g, expected a whole number", order->frames);
    if (order->add && order->kind == FL_DARK)
        return fl_fail(error, -EINVAL, "only a flat or defects can be added; a dark is refreshed");
    if (order->refresh && order->kind != FL_DARK)
        return fl_fail(error, -EINVAL, "only a dark can be refreshed");
    if (order->refresh && order->frames < 2)
        return fl_fail(error, -EINVAL, "a refresh takes at least 2 frames");
    return 0;
}

static int can_refresh(const struct order *order, const struct fl_calibration *calibration,
                       struct fl_error *error)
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

static json_t *survey_json(const struct fl_survey *survey, const struct order *order)
{
    const struct fl_json_member members[] = {
        {"reference", json_string(fl_reference_names[order->kind])},
        {"frames", json_integer((json_int_t)order->frames)},
        {"level", fl_json_number(survey->level)},
        {"signal", fl_json_number(order->kind == FL_FLAT ? survey->signal : NAN)},
        {"noise", fl_json_number(survey->noise)},
        {"flicker", fl_json_number(survey->flicker)},
        {"pattern", fl_json_number(survey->pattern)},
        {"uniformity",
         fl_json_number(survey->signal > 0 ? FL_MAX(1 - survey->pattern / survey->signal, 0)
                                           : NAN)},
        {"saturated", fl_json_number(survey->saturated)},
    };
    return fl_json_object(members, FL_COUNT(members));
}

/* Passes a verdict on, unless the order overrules it. */
static int heed(int verdict, const struct order *order, struct fl_draft *draft,
                struct fl_error *error)
{
    if (verdict < 0 && !order->force)
        return fl_fail(error, verdict, "%s. Nothing was changed; --force overrides this",
                       error->text);
    if (verdict < 0)
        fl_draft_warn(draft, error->text);
    return 0;
}

static int adopt(const struct fl_burst *burst, const struct order *order, struct fl_draft *draft,
                 struct fl_error *error)
{
    struct fl_calibration *calibration = &draft->calibration;
    struct fl_reference *reference = NULL;
    struct fl_survey survey;

    int rc = fl_survey_make(&survey, &reference, burst, calibration, error);
    if (rc == 0)
        rc = heed(fl_survey_judge(&survey, burst, calibration, error), order, draft, error);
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
    struct order order;
    int rc = read_order(request, &order, error);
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

/* Fills `defects` from the class of each pixel, and reports on them. */
static int list_defects(struct fl_reference *defects, const uint8_t *classes,
                        const struct order *order, struct fl_draft *draft, struct fl_error *error)
{
    const size_t pixels = fl_shape_pixels(defects->shape);
    size_t counts[FL_CLASS_COUNT] = {0};
    for (size_t i = 0; i < pixels; i++) {
        counts[classes[i]]++;
        defects->set[i] = fl_class_is_defect(classes[i]);
    }
    fl_reference_sum_up(defects);

    int rc = 0;
    if (defects->count > counts[FL_CLASS_GOOD])
        rc = fl_fail(error, -EDOM, "most pixels (%zu of %zu) would be defects; is the flat lit?",
                     defects->count, pixels);
    rc = heed(rc, order, draft, error);

    struct fl_defect_layout layout;
    if (rc == 0)
        rc = fl_defects_lay_out(&layout, classes, defects->shape, error);
    if (rc < 0)
        return rc;
    if (layout.largest_cluster > FL_MAX(pixels / 100, 10000))
        fl_draft_warn(draft, "one cluster covers over 1 % of the frame; if it lies outside the "
                             "field, load a mask and find the defects again");
    json_object_update_new(draft->reply, defects_json(counts, defects->count, layout));
    return 0;
}

/* Those may be the maker's map, which knows defects that no flat shows. */
static void warn_of_acquitted(const uint8_t *classes, struct fl_shape shape, struct fl_draft *draft)
{
    uint8_t *marks = malloc(fl_shape_pixels(shape));
    if (!marks)
        return;
    fl_calibration_mark_listed(&draft->calibration, shape, marks);
    size_t count = 0;
    for (size_t i = 0; i < fl_shape_pixels(shape); i++)
        count += marks[i] && classes[i] == FL_CLASS_GOOD;
    free(marks);

    struct fl_error sentence;
    fl_error_set(&sentence, "%zu of the earlier defects now count as good; --add keeps them",
                 count);
    if (count)
        fl_draft_warn(draft, sentence.text);
}

static int check_evidence(struct fl_draft *draft, struct fl_error *error)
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
    struct order order;
    bool wants_map = false;
    int rc = read_order(request, &order, error);
    if (rc == 0)
        rc = fl_member_flag(request, "map", &wants_map, error);
    if (rc == 0)
        rc = check_evidence(draft, error);
    if (rc < 0)
        return rc;

    struct fl_reference *defects = NULL;
    uint8_t *classes = malloc(fl_shape_pixels(shape));
    rc = classes ? fl_defects_classify(classes, &draft->calibration, &order.rules, error)
                 : fl_fail(error, -ENOMEM, "no memory to find defects");
    if (rc == 0)
        rc = fl_reference_create(&defects, FL_DEFECTS, shape, false, error);
    if (rc == 0)
        rc = list_defects(defects, classes, &order, draft, error);
    if (rc == 0) {
        warn_of_acquitted(classes, shape, draft);
        rc = fl_calibration_put(&draft->calibration, defects, error);
    }
    if (rc == 0 && wants_map)
        fl_request_attach(request, classes, fl_shape_pixels(shape));
    else
        free(classes);
    fl_reference_release(defects);
    draft->keeps = true;
    return rc;
}

void fl_command_calibrate(struct fl_request *request)
{
    struct fl_control *control = request->control;
    struct fl_error error;
    struct order order;
    int rc = read_order(request, &order, &error);
    if (rc == 0)
        rc = can_refresh(&order, &control->daemon->settings->recipe.calibration, &error);

    if (rc < 0) {
        fl_request_fail(request, rc, "%s", error.text);
    } else if (order.kind == FL_DEFECTS) {
        fl_change_queue(request, edit_defects);
    } else if (fl_captures_claim(request, FL_CAPTURE_SUMS, (int64_t)order.frames)) {
        control->calibrating = order.kind;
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
