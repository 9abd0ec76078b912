#include "daemon/pipeline/held_image.h"

#include <errno.h>
#include <stdlib.h>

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

int fl_held_image_read(struct fl_held_image *image, const struct fl_histories *histories,
                       const struct fl_modes *modes, const struct fl_pipeline *pipeline,
                       struct fl_memory *memory, struct fl_error *error)
{
    int order[FL_MAX_HISTORIES];
    const int count = fl_histories_newest_first(histories, order);
    for (int i = 0; i < count && !image->pixels; i++) {
        const struct fl_source_history *past = &histories->each[order[i]];
        const char *name = past->mode.value;
        if (!is_asked_for(image->mode, name) || !is_asked_for(image->source, past->name.value))
            continue;
        const struct fl_mode *mode = fl_modes_find(modes, *name ? name : NULL, NULL);
        snprintf(image->found_mode, sizeof image->found_mode, "%.*s", FL_MAX_SET_NAME, name);
        FL_TRY(read_history(image, fl_pipeline_history(pipeline, order[i]),
                            link_of(mode, image->stage), memory, error));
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
