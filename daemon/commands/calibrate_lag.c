#include "daemon/commands/calibrate_lag.h"

#include "daemon/calibration/set.h"

static void warn(const struct fl_lag_fit *fit, struct fl_draft *draft)
{
    const double slowest_frames = 1 / fit->lag.rates[fit->lag.terms - 1];
    struct fl_error sentence;
    fl_error_set(&sentence, "the slowest term is uncertain from %d frames; it needs about %.0f",
                 fit->frames, 2 * slowest_frames);
    if (fit->frames < 1.5 * slowest_frames)
        fl_draft_warn(draft, sentence.text);
    if (fit->guesses_exposure)
        fl_draft_warn(draft, "the beam was on already, and is taken to have been so for long; if "
                             "it was not, start again with the beam off");
}

int fl_calibrate_lag(const struct fl_capture *capture, bool force, struct fl_draft *draft,
                     struct fl_error *error)
{
    const struct fl_decay decay = fl_decay_log_read(capture->decay);
    struct fl_lag_fit fit;
    FL_TRY(fl_lag_fit(&fit, &decay, error));
    FL_TRY(fl_draft_check(draft, fl_lag_check(&fit, &decay, error), force, error));
    warn(&fit, draft);

    draft->calibration.lag = fit.lag;
    draft->saves = true;
    json_object_update_new(draft->reply,
                           json_pack("{ss si sf sf sf sf}", "reference", "lag", "frames",
                                     fit.frames, "signal", fit.signal, "ghost", fit.ghost, "offset",
                                     fit.offset, "residual", fit.residual));
    json_object_update_new(draft->reply, fl_lag_json(&fit.lag));
    return 0;
}
