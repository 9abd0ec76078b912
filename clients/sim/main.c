/* fluorod-sim: a simulated detector. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "clients/sim/options.h"
#include "clients/sim/saving.h"

/** reference: simulator introduction
 *
 * `fluorod-sim` stands in for a flat-panel detector. It shows a breathing chest with a beating
 * heart, arteries filled with contrast agent, and a moving wire. For measurements it has a slanted
 * edge and a rotating phantom. It also knows the true image of each frame.
 *
 * ```sh
 * fluorod-sim --write-references panel
 * fluorod --dark panel/dark.tif --flat panel/flat.tif --defects panel/defects.txt &
 * fluorod-sim --frames 300
 * ```
 *
 * The same options always give the same frames, at any `--rate`. The panel depends only on the
 * options under Panel and Defects, so the references of one run fit any scene, dose and `--seed`.
 *
 * Frames are `uint16` and numbered from 0, and `time_ns` has the time of day. SIGINT or SIGTERM
 * ends the series properly. The exit status is 0 for success, 1 for a failure and 2 for wrong
 * usage.
 *
 * Rendering a frame of 1024 x 1024 takes the following time on one core of an AMD EPYC virtual
 * machine, measured with `time fluorod-sim --loop 100 --frames 1 --blur 0`. The default blur adds
 * about 5 %. For higher rates use `--loop`, which costs one copy a frame.
 *
 * | Options | ms |
 * |---|---|
 * | The defaults | 17 |
 * | Four lag terms and `--nonlinearity` | 20 |
 * | `--dose 30` | 27 |
 * | `--scene flat --dose 5.9`, the slowest case for drawing photons | 46 |
 */

static volatile sig_atomic_t stop;

static void on_signal(int number)
{
    stop = number;
}

/* The first signal ends the series in good order, and a second one the program. */
static void catch_signals(void)
{
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static int save_references(const struct fl_sim_mode *mode, const char *folder,
                           struct fl_error *error)
{
    char own[PATH_MAX];
    snprintf(own, sizeof own, "%s/%s", folder, mode->name ? mode->name : "");
    return fl_save_references(&mode->simulator, mode->name ? own : folder, error);
}

static int run(struct fl_sim_modes *modes, const struct fl_sim_options *options,
               struct fl_error *error)
{
    for (int i = 0; options->references_folder && i < modes->count; i++)
        FL_TRY(save_references(&modes->each[i], options->references_folder, error));
    for (int64_t frame = 0; options->frames_folder && frame < options->sending.frames; frame++) {
        if (stop)
            return fl_fail(error, -EINTR, "interrupted after %" PRId64 " frames", frame);
        FL_TRY(fl_save_next_frame(&fl_sim_modes_turn_to(modes, frame)->simulator,
                                  options->frames_folder, error));
    }
    return options->sending.input_count ? fl_send_series(modes, &options->sending, &stop, error)
                                        : 0;
}

int main(int argc, char **argv)
{
    struct fl_sim_options options;
    fl_sim_options_read(&options, argc, argv);

    struct fl_error error;
    struct fl_sim_modes modes;
    catch_signals();
    int rc = fl_sim_modes_create(&modes, &options.modes, &options.simulator, &error);
    if (rc == 0)
        rc = run(&modes, &options, &error);
    fl_sim_modes_destroy(&modes);
    if (rc < 0)
        fprintf(stderr, "fluorod-sim: %s\n", error.text);
    return rc < 0;
}
