#include "daemon/pipeline/sampler.h"

#include <stdatomic.h>

#include "daemon/pipeline/result.h"

static bool leave_armed(struct fl_sampler *sampler, enum fl_sampler_state next)
{
    int armed = FL_SAMPLER_ARMED;
    return sampler->state == armed && atomic_compare_exchange_strong(&sampler->state, &armed, next);
}

void fl_sampler_arm(struct fl_sampler *sampler, struct fl_view view)
{
    sampler->preview.view = view;
    sampler->state = FL_SAMPLER_ARMED;
}

bool fl_sampler_disarm(struct fl_sampler *sampler)
{
    return leave_armed(sampler, FL_SAMPLER_IDLE) || sampler->state == FL_SAMPLER_IDLE;
}

void fl_sampler_empty(struct fl_sampler *sampler)
{
    fl_settings_release(sampler->settings);
    sampler->settings = NULL;
    sampler->state = FL_SAMPLER_IDLE;
}

struct fl_preview *fl_sampler_take(struct fl_sampler *sampler)
{
    return leave_armed(sampler, FL_SAMPLER_TAKEN) ? &sampler->preview : NULL;
}

void fl_sampler_give_back(struct fl_sampler *sampler)
{
    sampler->state = FL_SAMPLER_ARMED;
}

void fl_sampler_fill(struct fl_sampler *sampler, const struct fl_message *frame, int64_t seq,
                     const struct fl_frame_record *record)
{
    fl_result_of_frame(sampler->header, frame, 0, seq, record);
    sampler->settings = fl_settings_hold(frame->task.plan->settings);
    sampler->done_ns = record->done_ns;
    sampler->state = FL_SAMPLER_FILLED;
}

void fl_sampler_destroy(struct fl_sampler *sampler)
{
    fl_sampler_empty(sampler);
    fl_preview_destroy(&sampler->preview);
}
