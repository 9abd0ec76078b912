/* The commands that change the chain or a reference. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/config/references.h"
#include "daemon/control/commands.h"
#include "daemon/control/control.h"
#include "kernels/calibration/loaded.h"

static int edit_chain(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    return fl_member_text(request, "chain", &draft->chain, error);
}

void fl_command_chain(struct fl_request *request)
{
    const struct fl_settings *settings = request->control->daemon->settings;
    if (fl_member_is_given(request, "chain"))
        fl_change_queue(request, edit_chain);
    else
        fl_request_answer(request, json_pack("{sI ss}", "generation", settings->generation, "chain",
                                             settings->recipe.chain.text));
}

static int read_list(struct fl_request *request, enum fl_reference_kind kind,
                     struct fl_reference **out, struct fl_error *error)
{
    const size_t bytes = zmq_msg_size(&request->data);
    if (!fl_reference_is_set(kind))
        return fl_fail(error, -EINVAL, "only defects and a mask can be a list");
    if (bytes % sizeof(struct fl_rect))
        return fl_fail(error, -EINVAL, "the list has %zu bytes, expected 16 a rectangle", bytes);
    return fl_reference_from_rects(out, kind, zmq_msg_data(&request->data),
                                   bytes / sizeof(struct fl_rect), error);
}

/* A reference is described like a frame, so the frames' parser reads it. */
static int read_form(const struct fl_request *request, struct fl_header *header,
                     struct fl_error *error)
{
    json_t *form = json_pack("{sO* sO*}", "dtype", json_object_get(request->json, "dtype"), "shape",
                             json_object_get(request->json, "shape"));
    char *text = json_dumps(form, JSON_COMPACT);
    const int rc = text ? fl_header_parse(header, text, strlen(text), error)
                        : fl_fail(error, -ENOMEM, "no memory for the request");
    free(text);
    json_decref(form);
    return rc;
}

static int read_image(struct fl_request *request, enum fl_reference_kind kind,
                      struct fl_reference **out, struct fl_error *error)
{
    struct fl_header form;
    double frames = 1;
    int rc = read_form(request, &form, error);
    if (rc == 0)
        rc = fl_member_number(request, "frames", 1, 1e15, &frames, error);
    if (rc < 0)
        return rc;

    void *pixels = zmq_msg_data(&request->data);
    if (zmq_msg_size(&request->data) != fl_header_pixel_bytes(&form))
        return fl_fail(error, -EINVAL,
                       "the pixels have %zu bytes, but " FL_SHAPE_FORMAT " of %s needs %zu",
                       zmq_msg_size(&request->data), FL_SHAPE_ARGS(form.shape),
                       fl_dtype_names[form.dtype], fl_header_pixel_bytes(&form));
    if (form.swapped)
        fl_dtype_swap(form.dtype, pixels, pixels, fl_shape_pixels(form.shape));

    rc = fl_reference_from_pixels(out, kind, form.shape, form.dtype, pixels,
                                  kind == FL_GAIN && form.dtype == FL_UINT16, error);
    if (rc == 0)
        (*out)->frames = (int64_t)frames;
    return rc;
}

static int adopt(struct fl_reference *reference, bool add, struct fl_draft *draft,
                 struct fl_error *error)
{
    const int rc = fl_draft_take(draft, reference, add, error);
    /* A misfit is no fault of the request's form. */
    if (rc == -EINVAL)
        return fl_fail(error, -EDOM, "%s; %s", error->text,
                       reference->rects ? "does it count from 1, or give rows first?"
                                        : "to change the shape, unload the others first");
    draft->keeps = true;
    return rc;
}

static int judge(const struct fl_reference *reference, double saturation, bool force,
                 struct fl_draft *draft, struct fl_error *error)
{
    const int verdict = fl_loaded_check(reference, &draft->calibration, saturation, error);
    if (verdict == 0 && reference->values &&
        fl_calibration_responds(&draft->calibration, error) < 0)
        fl_draft_warn(draft, error->text);
    return fl_draft_heed(draft, verdict, force, error);
}

static int edit_load(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const struct fl_config *config = request->control->daemon->config;
    bool is_list = false, add = false, force = false;
    const int kind = fl_member_choice(request, "reference", fl_reference_names, error);
    int rc = kind < 0 ? kind : fl_member_flag(request, "list", &is_list, error);
    if (rc == 0)
        rc = fl_member_flag(request, "add", &add, error);
    if (rc == 0)
        rc = fl_member_flag(request, "force", &force, error);
    if (rc < 0)
        return rc;
    if (add && (kind == FL_DARK || kind == FL_GAIN))
        return fl_fail(error, -EINVAL, "only a flat, defects or a mask can be added");
    if (request->data_parts != 1)
        return fl_fail(error, -EINVAL, "the request has %d binary parts, expected 1 with the %s",
                       request->data_parts, is_list ? "list" : "pixels");

    struct fl_reference *reference = NULL;
    rc = (is_list ? read_list : read_image)(request, kind, &reference, error);
    if (rc == 0) {
        fl_reference_drop_markers(reference, config->invalid);
        rc = adopt(reference, add, draft, error);
    }
    if (rc == 0)
        rc = judge(reference, config->saturation, force, draft, error);
    fl_reference_release(reference);
    return rc;
}

void fl_command_load(struct fl_request *request)
{
    fl_change_queue(request, edit_load);
}

static int edit_unload(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const char *names[FL_REFERENCE_KINDS + 2] = {[FL_REFERENCE_KINDS] = "all"};
    memcpy(names, fl_reference_names, FL_REFERENCE_KINDS * sizeof *names);

    const int kind = fl_member_choice(request, "reference", names, error);
    if (kind == FL_REFERENCE_KINDS) {
        /* Nothing is left of the set. */
        fl_calibration_release(&draft->calibration);
        draft->label = (struct fl_set_label){0};
        draft->is_as_saved = true;
    } else if (kind >= 0) {
        fl_calibration_remove(&draft->calibration, kind);
    }
    return FL_MIN(kind, 0);
}

void fl_command_unload(struct fl_request *request)
{
    fl_change_queue(request, edit_unload);
}
