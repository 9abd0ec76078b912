#include "clients/sim/options.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/common.h"
#include "base/flags.h"
#include "base/text.h"
#include "proto/wire/address.h"
#include "proto/wire/header.h"

#define DEFAULT_INPUT "tcp://127.0.0.1:5555"
#define PHANTOM_WIRE_DEPTH 0.4
#define DOSE_RANGE 16
#define UNSET (-1) /* of a value whose default depends on others */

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

static int set_size(const struct fl_flag *flag, void *field, const char *text,
                    struct fl_error *error)
{
    double width, height;
    if (!parse_pair(text, "xX", &width, &height) || !is_side(width) || !is_side(height))
        return fl_flag_refuse(error, text, "WIDTHxHEIGHT, each from 1 to %d", FL_MAX_SIDE);
    *(struct fl_shape *)field = (struct fl_shape){(int32_t)width, (int32_t)height};
    return 0;
}

static int set_lag(const struct fl_flag *flag, void *field, const char *text,
                   struct fl_error *error)
{
    struct fl_panel_spec *panel = field;
    struct fl_lag_term term;
    if (panel->lag_terms == FL_MAX_LAG_TERMS)
        return fl_fail(error, -EINVAL, "there can be at most %d terms", FL_MAX_LAG_TERMS);
    if (!parse_pair(text, ",", &term.rate, &term.share) || term.rate <= 0 || term.share < 0 ||
        term.share > 1)
        return fl_flag_refuse(error, text, "A,B with A above 0 and B from 0 to 1");
    panel->lag[panel->lag_terms++] = term;
    return 0;
}

static int set_mode(const struct fl_flag *flag, void *field, const char *text,
                    struct fl_error *error)
{
    return fl_sim_mode_parse(field, text, error);
}

static int set_pan(const struct fl_flag *flag, void *field, const char *text,
                   struct fl_error *error)
{
    struct fl_pan *pan = field;
    if (!parse_pair(text, ",", &pan->x, &pan->y) || fabs(pan->x) > 1000 || fabs(pan->y) > 1000)
        return fl_flag_refuse(error, text, "X,Y, each from -1000 to 1000");
    return 0;
}

static int set_step(const struct fl_flag *flag, void *field, const char *text,
                    struct fl_error *error)
{
    struct fl_signal_steps *steps = field;
    struct fl_signal_step step;
    if (steps->count == FL_MAX_SIGNAL_STEPS)
        return fl_fail(error, -EINVAL, "there can be at most %d steps", FL_MAX_SIGNAL_STEPS);
    if (!parse_pair(text, ",", &step.frame, &step.factor) || step.frame < 0 || step.factor < 1e-6 ||
        step.factor > 1e6)
        return fl_flag_refuse(error, text, "FRAME,FACTOR with a FACTOR from 1e-06 to 1e+06");
    steps->each[steps->count++] = step;
    return 0;
}

static int set_pause(const struct fl_flag *flag, void *field, const char *text,
                     struct fl_error *error)
{
    struct fl_pauses *pauses = field;
    struct fl_pause pause;
    if (pauses->count == FL_MAX_PAUSES)
        return fl_fail(error, -EINVAL, "there can be at most %d pauses", FL_MAX_PAUSES);
    if (!parse_pair(text, ",", &pause.lifted, &pause.pressed) || pause.lifted < 0 ||
        pause.pressed <= pause.lifted)
        return fl_flag_refuse(error, text, "two frames UP,DOWN with DOWN the later one");
    pauses->each[pauses->count++] = pause;
    return 0;
}

static int set_regulation(const struct fl_flag *flag, void *field, const char *text,
                          struct fl_error *error)
{
    struct fl_endpoint endpoint;
    *(const char **)field = text;
    return fl_endpoint_parse(&endpoint, text, FL_REGULATION, error);
}

static int set_input(const struct fl_flag *flag, void *field, const char *text,
                     struct fl_error *error)
{
    struct fl_sending_spec *sending = field;
    struct fl_endpoint endpoint;
    if (sending->input_count == FL_MAX_SIM_INPUTS)
        return fl_fail(error, -EINVAL, "there can be at most %d inputs", FL_MAX_SIM_INPUTS);
    sending->inputs[sending->input_count++] = text;
    return fl_endpoint_parse(&endpoint, text, FL_INPUT, error);
}

static int set_control(const struct fl_flag *flag, void *field, const char *text,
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
#define DEFECTS(kind) fl_flag_set_int64, PANEL(defects[FL_DEFECT_##kind]), NULL, 0

static const char *const scene_names[] = {
    [FL_SCENE_PHANTOM] = "phantom", [FL_SCENE_FLAT] = "flat", [FL_SCENE_DARK] = "dark",
    [FL_SCENE_EDGE] = "edge",       [FL_SCENE_TOMO] = "tomo", NULL};

static const struct fl_flag flags[] = {
    {.help = "Where frames go"},
    {"input", "ENDPOINT", "as the daemon's, or ring://PATH (" DEFAULT_INPUT ")", set_input,
     AT(sending), .traits = FL_FLAG_REPEATS},
    {"control", "ADDRESS", "ask the daemon there for proof of delivery", set_control,
     AT(sending.control)},
    {"frames", "N", "how many frames to make; 0 goes on until interrupted (0, or one scan of tomo)",
     fl_flag_set_int64, AT(sending.frames), NULL, 0, 1e15},
    {"rate", "HZ", "frames per second; 0 is as fast as they are taken", fl_flag_set_double,
     AT(sending.rate), "30", 0, 1e9},
    {"series", "NAME", "the name of the series", fl_flag_set_text, AT(sending.series), NULL, 0,
     FL_MAX_NAME_BYTES},
    {"tell-beam", NULL, "give each frame the header key beam", fl_flag_set_switch,
     AT(sending.tells_beam)},
    {"loop", "N", "for load: render N frames once, and repeat them", fl_flag_set_int64,
     AT(sending.loop), NULL, 1, 10000},
    {"timeout", "SECONDS", "the longest wait for the daemon", fl_flag_set_double,
     AT(sending.timeout_s), "10", 0, 1e6},
    {"write-frames", "DIR", "write raw frames and their truth, and send nothing", fl_flag_set_text,
     AT(frames_folder), NULL, 0, 4000},
    {"write-references", "DIR", "write dark, flat and defects; send only if --input is given",
     fl_flag_set_text, AT(references_folder), NULL, 0, 4000},

    {.help = "Beam and scene"},
    {"scene", "KIND", "phantom, flat, dark, edge or tomo", fl_flag_set_choice, SCENE(kind),
     "phantom", .choices = scene_names},
    {"dose", "PHOTONS", "photons per pixel and frame in open air", fl_flag_set_double,
     AT(simulator.dose), "500", 0, FL_MAX_DOSE},
    {"step", "FRAME,FACTOR", "multiplies the signal from this frame on", set_step,
     AT(simulator.steps), .traits = FL_FLAG_REPEATS},
    {"inject", "FRAME", "the arteries fill from this frame on, and empty within 30",
     fl_flag_set_int64, SCENE(injection), NULL, 0, 1e15},
    {"beam-off-after", "FRAME", "the last lit frame, counted from 0", fl_flag_set_int64,
     AT(simulator.last_lit_frame), NULL, 0, 1e15},
    {"pulse-every", "N", "only frames 0, N, 2N, ... are lit", fl_flag_set_int64,
     AT(simulator.pulse_period), "1", 1, 1e6},
    {"pedal", "UP,DOWN", "the beam is off from frame UP until frame DOWN", set_pause,
     AT(simulator.pauses), .traits = FL_FLAG_REPEATS},
    {"collimator", "SHARE", "the share of the width and height that is open", fl_flag_set_double,
     SCENE(opening), "1", 0, 1},
    {"blade-leak", "SHARE",
     "the share of photons that get past the collimator's blades, or the edge", fl_flag_set_double,
     SCENE(blade_leak), "0.01", 0, 1},
    {"motion", "FACTOR", "scales breathing and heartbeat", fl_flag_set_double, SCENE(motion), "1",
     0, 4},
    {"pan", "X,Y", "how many pixels the table moves in each frame, right and down", set_pan,
     SCENE(pan), "0,0"},
    {"wire-width", "PIXELS", "the wire's width", fl_flag_set_double, SCENE(wire_width), "2", 0,
     1000},
    {"wire-depth", "SHARE",
     "the share of photons that the wire absorbs (0.4 in the phantom, else 0)", fl_flag_set_double,
     SCENE(wire_depth), NULL, 0, 1},
    {"wire-speed", "PIXELS", "how far the wire moves sideways in each frame", fl_flag_set_double,
     SCENE(wire_speed), "4", 0, 1000},
    {"edge-angle", "DEGREES", "by how much the edge is turned from upright", fl_flag_set_double,
     SCENE(edge_angle_deg), "2.5", -180, 180},
    {"seed", "N", "the seed of the noise", fl_flag_set_int64, AT(simulator.seed), "1", 0, 1e19},

    {.help = "The scan of --scene tomo"},
    {"darks", "N", "the darks with which it begins", fl_flag_set_int64, SCENE(scan.darks), "10", 0,
     1e6},
    {"flats", "N", "the flats that follow them", fl_flag_set_int64, SCENE(scan.flats), "10", 0,
     1e6},
    {"projections", "N", "the views of the phantom", fl_flag_set_int64, SCENE(scan.projections),
     "180", 1, 1e6},
    {"arc", "DEGREES", "how far the phantom turns during them", fl_flag_set_double,
     SCENE(scan.arc_deg), "180", -3600, 3600},

    {.help = "Generator"},
    {"regulation", "ENDPOINT", "obey the requests at this --regulation of the daemon",
     set_regulation, GENERATOR(endpoint)},
    {"delay", "FRAMES", "a request on frame n first shows in frame n + FRAMES", fl_flag_set_int64,
     GENERATOR(delay), "3", 1, FL_MAX_GENERATOR_DELAY},
    {"min-dose", "PHOTONS", "the generator's lowest dose (a 16th of --dose)", fl_flag_set_double,
     GENERATOR(min_dose), NULL, 0, FL_MAX_DOSE},
    {"max-dose", "PHOTONS", "its highest dose (16 times --dose)", fl_flag_set_double,
     GENERATOR(max_dose), NULL, 0, FL_MAX_DOSE},
    {"request-wait", "SECONDS", "how long a frame waits for its request before the dose is held",
     fl_flag_set_double, GENERATOR(wait_s), "1", 0, 10},

    {.help = "Panel"},
    {"size", "WxH", "the frame's width and height in pixels", set_size, AT(simulator.shape),
     "1024x1024"},
    {"mode", "NAME[,KEY=VALUE]...",
     "a mode that frames name; several take turns. Keys: frames, bin, dose, pulse-every", set_mode,
     AT(modes), .traits = FL_FLAG_REPEATS},
    {"panel-seed", "N", "the seed of the patterns and defects", fl_flag_set_int64, PANEL(seed), "1",
     0, 1e19},
    {"blur", "PIXELS", "the sigma of the scintillator's blur; 0 leaves the noise white",
     fl_flag_set_double, PANEL(blur), "0.7", 0, FL_MAX_SCINTILLATOR_BLUR},
    {"sensitivity", "COUNTS", "counts per photon", fl_flag_set_double, PANEL(sensitivity), "32", 0,
     65535},
    {"read-noise", "COUNTS", "the standard deviation of the read noise", fl_flag_set_double,
     PANEL(read_noise), "6", 0, 65535},
    {"offset", "COUNTS", "the dark level", fl_flag_set_double, PANEL(offset), "1000", 0, 65535},
    {"offset-spread", "COUNTS", "the standard deviation of the dark's pattern", fl_flag_set_double,
     PANEL(offset_spread), "120", 0, 65535},
    {"gain-spread", "SHARE", "the standard deviation of the gain's pattern", fl_flag_set_double,
     PANEL(gain_spread), "0.05", 0, 1},
    {"nonlinearity", "SHARE",
     "how much the pixels' responses bend at full scale, as a standard deviation",
     fl_flag_set_double, PANEL(nonlinearity), "0", 0, 0.1},
    {"lag", "A,B", "a term B exp(-A k) of the response k frames later, of up to four", set_lag,
     AT(simulator.panel), .traits = FL_FLAG_REPEATS},

    {.help = "Defects"},
    {"dead", "N", "pixels that do not respond (1 in 10000)", DEFECTS(DEAD), 1e9},
    {"over", "N", "pixels that respond too much (1 in 10000)", DEFECTS(OVER), 1e9},
    {"under", "N", "pixels that respond too little (1 in 10000)", DEFECTS(UNDER), 1e9},
    {"noisy", "N", "pixels with too much read noise (1 in 10000)", DEFECTS(NOISY), 1e9},
    {"half-columns", "N", "columns that are dead from an edge to the middle (1 in 512)",
     DEFECTS(HALF_COLUMN), 1e9},
    {"cluster", "PIXELS", "the size of one dead area (20)", DEFECTS(CLUSTER), 1e5},
    {"no-defects", NULL, "plant only the defects that other flags ask for", fl_flag_set_switch,
     AT(no_defects)},
    {0},
};

static int check_defects(struct fl_simulator_spec spec, struct fl_error *error)
{
    if (fl_defects_fit(spec.shape, spec.panel.defects))
        return 0;
    return fl_fail(error, -EINVAL, "the defects take more than half of " FL_SHAPE_FORMAT,
                   FL_SHAPE_ARGS(spec.shape));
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
    for (int i = 0; i < options->modes.count; i++)
        FL_TRY(check_defects(fl_sim_mode_apply(&options->modes.each[i], spec), error));
    return check_defects(*spec, error);
}

static int settle_sending(struct fl_sim_options *options, struct fl_error *error)
{
    struct fl_sending_spec *sending = &options->sending;
    const struct fl_scene_spec *scene = &options->simulator.scene;
    if (sending->frames == UNSET)
        sending->frames = scene->kind == FL_SCENE_TOMO ? fl_scan_frames(&scene->scan) : 0;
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
    const double dose = options->modes.count
                            ? fl_sim_mode_apply(options->modes.each, &options->simulator).dose
                            : options->simulator.dose;
    if (generator->endpoint && options->modes.count > 1)
        return fl_fail(error, -EINVAL,
                       "--regulation has one dose to change, so it takes one --mode");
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

void fl_sim_options_read(struct fl_sim_options *options, int argc, char **argv)
{
    *options = (struct fl_sim_options){
        .simulator = {.last_lit_frame = INT64_MAX,
                      .scene = {.wire_depth = UNSET, .injection = UNSET}},
        .sending = {.frames = UNSET, .generator = {.min_dose = UNSET, .max_dose = UNSET}},
    };
    for (int kind = 0; kind < FL_DEFECT_CLASSES; kind++)
        options->simulator.panel.defects[kind] = UNSET;
    fl_flags_read("Usage: fluorod-sim [OPTION]...\n"
                  "Simulates an X-ray detector, and sends its frames to fluorod.",
                  flags, options, argc, argv);

    struct fl_error error;
    if (settle_simulator(options, &error) < 0 || settle_sending(options, &error) < 0 ||
        settle_generator(options, &error) < 0)
        fl_flags_fail(error.text);
}
