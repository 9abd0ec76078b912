#include "daemon/calibration/restore.h"

#include <errno.h>

#include "daemon/daemon.h"
#include "daemon/log.h"

static int overlay(struct fl_calibration *saved, const struct fl_calibration *configured,
                   struct fl_error *error)
{
    const struct fl_shape shape = fl_calibration_shape(configured);
    int rc = 0;
    if (shape.width && fl_calibration_fits(saved, shape, error) < 0)
        rc = fl_fail_in(error, -EDOM, "it does not fit the configured references");
    for (int kind = 0; rc == 0 && kind < FL_REFERENCE_KINDS; kind++)
        if (configured->references[kind])
            rc = fl_calibration_put(saved, configured->references[kind], error);
    return rc;
}

static int adopt(struct fl_daemon *daemon, struct fl_calibration calibration,
                 struct fl_error *error)
{
    struct fl_recipe recipe = daemon->settings->recipe;
    recipe.calibration = calibration;
    const struct fl_shape shape = fl_calibration_shape(&calibration);

    struct fl_settings *settings = NULL;
    int rc = fl_settings_create(&settings, &recipe, recipe.chain.text, 0, error);
    if (rc == 0 && shape.width)
        rc = fl_plan_create(&daemon->first_plan, settings, shape, daemon->memory, error);
    fl_settings_release(rc < 0 ? settings : daemon->settings);
    if (rc == 0)
        daemon->settings = settings;
    return rc;
}

void fl_calibration_restore(struct fl_daemon *daemon)
{
    const struct fl_calibration *configured = &daemon->settings->recipe.calibration;
    const bool overridden = !fl_calibration_equal(configured, &(struct fl_calibration){0});
    struct fl_calibration saved = {0};
    struct fl_set_label label;
    struct fl_error error;
    daemon->label.modified = overridden;

    int rc = fl_store_read(&daemon->store, FL_WORKING_COPY, &saved, &label, &error);
    if (rc == -ENOENT)
        return;
    if (rc == 0)
        rc = overlay(&saved, configured, &error);
    if (rc == 0)
        rc = adopt(daemon, saved, &error);
    fl_calibration_release(&saved);

    daemon->store.copy = rc < 0 ? FL_COPY_UNUSED : FL_COPY_IN_USE;
    if (rc < 0) {
        /* Control logs what is in the ledger, but a check never gets that far. */
        fl_error_set(&error, "the saved calibration is not used: %s", error.text);
        fl_ledger_error(&daemon->ledger, "%s", error.text);
        if (daemon->config->check)
            fl_log(FL_LOG_WARNING, "%s", error.text);
        return;
    }
    daemon->label = label;
    daemon->label.modified |= overridden;
    fl_log(FL_LOG_INFO, "calibration: restored from %s%s%s%s", daemon->store.dir,
           *label.name ? ", set " : "", label.name,
           overridden ? ", but for the configured references" : "");
}
