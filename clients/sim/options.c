#include "clients/sim/options.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/common.h"
#include "base/text.h"
#include "proto/wire/address.h"
#include "proto/wire/header.h"

#define DEFAULT_INPUT "tcp://127.0.0.1:5555"
#define PHANTOM_WIRE_DEPTH 0.4
#define DOSE_RANGE 16
#define UNSET (-1) /* of a value whose default depends on others */

struct flag;
typedef int reader(const struct flag *flag, const char *text, void *field, struct fl_error *error);

struct flag {
    const char *name, *argument; /* without a name, a heading; without an argument, a switch */
    const char *help, *initial;
    reader *read;
    size_t offset;
    double min, max;
};

static int read_switch(const struct flag *flag, const char *text, void *field,
                       struct fl_error *error)
{
    *(bool *)field = true;
    return 0;
}

static int read_text(const struct flag *flag, const char *text, void *field, struct fl_error *error)
{
    *(const char **)field = text;
    if (!*text || (double)strlen(text) > flag->max)
        return fl_fail(error, -EINVAL, "expected 1 to %.0f bytes", flag->max);
    return 0;
}

static int read_integer(const struct flag *flag, const char *text, void *field,
                        struct fl_error *error)
{
    int64_t *value = field;
    if (!fl_parse_integer(text, value) || (double)*value < flag->min || (double)*value > flag->max)
        return fl_fail(error, -EINVAL, "expected a whole number from %g to %g", flag->min,
                       flag->max);
    return 0;
}

static int read_number(const struct flag *flag, const char *text, void *field,
                       struct fl_error *error)
{
    double *value = field;
    if (!fl_parse_number(text, value) || *value < flag->min || *value > flag->max)
        return fl_fail(error, -EINVAL, "expected a number from %g to %g", flag->min, flag->max);
    return 0;
}

static bool parse_pair(const char *text, const char *separators, double *first, double *second)
{
    char copy[64], *rest = copy;
    return snprintf(copy, sizeof copy, "%s", text) < (int)sizeof copy &&
           fl_parse_number(fl_text_trim(strsep(&rest, separators)), first) && rest &&
           fl_parse_number(fl_text_trim(rest), second);
}

static bool is_side(double value)
{
    return value >= 1 && value <= FL_MAX_SIDE && value == (int32_t)value;
}

static int read_size(const struct flag *flag, const char *text, void *field, struct fl_error *error)
{
    double width, height;
    if (!parse_pair(text, "xX", &width, &height) || !is_side(width) || !is_side(height))
        return fl_fail(error, -EINVAL, "expected WIDTHxHEIGHT, each from 1 to %d", FL_MAX_SIDE);
    *(struct fl_shape *)field = (struct fl_shape){(int32_t)width, (int32_t)height};
    return 0;
}

static int read_scene(const struct flag *flag, const char *text, void *field,
                      struct fl_error *error)
{
    static const char *const names[] = {
        [FL_SCENE_PHANTOM] = "phantom", [FL_SCENE_FLAT] = "flat", [FL_SCENE_DARK] = "dark", NULL};
    const int kind = fl_choice_find(names, text);
    if (kind < 0)
        return fl_fail(error, -EINVAL, "expected phantom, flat or dark");
    *(enum fl_scene_kind *)field = kind;
    return 0;
}

static int read_lag(const struct flag *flag, const char *text, void *field, struct fl_error *error)
{
    struct fl_panel_spec *panel = field;
    struct fl_lag_term term;
    if (panel->lag_terms == FL_MAX_LAG_TERMS)
        return fl_fail(error, -EINVAL, "expected at most %d terms", FL_MAX_LAG_TERMS);
    if (!parse_pair(text, ",", &term.rate, &term.share) || term.rate <= 0 || term.share < 0 ||
        term.share > 1)
        return fl_fail(error, -EINVAL, "expected A,B with A above 0 and B from 0 to 1");
    panel->lag[panel->lag_terms++] = term;
    return 0;
}

static int read_step(const struct flag *flag, const char *text, void *field, struct fl_error *error)
{
    struct fl_signal_steps *steps = field;
    struct fl_signal_step step;
    if (steps->count == FL_MAX_SIGNAL_STEPS)
        return fl_fail(error, -EINVAL, "expected at most %d steps", FL_MAX_SIGNAL_STEPS);
    if (!parse_pair(text, ",", &step.frame, &step.factor) || step.frame < 0 || step.factor < 1e-6 ||
        step.factor > 1e6)
        return fl_fail(error, -EINVAL, "expected FRAME,FACTOR with a FACTOR from 1e-06 to 1e+06");
    steps->each[steps->count++] = step;
    return 0;
}

static int read_pause(const struct flag *flag, const char *text, void *field,
                      struct fl_error *error)
{
    struct fl_pauses *pauses = field;
    struct fl_pause pause;
    if (pauses->count == FL_MAX_PAUSES)
        return fl_fail(error, -EINVAL, "expected at most %d pauses", FL_MAX_PAUSES);
    if (!parse_pair(text, ",", &pause.lifted, &pause.pressed) || pause.lifted < 0 ||
        pause.pressed <= pause.lifted)
        return fl_fail(error, -EINVAL, "expected two frames UP,DOWN with DOWN the later one");
    pauses->each[pauses->count++] = pause;
    return 0;
}

static int read_regulation(const struct flag *flag, const char *text, void *field,
                           struct fl_error *error)
{
    struct fl_endpoint endpoint;
    *(const char **)field = text;
    return fl_endpoint_parse(&endpoint, text, FL_REGULATION, error);
}

static int read_input(const struct flag *flag, const char *text, void *field,
                      struct fl_error *error)
{
    struct fl_sending_spec *sending = field;
    struct fl_endpoint endpoint;
    if (sending->input_count == FL_MAX_SIM_INPUTS)
        return fl_fail(error, -EINVAL, "expected at most %d inputs", FL_MAX_SIM_INPUTS);
    sending->inputs[sending->input_count++] = text;
    return fl_endpoint_parse(&endpoint, text, FL_INPUT, error);
}

static int read_control(const struct flag *flag, const char *text, void *field,
                        struct fl_error *error)
{
    char address[FL_MAX_ENDPOINT_BYTES];
    *(const char **)field = text;
    return fl_control_address(address, text, error);
}

#define AT(member) offsetof(struct fl_sim_options, member)
#define SCENE(member) AT(simulator.scene.member)
#define PANEL(member) AT(simulator.panel.member)
#define GENERATOR(member) AT(sending.generator.member)
#define DEFECTS(kind) read_integer, PANEL(defects[FL_DEFECT_##kind]), 0

static const struct flag flags[] = {
    {.help = "Where frames go"},
    {"input", "ENDPOINT", "as the daemon's, or ring://PATH; may be repeated (" DEFAULT_INPUT ")",
     NULL, read_input, AT(sending)},
    {"control", "ADDRESS", "ask the daemon there for proof of delivery", NULL, read_control,
     AT(sending.control)},
    {"frames", "N", "how many; 0 goes on until interrupted", "0", read_integer, AT(sending.frames),
     0, 1e15},
    {"rate", "HZ", "frames per second; 0 is as fast as they are taken", "30", read_number,
     AT(sending.rate), 0, 1e9},
    {"series", "NAME", "the name of the series", NULL, read_text, AT(sending.series), 0,
     FL_MAX_NAME_BYTES},
    {"tell-beam", NULL, "give each frame the header key beam", NULL, read_switch,
     AT(sending.tells_beam)},
    {"loop", "N", "for load: render N frames once, and repeat them", NULL, read_integer,
     AT(sending.loop), 1, 10000},
    {"timeout", "SECONDS", "for each wait", "10", read_number, AT(sending.timeout_s), 0, 1e6},
    {"write-frames", "DIR", "write raw frames and their truth, and send nothing", NULL, read_text,
     AT(frames_folder), 0, 4000},
    {"write-references", "DIR", "write dark, flat and defects; send only if --input is given", NULL,
     read_text, AT(references_folder), 0, 4000},

    {.help = "Beam and scene"},
    {"scene", "KIND", "phantom, flat or dark", "phantom", read_scene, SCENE(kind)},
    {"dose", "PHOTONS", "per pixel and frame in open air", "500", read_number, AT(simulator.dose),
     0, FL_MAX_DOSE},
    {"step", "FRAME,FACTOR", "multiplies the signal from this frame on; may be repeated", NULL,
     read_step, AT(simulator.steps)},
    {"inject", "FRAME", "the arteries fill from this frame on, and empty within 30", NULL,
     read_integer, SCENE(injection), 0, 1e15},
    {"beam-off-after", "FRAME", "the last lit frame, counted from 0", NULL, read_integer,
     AT(simulator.last_lit_frame), 0, 1e15},
    {"pulse-every", "N", "only frames 0, N, 2N, ... are lit", "1", read_integer,
     AT(simulator.pulse_period), 1, 1e6},
    {"pedal", "UP,DOWN", "the beam is off from frame UP until frame DOWN; may be repeated", NULL,
     read_pause, AT(simulator.pauses)},
    {"collimator", "SHARE", "of the width and the height that is open", "1", read_number,
     SCENE(opening), 0, 1},
    {"blade-leak", "SHARE", "of the photons that get past the collimator's blades", "0.01",
     read_number, SCENE(blade_leak), 0, 1},
    {"motion", "FACTOR", "scales breathing and heartbeat", "1", read_number, SCENE(motion), 0, 4},
    {"wire-width", "PIXELS", "across the wire", "2", read_number, SCENE(wire_width), 0, 1000},
    {"wire-depth", "SHARE", "of the photons that it takes (0.4 in the phantom, else 0)", NULL,
     read_number, SCENE(wire_depth), 0, 1},
    {"wire-speed", "PIXELS", "per frame, sideways", "4", read_number, SCENE(wire_speed), 0, 1000},
    {"seed", "N", "of the noise", "1", read_integer, AT(simulator.seed), 0, 1e19},

    {.help = "Generator"},
    {"regulation", "ENDPOINT", "obey the requests at this --regulation of the daemon", NULL,
     read_regulation, GENERATOR(endpoint)},
    {"delay", "FRAMES", "a request on frame n first shows in frame n + FRAMES", "3", read_integer,
     GENERATOR(delay), 1, FL_MAX_GENERATOR_DELAY},
    {"min-dose", "PHOTONS", "the least that it gives (a 16th of --dose)", NULL, read_number,
     GENERATOR(min_dose), 0, FL_MAX_DOSE},
    {"max-dose", "PHOTONS", "the most (16 times --dose)", NULL, read_number, GENERATOR(max_dose), 0,
     FL_MAX_DOSE},
    {"request-wait", "SECONDS", "for a request that is due; then the dose is held", "1",
     read_number, GENERATOR(wait_s), 0, 10},

    {.help = "Panel"},
    {"size", "WxH", "in pixels", "1024x1024", read_size, AT(simulator.shape)},
    {"panel-seed", "N", "of the patterns and defects", "1", read_integer, PANEL(seed), 0, 1e19},
    {"sensitivity", "COUNTS", "per photon", "32", read_number, PANEL(sensitivity), 0, 65535},
    {"read-noise", "COUNTS", "its standard deviation", "6", read_number, PANEL(read_noise), 0,
     65535},
    {"offset", "COUNTS", "the dark level", "1000", read_number, PANEL(offset), 0, 65535},
    {"offset-spread", "COUNTS", "of its pattern", "120", read_number, PANEL(offset_spread), 0,
     65535},
    {"gain-spread", "SHARE", "of the gain's pattern", "0.05", read_number, PANEL(gain_spread), 0,
     1},
    {"nonlinearity", "SHARE", "the spread of the pixels' bend, at full scale", "0", read_number,
     PANEL(nonlinearity), 0, 0.1},
    {"lag", "A,B", "a term B exp(-A k) of the response k frames later; up to four", NULL, read_lag,
     AT(simulator.panel)},

    {.help = "Defects"},
    {"dead", "N", "pixels that do not respond (1 in 10000)", NULL, DEFECTS(DEAD), 1e9},
    {"over", "N", "pixels that respond too much (1 in 10000)", NULL, DEFECTS(OVER), 1e9},
    {"under", "N", "pixels that respond too little (1 in 10000)", NULL, DEFECTS(UNDER), 1e9},
    {"noisy", "N", "pixels with too much read noise (1 in 10000)", NULL, DEFECTS(NOISY), 1e9},
    {"half-columns", "N", "dead from an edge to the middle (1 in 512 columns)", NULL,
     DEFECTS(HALF_COLUMN), 1e9},
    {"cluster", "PIXELS", "of one dead patch (20)", NULL, DEFECTS(CLUSTER), 1e5},
    {"no-defects", NULL, "plant only those that are asked for", NULL, read_switch, AT(no_defects)},

    {.help = "Other"},
    {"help", NULL, "show this", NULL, read_switch, AT(help)},
    {"version", NULL, "show the version", NULL, read_switch, AT(version)},
};

void fl_sim_options_print_help(void)
{
    puts("Usage: fluorod-sim [OPTION]...\n"
         "Simulates an X-ray detector, and sends its frames to fluorod.");
    for (const struct flag *flag = flags; flag < flags + FL_COUNT(flags); flag++) {
        if (!flag->name) {
            printf("\n%s:\n", flag->help);
            continue;
        }
        const int used = printf("  --%s %s", flag->name, flag->argument ? flag->argument : "");
        printf("%*s%s", 26 - used, "", flag->help);
        if (flag->initial)
            printf(" (%s)", flag->initial);
        putchar('\n');
    }
}

static int apply(struct fl_sim_options *options, const struct flag *flag, const char *text,
                 struct fl_error *error)
{
    if (flag->read(flag, text, (char *)options + flag->offset, error) < 0)
        return fl_fail(error, -EINVAL, "--%s is '%.100s': %s", flag->name, text, error->text);
    return 0;
}

static const struct flag *find_flag(const char *word)
{
    word = strcmp(word, "-h") == 0 ? "--help" : word;
    const size_t length = strcspn(word, "=");
    for (const struct flag *flag = flags; flag < flags + FL_COUNT(flags); flag++)
        if (flag->name && length == 2 + strlen(flag->name) && strncmp(word, "--", 2) == 0 &&
            strncmp(word + 2, flag->name, length - 2) == 0)
            return flag;
    return NULL;
}

static int read_words(struct fl_sim_options *options, int argc, char **argv, struct fl_error *error)
{
    int rc = 0;
    for (int i = 1; rc == 0 && i < argc; i++) {
        const struct flag *flag = find_flag(argv[i]);
        const char *equals = strchr(argv[i], '=');
        if (!flag)
            return fl_fail(error, -EINVAL, "unknown option '%s'", argv[i]);
        if (!flag->argument && equals)
            return fl_fail(error, -EINVAL, "--%s takes no value", flag->name);
        if (flag->argument && !equals && i + 1 == argc)
            return fl_fail(error, -EINVAL, "--%s lacks its %s", flag->name, flag->argument);
        rc = apply(options, flag, equals ? equals + 1 : flag->argument ? argv[++i] : "", error);
    }
    return rc;
}

static int settle_simulator(struct fl_sim_options *options, struct fl_error *error)
{
    struct fl_simulator_spec *spec = &options->simulator;
    int64_t *defects = spec->panel.defects;
    if (spec->scene.wire_depth == UNSET)
        spec->scene.wire_depth = spec->scene.kind == FL_SCENE_PHANTOM ? PHANTOM_WIRE_DEPTH : 0;
    for (int kind = 0; kind < FL_DEFECT_CLASSES; kind++)
        if (defects[kind] == UNSET)
            defects[kind] = options->no_defects ? 0 : fl_defects_usual_count(spec->shape, kind);
    if (!fl_defects_fit(spec->shape, defects))
        return fl_fail(error, -EINVAL, "the defects take more than half of " FL_SHAPE_FORMAT,
                       FL_SHAPE_ARGS(spec->shape));
    return 0;
}

static int settle_sending(struct fl_sim_options *options, struct fl_error *error)
{
    struct fl_sending_spec *sending = &options->sending;
    for (int i = 0; sending->input_count > 1 && i < sending->input_count; i++)
        if (strstr(sending->inputs[i], "ring://"))
            return fl_fail(error, -EINVAL, "a ring cannot be one of several inputs");
    if (sending->rate > 0 && sending->rate < 1e-6)
        return fl_fail(error, -EINVAL, "--rate is %g: expected 0, or 1e-06 or more", sending->rate);
    if (options->frames_folder && (sending->input_count || sending->loop || sending->control))
        return fl_fail(error, -EINVAL, "--write-frames takes no --input, --control or --loop");
    if (options->frames_folder && sending->frames == 0)
        return fl_fail(error, -EINVAL, "--write-frames needs --frames");
    if (!sending->input_count && !options->frames_folder && !options->references_folder)
        sending->inputs[sending->input_count++] = DEFAULT_INPUT;
    return 0;
}

static int settle_generator(struct fl_sim_options *options, struct fl_error *error)
{
    struct fl_generator_spec *generator = &options->sending.generator;
    const double dose = options->simulator.dose;
    if (generator->min_dose == UNSET)
        generator->min_dose = dose / DOSE_RANGE;
    if (generator->max_dose == UNSET)
        generator->max_dose = FL_MIN(dose * DOSE_RANGE, FL_MAX_DOSE);
    if (dose < generator->min_dose || dose > generator->max_dose)
        return fl_fail(error, -EINVAL, "--dose is %g: expected %g to %g, the generator's limits",
                       dose, generator->min_dose, generator->max_dose);
    if (generator->endpoint && (options->sending.loop || !options->sending.input_count))
        return fl_fail(error, -EINVAL, "--regulation needs frames that are sent, and no --loop");
    return 0;
}

int fl_sim_options_parse(struct fl_sim_options *options, int argc, char **argv,
                         struct fl_error *error)
{
    *options = (struct fl_sim_options){
        .simulator = {.last_lit_frame = INT64_MAX,
                      .scene = {.wire_depth = UNSET, .injection = UNSET}},
        .sending.generator = {.min_dose = UNSET, .max_dose = UNSET},
    };
    for (int kind = 0; kind < FL_DEFECT_CLASSES; kind++)
        options->simulator.panel.defects[kind] = UNSET;
    for (size_t i = 0; i < FL_COUNT(flags); i++)
        if (flags[i].initial)
            apply(options, &flags[i], flags[i].initial, error);

    int rc = read_words(options, argc, argv, error);
    if (rc == 0)
        rc = settle_simulator(options, error);
    if (rc == 0)
        rc = settle_sending(options, error);
    return rc < 0 ? rc : settle_generator(options, error);
}
