/** reference: calibration A JUNGFRAU's pedestals
 *
 * With the beam off, `fluorod-ctl calibrate jungfrau-pedestal --frames N` averages each pixel's
 * code over the next N frames, separately for G0, G1 and G2. The frames must get through the
 * chain, so start that with [`jungfrau`](stages.md#jungfrau).
 *
 * A frame counts for the gain that three in four of its pixels are in, and a pixel in another gain
 * is left out of it. A gain that no frame was in keeps its pedestals. So either take all three from
 * one acquisition in the detector's `pedestalmode`, or run the command once for each `gainmode`:
 * `dynamic`, `forceswitchg1` and `forceswitchg2`.
 *
 * A pixel that never reached the gain of those frames is masked. The result is refused, unless it
 * is forced, if that is so for a quarter of the pixels, or if over a tenth of the frames were in no
 * one gain, as when the beam is on.
 *
 * The reply has `gains`, with each one's `frames`, its mean `level`, and the pixels `lacking` it.
 */
#include "daemon/commands/calibrate_pedestal.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/json.h"
#include "kernels/calibration/jungfrau.h"

static int check(const struct fl_pedestal_stats *stats, const struct fl_capture *capture,
                 struct fl_error *error)
{
    int64_t frames = 0;
    for (int gain = 0; gain < FL_JUNGFRAU_GAINS; gain++) {
        frames += stats[gain].frames;
        if (stats[gain].frames && 4 * stats[gain].lacking >= fl_shape_pixels(capture->first.shape))
            return fl_fail(error, -EDOM, "%zu pixels had no data in G%d; is a module missing?",
                           stats[gain].lacking, gain);
    }
    if (10 * frames < 9 * capture->wanted)
        return fl_fail(error, -EDOM,
                       "only %" PRId64 " of %" PRId64 " frames were in one gain; is the beam on?",
                       frames, capture->wanted);
    return 0;
}

static void report(const struct fl_pedestal_stats *stats, int64_t frames, struct fl_draft *draft)
{
    json_t *gains = json_array();
    for (int gain = 0; gain < FL_JUNGFRAU_GAINS; gain++)
        json_array_append_new(
            gains, json_pack("{sI so sI}", "frames", stats[gain].frames, "level",
                             fl_json_number(stats[gain].level), "lacking",
                             (json_int_t)(stats[gain].frames ? stats[gain].lacking : 0)));
    json_object_update_new(draft->reply, json_pack("{ss sI so}", "reference",
                                                   fl_reference_names[FL_JUNGFRAU_PEDESTAL],
                                                   "frames", frames, "gains", gains));
    if (fl_jungfrau_lacking_gains(&draft->calibration))
        fl_draft_warn(draft, "not all three gains have pedestals yet; pixels in the others have no "
                             "data until frames that are forced into them are taken too");
}

int fl_calibrate_pedestal(const struct fl_capture *capture, bool force, struct fl_draft *draft,
                          struct fl_error *error)
{
    const struct fl_shape shape = capture->first.shape;
    if (fl_calibration_fits(&draft->calibration, shape, error) < 0)
        return -EDOM;

    struct fl_pedestal_stats stats[FL_JUNGFRAU_GAINS];
    struct fl_reference *pedestal = NULL;
    void *sums = malloc(fl_accumulator_bytes(shape));
    int rc = sums ? fl_accumulator_read(capture->accumulator, sums, error)
                  : fl_fail(error, -ENOMEM, "no memory for the sums of the frames");
    if (rc == 0)
        rc = fl_jungfrau_average(&pedestal, stats, sums, shape,
                                 draft->calibration.references[FL_JUNGFRAU_PEDESTAL], error);
    if (rc == 0)
        rc = fl_draft_check(draft, check(stats, capture, error), force, error);
    if (rc == 0)
        rc = fl_calibration_put(&draft->calibration, pedestal, error);
    if (rc == 0)
        report(stats, capture->wanted, draft);
    fl_reference_release(pedestal);
    free(sums);
    draft->saves = true;
    return rc;
}
