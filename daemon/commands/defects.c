/* `calibrate defects`: finds them in the dark and the flat in use, and reports on them. */
#include <errno.h>
#include <stdlib.h>

#include "base/common.h"
#include "daemon/commands/calibrate.h"
#include "daemon/control/members.h"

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
static bool stays(bool was_found, uint8_t pixel_class, const struct fl_calibrate_order *order)
{
    return order->add || (!order->force && (!was_found || pixel_class == FL_CLASS_MASKED));
}

/* Fills `defects` with those that stay and those found, and classes the former. */
static void list_defects(struct fl_reference *defects, uint8_t *classes,
                         const struct fl_calibrate_order *order, struct fl_draft *draft)
{
    const struct fl_reference *old = draft->calibration.references[FL_DEFECTS];
    fl_reference_draw(old, defects->shape, defects->set, 1);
    size_t removed = 0;
    for (size_t i = 0; i < fl_shape_pixels(defects->shape); i++) {
        const bool was_listed = defects->set[i], was_found = old && old->found && old->found[i];
        if (was_listed && stays(was_found, classes[i], order)) {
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

static int report(const uint8_t *classes, struct fl_shape shape, bool force, struct fl_draft *draft,
                  struct fl_error *error)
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
    FL_TRY(fl_draft_heed(draft, rc, force, error));

    struct fl_defect_layout layout;
    FL_TRY(fl_defects_lay_out(&layout, classes, shape, error));
    if (layout.largest_cluster > FL_MAX(pixels / 100, 10000))
        fl_draft_warn(draft, "one cluster covers over 1 % of the frame; if it lies outside the "
                             "field, load a mask and find the defects again");
    json_object_update_new(draft->reply, defects_json(counts, defects, layout));
    return 0;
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

int fl_edit_defects(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const struct fl_shape shape = fl_calibration_shape(&draft->calibration);
    struct fl_calibrate_order order;
    bool wants_map = false;
    int rc = fl_calibrate_read(request, &order, error);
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
        rc = fl_reference_create(&defects, FL_DEFECTS, shape, true, error);
    if (rc == 0) {
        list_defects(defects, classes, &order, draft);
        rc = report(classes, shape, order.force, draft, error);
    }
    if (rc == 0)
        rc = fl_calibration_put(&draft->calibration, defects, error);
    if (rc == 0 && wants_map)
        fl_request_attach(request, classes, fl_shape_pixels(shape));
    else
        free(classes);
    fl_reference_release(defects);
    draft->keeps = true;
    return rc;
}
