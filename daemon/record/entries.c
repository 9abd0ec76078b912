#include "daemon/record/entries.h"

#include <stdlib.h>

/* What only the entries keep alive, once `newer` has replaced `older`. */
static size_t outdated_bytes(const struct fl_settings *older, const struct fl_settings *newer)
{
    size_t bytes = older == newer ? 0 : sizeof *older;
    for (int slot = 0; slot < FL_REFERENCE_SLOTS; slot++) {
        const struct fl_reference *reference = older->recipe.calibration.references[slot];
        if (reference && reference != newer->recipe.calibration.references[slot])
            bytes += fl_reference_bytes(reference);
    }
    return bytes;
}

static int64_t generation_of(const struct fl_entry *entry)
{
    return entry->recorded.numbers[FL_RECORDED_GENERATION];
}

bool fl_entries_add(struct fl_entries *entries, struct fl_entry *entry)
{
    struct fl_entry_link *link = malloc(sizeof *link);
    if (!link)
        return false;
    *link = (struct fl_entry_link){NULL, entry, sizeof *link + entry->bytes, fl_now_ns()};
    entry->refs++;
    *(entries->first ? &entries->last->next : &entries->first) = link;
    entries->last = link;
    entries->bytes += link->bytes;
    if (!entry->settings)
        return true;

    /* Within a generation, the settings of all modes are in use. */
    if (entries->frames++ && generation_of(entries->last_frame->entry) != generation_of(entry)) {
        const size_t outdated =
            outdated_bytes(entries->last_frame->entry->settings, entry->settings);
        entries->last_frame->bytes += outdated;
        entries->bytes += outdated;
    }
    entries->last_frame = link;
    return true;
}

void fl_entries_drop_first(struct fl_entries *entries)
{
    struct fl_entry_link *link = entries->first;
    entries->first = link->next;
    entries->frames -= link->entry->settings != NULL;
    entries->bytes -= link->bytes;
    fl_entry_release(link->entry);
    free(link);
}

void fl_entries_clear(struct fl_entries *entries)
{
    while (entries->first)
        fl_entries_drop_first(entries);
}
