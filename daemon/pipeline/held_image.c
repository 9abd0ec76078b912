#include "daemon/pipeline/held_image.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

/* How long an order waits for frames that are under way. */
#define PATIENCE_NS (10 * FL_NS_PER_S)

struct fl_image_order {
    struct fl_held_image *image;
    struct fl_error *error;
    int rc;
    bool is_done;
};

static const struct fl_link *link_of(const struct fl_mode *mode, const char *name)
{
    const struct fl_chain *chain = mode && mode->settings ? &mode->settings->recipe.chain : NULL;
    const int index = chain ? fl_chain_find(chain, name, NULL) : -1;
    return index >= 0 && chain->links[index].stage->image ? &chain->links[index] : NULL;
}

static bool is_asked_for(const char *wanted, const char *name)
{
    return !wanted || strcmp(wanted, name) == 0;
}

static int no_memory(struct fl_error *error)
{
    return fl_fail(error, -ENOMEM, "no memory for the image");
}

static int copy_loaded(struct fl_held_image *image, const struct fl_link *link,
                       struct fl_error *error)
{
    if (!link || !link->image)
        return 0;
    image->shape = link->image->shape;
    const size_t bytes = fl_shape_pixels(image->shape) * sizeof(float);
    if (!(image->pixels = malloc(bytes)))
        return no_memory(error);
    memcpy(image->pixels, link->image->pixels, bytes);
    return 0;
}

static int read_state(struct fl_held_image *image, const struct fl_link_state *state,
                      struct fl_memory *memory, struct fl_error *error)
{
    uint32_t frames;
    FL_TRY(fl_memory_read(memory, &frames, state->memory[0], sizeof frames, error));
    if (!frames)
        return 0;
    image->shape = state->image.shape;
    image->frames = frames;
    return fl_memory_read_plane(memory, (const char *)state->memory[0] + state->image.offset,
                                image->shape, &image->pixels, error);
}

/* A cue or an image that waits for the next frame has the last word. */
static int read_history(struct fl_held_image *image, const struct fl_history *history,
                        const struct fl_link *link, struct fl_memory *memory,
                        struct fl_error *error)
{
    const struct fl_link_state *state = link ? fl_history_find(history, link) : NULL;
    if (!state || !state->has_past)
        return 0;
    const bool misfits = link->image && !fl_shape_equal(link->image->shape, state->image.shape);
    return state->cues == link->cues || misfits ? read_state(image, state, memory, error)
                                                : copy_loaded(image, link, error);
}

/* While no frame is in flight. */
static int read_image(struct fl_held_image *image, const struct fl_image_orders *orders,
                      const struct fl_histories *histories, struct fl_error *error)
{
    const struct fl_modes *modes = fl_planner_modes(orders->planner);
    int order[FL_MAX_HISTORIES];
    const int count = fl_histories_newest_first(histories, order);
    for (int i = 0; i < count && !image->pixels; i++) {
        const struct fl_source_history *past = &histories->each[order[i]];
        const char *name = past->mode.value;
        if (!is_asked_for(image->mode, name) || !is_asked_for(image->source, past->name.value))
            continue;
        const struct fl_mode *mode = fl_modes_find(modes, *name ? name : NULL, NULL);
        snprintf(image->found_mode, sizeof image->found_mode, "%.*s", FL_MAX_SET_NAME, name);
        FL_TRY(read_history(image, fl_pipeline_history(orders->pipeline, order[i]),
                            link_of(mode, image->stage), orders->memory, error));
    }

    for (int i = -1; i < modes->count && !image->pixels; i++) {
        const struct fl_mode *mode = i < 0 ? &modes->in_force : &modes->saved[i];
        const char *name = i < 0 ? "" : mode->label.name;
        snprintf(image->found_mode, sizeof image->found_mode, "%s", name);
        if (is_asked_for(image->mode, name))
            FL_TRY(copy_loaded(image, link_of(mode, image->stage), error));
    }
    return 0;
}

static int held_up(struct fl_error *error)
{
    return fl_fail(error, -EBUSY, "frames are held up on their way out; drain tells by what");
}

int fl_image_orders_ask(struct fl_image_orders *orders, struct fl_held_image *image,
                        struct fl_error *error)
{
    struct fl_image_order order = {image, error};
    orders->waiting = &order;
    fl_intake_wake(orders->intake);

    const int64_t deadline_ns = fl_now_ns() + PATIENCE_NS;
    fl_monitor_enter(&orders->monitor);
    while (!order.is_done && fl_monitor_wait(&orders->monitor, deadline_ns))
        continue;
    const bool is_withdrawn = atomic_exchange(&orders->waiting, NULL);
    while (!is_withdrawn && !order.is_done)
        fl_monitor_wait(&orders->monitor, FL_FOREVER);
    fl_monitor_leave(&orders->monitor);
    return is_withdrawn ? held_up(error) : order.rc;
}

void fl_image_orders_serve(struct fl_image_orders *orders, const struct fl_histories *histories)
{
    struct fl_image_order *order = atomic_exchange(&orders->waiting, NULL);
    if (!order)
        return;
    order->rc = fl_pipeline_wait(orders->pipeline, true, fl_now_ns() + PATIENCE_NS)
                    ? read_image(order->image, orders, histories, order->error)
                    : held_up(order->error);
    fl_monitor_enter(&orders->monitor);
    order->is_done = true;
    fl_monitor_leave_changed(&orders->monitor);
}
