/* fluorod-sim: a simulated detector. */
#include <errno.h>
#include <inttypes.h>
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
 * machine, measured with `time fluorod-sim --loop 100 --frames 1`. For higher rates use `--loop`,
 * which costs one copy a frame.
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

static int run(struct fl_simulator *simulator, const struct fl_sim_options *options,
               struct fl_error *error)
{
    int rc = 0;
    if (options->references_folder)
        rc = fl_save_references(simulator, options->references_folder, error);
    while (rc == 0 && options->frames_folder && simulator->frame < options->sending.frames)
        rc = stop ? fl_fail(error, -EINTR, "interrupted after %" PRId64 " frames", simulator->frame)
                  : fl_save_next_frame(simulator, options->frames_folder, error);
    if (rc == 0 && options->sending.input_count)
        rc = fl_send_series(simulator, &options->sending, &stop, error);
    return rc;
}

int main(int argc, char **argv)
{
    struct fl_sim_options options;
    fl_sim_options_read(&options, argc, argv);

    struct fl_error error;
    struct fl_simulator simulator;
    catch_signals();
    int rc = fl_simulator_create(&simulator, &options.simulator, &error);
    if (rc == 0)
        rc = run(&simulator, &options, &error);
    fl_simulator_destroy(&simulator);
    if (rc < 0)
        fprintf(stderr, "fluorod-sim: %s\n", error.text);
    return rc < 0;
}
