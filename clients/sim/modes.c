#include "clients/sim/modes.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/common.h"
#include "base/flags.h"
#include "base/fnv.h"
#include "base/text.h"

/** reference: simulator Modes
 *
 * Each `--mode NAME` is a mode of the panel, whose frames have that name as their
 * [`mode`](calibration.md#modes). Up to 8 take turns within one series, in the order given. Options
 * follow the name, with commas between:
 *
 * | Option | Meaning |
 * |---|---|
 * | `frames=N` | how many frames a turn lasts; 1 by default |
 * | `bin=N` | N x N pixels become one, from 1 to 16. Lengths in other flags stay those of `--size` |
 * | `dose=PHOTONS` | in place of `--dose`. Both are for one pixel of the mode |
 * | `pulse-every=N` | in place of `--pulse-every` |
 *
 * ```sh
 * fluorod-sim --mode low,dose=200 --mode high,dose=800                  # dual energy
 * fluorod-sim --mode fluoro,bin=2,pulse-every=2,frames=90 --mode dsa,frames=60 --frames 150
 * ```
 *
 * A mode's dark and gain patterns follow from its name, so each needs its own calibration, which a
 * run with that mode alone can give. Modes of one binning have the same defects. Each has its own
 * lag. `--write-references DIR` writes a folder `DIR/NAME` for each.
 */

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static const struct mode_key {
    const char *name;
    size_t offset;
    double min, max;
    bool is_whole;
} keys[] = {
    {"frames", offsetof(struct fl_sim_mode_spec, frames), 1, 1e15, true},
    {"bin", offsetof(struct fl_sim_mode_spec, bin), 1, 16, true},
    {"dose", offsetof(struct fl_sim_mode_spec, dose), 0, FL_MAX_DOSE, false},
    {"pulse-every", offsetof(struct fl_sim_mode_spec, pulse_period), 1, 1e6, true},
};

static int parse_option(struct fl_sim_mode_spec *mode, char *text, struct fl_error *error)
{
    const char *name = fl_text_trim(strsep(&text, "="));
    for (const struct mode_key *key = keys; text && key < keys + FL_COUNT(keys); key++) {
        double *value = (double *)((char *)mode + key->offset);
        if (strcmp(name, key->name) != 0)
            continue;
        if (fl_parse_number(fl_text_trim(text), value) && *value >= key->min &&
            *value <= key->max && (!key->is_whole || *value == floor(*value)))
            return 0;
        return fl_fail(error, -EINVAL, "%s is '%s', expected a %snumber from %g to %g", name, text,
                       key->is_whole ? "whole " : "", key->min, key->max);
    }
    return fl_fail(error, -EINVAL,
                   "it has '%s', expected frames=, bin=, dose= or pulse-every=", name);
}

int fl_sim_mode_parse(struct fl_sim_mode_specs *specs, const char *text, struct fl_error *error)
{
    if (specs->count == FL_MAX_SIM_MODES)
        return fl_fail(error, -EINVAL, "there can be at most %d modes", FL_MAX_SIM_MODES);
    struct fl_sim_mode_spec mode = {.frames = 1, .bin = 1, .dose = NAN, .pulse_period = NAN};
    char copy[256], *rest = copy;
    const size_t length = strspn(text, NAME_BYTES);
    if (length == 0 || length >= sizeof mode.name || strchr("._-", *text) ||
        (text[length] && text[length] != ',') ||
        snprintf(copy, sizeof copy, "%s", text) >= (int)sizeof copy)
        return fl_flag_refuse(error, text, "NAME[,KEY=VALUE]..., with a name as a set may have");
    memcpy(mode.name, strsep(&rest, ","), length);
    while (rest)
        FL_TRY(parse_option(&mode, strsep(&rest, ","), error));
    specs->each[specs->count++] = mode;
    return 0;
}

struct fl_simulator_spec fl_sim_mode_apply(const struct fl_sim_mode_spec *mode,
                                           const struct fl_simulator_spec *whole)
{
    struct fl_simulator_spec spec = *whole;
    const int bin = (int)mode->bin;
    spec.shape = (struct fl_shape){FL_MAX(whole->shape.width / bin, 1),
                                   FL_MAX(whole->shape.height / bin, 1)};
    spec.dose = isnan(mode->dose) ? whole->dose : mode->dose;
    spec.pulse_period =
        isnan(mode->pulse_period) ? whole->pulse_period : (int64_t)mode->pulse_period;
    spec.scene.pan = (struct fl_pan){whole->scene.pan.x / bin, whole->scene.pan.y / bin};
    spec.scene.wire_width /= bin;
    spec.scene.wire_speed /= bin;
    spec.panel.blur /= bin;
    spec.panel.pattern = fl_fnv_text(FL_FNV_START, mode->name);
    for (int kind = 0; kind < FL_DEFECT_CLASSES; kind++)
        spec.panel.defects[kind] =
            FL_DIVIDE_UP(whole->panel.defects[kind], kind == FL_DEFECT_CLUSTER ? bin * bin : 1);
    return spec;
}

int fl_sim_modes_create(struct fl_sim_modes *modes, const struct fl_sim_mode_specs *specs,
                        const struct fl_simulator_spec *whole, struct fl_error *error)
{
    *modes = (struct fl_sim_modes){0};
    for (int i = 0; i < FL_MAX(specs->count, 1); i++) {
        const struct fl_sim_mode_spec *given = specs->count ? &specs->each[i] : NULL;
        const struct fl_simulator_spec spec = given ? fl_sim_mode_apply(given, whole) : *whole;
        struct fl_sim_mode *mode = &modes->each[modes->count++];
        mode->name = given ? given->name : NULL;
        mode->frames = given ? (int64_t)given->frames : 1;
        modes->period += mode->frames;
        FL_TRY(fl_simulator_create(&mode->simulator, &spec, error));
    }
    return 0;
}

void fl_sim_modes_destroy(struct fl_sim_modes *modes)
{
    for (int i = 0; i < modes->count; i++)
        fl_simulator_destroy(&modes->each[i].simulator);
}

struct fl_sim_mode *fl_sim_modes_turn_to(struct fl_sim_modes *modes, int64_t frame)
{
    struct fl_sim_mode *mode = modes->each;
    for (int64_t left = frame % modes->period; left >= mode->frames; mode++)
        left -= mode->frames;
    mode->simulator.frame = frame;
    return mode;
}
