#include "kernels/compiler/history.h"

/* Returns the first state not yet `taken` that the link can go on with, or -1. */
static int find_state(const struct fl_history *history, const bool *taken,
                      const struct fl_link_plan *link)
{
    for (int i = 0; i < FL_PROGRAM_LINKS; i++)
        if (!taken[i] && history->states[i].bytes == link->state_bytes &&
            history->states[i].key == link->key)
            return i;
    return -1;
}

/* Cues go by name alone, or one that was acted on would come back with a new state. */
static uint32_t cues_of_namesake(const struct fl_history *history, const struct fl_link_plan *link)
{
    for (int i = 0; i < FL_PROGRAM_LINKS; i++)
        if (history->states[i].name == link->name)
            return history->states[i].cues;
    return 0;
}

/* The first source finds its memory in the program. Returns false if there is none for another. */
static bool provide(struct fl_program *program, struct fl_link_plan *link)
{
    for (int side = 0; side < 2; side++) {
        if (!link->spare[side])
            link->spare[side] = program->memory->take(program->memory, NULL, link->state_bytes);
        if (!link->spare[side])
            return false;
    }
    return true;
}

bool fl_history_fit(struct fl_history *history, struct fl_program *program, bool forgets,
                    struct fl_leftovers *leftovers)
{
    if (history->program == program->serial && !forgets)
        return true;

    int sources[FL_PROGRAM_LINKS];
    bool taken[FL_PROGRAM_LINKS] = {false};
    for (int i = 0; i < FL_PROGRAM_LINKS; i++) {
        struct fl_link_plan *link = &program->links[i];
        sources[i] = link->state_bytes ? find_state(history, taken, link) : -1;
        if (sources[i] >= 0)
            taken[sources[i]] = true;
        else if (link->state_bytes && !provide(program, link))
            return false;
    }

    struct fl_history fitted = {program->serial};
    for (int i = 0; i < FL_PROGRAM_LINKS; i++) {
        struct fl_link_plan *link = &program->links[i];
        struct fl_link_state *state = &fitted.states[i];
        *state =
            (struct fl_link_state){link->key, link->name, link->state_bytes, .image = link->image,
                                   .cues = forgets ? 0 : cues_of_namesake(history, link)};
        const struct fl_link_state *old = sources[i] >= 0 ? &history->states[sources[i]] : NULL;
        if (old && !forgets) {
            state->age = old->age;
            state->has_past = old->has_past;
        }
        for (int side = 0; side < 2; side++) {
            state->memory[side] = old ? old->memory[side] : link->spare[side];
            if (old && link->spare[side])
                program->memory->give_back(program->memory, link->spare[side]);
            link->spare[side] = NULL;
            if (!taken[i] && history->states[i].bytes)
                leftovers->blocks[leftovers->count++] = history->states[i].memory[side];
        }
    }
    *history = fitted;
    return true;
}

void fl_leftovers_give_back(struct fl_leftovers *leftovers, struct fl_memory *memory)
{
    while (leftovers->count)
        memory->give_back(memory, leftovers->blocks[--leftovers->count]);
}

const struct fl_link_state *fl_history_find(const struct fl_history *history,
                                            const struct fl_link *link)
{
    for (int i = 0; i < FL_PROGRAM_LINKS; i++)
        if (history->states[i].name == fl_link_name_hash(link))
            return &history->states[i];
    return NULL;
}

void fl_history_restart(struct fl_history *history)
{
    for (int i = 0; i < FL_PROGRAM_LINKS; i++)
        history->states[i].age = 0;
}

void fl_history_begin_sum(struct fl_history *history, const struct fl_program *program)
{
    history->states[program->sum.link].age = 0;
}

static void advance(struct fl_link_state *state, uint32_t cues)
{
    void *written = state->memory[1];
    state->memory[1] = state->memory[0];
    state->memory[0] = written;
    state->age++;
    state->cues = cues;
    state->has_past = true;
}

void fl_history_advance(struct fl_history *history, const struct fl_program *program)
{
    const struct fl_chain *chain = &program->recipe->chain;
    /* The stages after a sum learn only from a whole one. */
    const bool is_partial =
        program->sum.frames && (history->states[program->sum.link].age + 1) % program->sum.frames;
    for (int i = 0; i < (is_partial ? program->sum.link + 1 : chain->count); i++)
        advance(&history->states[i], chain->links[i].cues);
    advance(&history->states[FL_BEAM_LINK], 0);
}

void fl_history_destroy(struct fl_history *history, struct fl_memory *memory)
{
    for (int i = 0; i < FL_PROGRAM_LINKS; i++)
        for (int side = 0; history->states[i].bytes && side < 2; side++)
            memory->give_back(memory, history->states[i].memory[side]);
}
