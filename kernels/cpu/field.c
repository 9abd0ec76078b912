/* Rows are summed up in parallel. The k-th largest is then sought by one thread, but only in the
 * stretches of 128 pixels whose maximum is among the k largest maxima. */
#include "kernels/ops/field.h"
#include "kernels/cpu/cpu.h"

enum {
    STRETCH = FL_FIELD_PARTIALS
};
_Static_assert(FL_MAX_SIDE / STRETCH <= FL_FIELD_PARTIALS, "a row has room for its peaks");

static struct fl_field_args args_of(const struct fl_job *job)
{
    struct fl_field_args args;
    memcpy(&args, job->args, sizeof args);
    return args;
}

static int stretches(const struct fl_field_args *args)
{
    return FL_DIVIDE_UP(args->region.x % 4 + args->region.width, STRETCH);
}

/* Returns the samples of a stretch; through `spare`, if it juts out of the region. */
static const float *stretch_at(const struct fl_field_args *args, int row, int stretch,
                               float spare[STRETCH])
{
    const float *samples = args->samples + (size_t)(args->region.y + row) * args->pitch;
    const int left = args->region.x, right = left + args->region.width;
    const int start = left / 4 * 4 + stretch * STRETCH;
    if (start >= left && start + STRETCH <= right)
        return samples + start;
    for (int i = 0, x = start; i < STRETCH; i++, x++)
        spare[i] = x >= left && x < right ? samples[x] : FL_SAMPLE_BAD;
    return spare;
}

static float greatest_lane(fl_lanes x)
{
    float greatest = x[0];
    for (int i = 1; i < FL_LANES; i++)
        greatest = FL_MAX(greatest, x[i]);
    return greatest;
}

static double add_as_tree(double partials[FL_FIELD_PARTIALS])
{
    for (int count = FL_FIELD_PARTIALS / 2; count; count /= 2)
        for (int i = 0; i < count; i++)
            partials[i] = partials[2 * i] + partials[2 * i + 1];
    return partials[0];
}

static void sum_row(const struct fl_field_args *args, int row)
{
    double partials[STRETCH] = {0};
    fl_lanes least = fl_splat(INFINITY), greatest = fl_splat(-INFINITY);
    fl_ints count = {0}, saturated = {0};

    for (int stretch = 0; stretch < stretches(args); stretch++) {
        float spare[STRETCH], terms[STRETCH];
        const float *samples = stretch_at(args, row, stretch, spare);
        fl_lanes peak = fl_splat(-INFINITY);
        for (int i = 0; i < STRETCH; i += FL_LANES) {
            const fl_lanes x = *(const fl_lanes *)(samples + i);
            const fl_mask usable = fl_abs(x) < INFINITY;
            count -= usable;
            saturated -= x == FL_SAMPLE_SATURATED;
            least = fl_min(least, fl_select(usable, x, least));
            peak = fl_max(peak, fl_select(usable, x, peak));
            *(fl_lanes *)(terms + i) = fl_select(usable, x, fl_splat(0));
        }
        for (int i = 0; i < STRETCH; i++)
            partials[i] += terms[i];
        greatest = fl_max(greatest, peak);
        if (args->k != 1)
            args->peaks[row * FL_FIELD_PARTIALS + stretch] = greatest_lane(peak);
    }

    struct fl_field_totals totals = {add_as_tree(partials), -greatest_lane(-least),
                                     greatest_lane(greatest)};
    for (int i = 0; i < FL_LANES; i++) {
        totals.count += count[i];
        totals.saturated += saturated[i];
    }
    args->rows[row] = totals;
}

static void run(const struct fl_job *job, int first, int last, void *scratch)
{
    (void)scratch;
    const struct fl_field_args args = args_of(job);
    for (int row = first; row < last; row++)
        sum_row(&args, row);
}

/* One round of a search among the peaks, or among the samples. */
struct round {
    const struct fl_field_args *args;
    int number;
    bool of_peaks;
    float low, high; /* finite */
    uint32_t bins[FL_FIELD_BINS];
};

static void count_stretch(struct round *round, int row, int stretch)
{
    float spare[STRETCH];
    const float *samples = stretch_at(round->args, row, stretch, spare);
    for (int i = 0; i < STRETCH; i += FL_LANES) {
        const fl_lanes x = *(const fl_lanes *)(samples + i);
        const fl_mask running = (x >= round->low) & (x <= round->high);
        if (fl_any(running))
            for (int lane = 0; lane < FL_LANES; lane++)
                round->bins[fl_field_digit(fl_field_key(x[lane]), round->number)] -= running[lane];
    }
}

static void count_digits(struct round *round)
{
    const struct fl_field_args *args = round->args;
    for (int row = 0; row < args->region.height; row++) {
        for (int stretch = 0; stretch < stretches(args); stretch++) {
            const float peak = args->peaks[row * FL_FIELD_PARTIALS + stretch];
            if (peak < round->low)
                continue;
            if (!round->of_peaks)
                count_stretch(round, row, stretch);
            else if (peak <= round->high)
                round->bins[fl_field_digit(fl_field_key(peak), round->number)]++;
        }
    }
}

/* Returns the k-th largest, which is known not to be below `floor`; or `floor`, if there is none.
 */
static float search(const struct fl_field_args *args, bool of_peaks, float floor)
{
    uint32_t prefix = 0, rank = args->k;
    for (int number = 0; number < FL_FIELD_ROUNDS; number++) {
        const uint32_t ceiling = FL_MIN(fl_field_ceiling(prefix, number), fl_field_key(FLT_MAX));
        struct round round = {args, number, of_peaks,
                              .low = fl_field_value(FL_MAX(prefix, fl_field_key(floor))),
                              /* -0 would let +0 in, and no sample is -0. */
                              .high = fl_field_value(ceiling - (ceiling == fl_field_key(-0.0F)))};
        count_digits(&round);

        int digit = FL_FIELD_BINS - 1;
        for (; digit >= 0 && round.bins[digit] < rank; digit--)
            rank -= round.bins[digit];
        if (digit < 0)
            return floor;
        prefix |= (uint32_t)digit << fl_field_shift(number);
    }
    return fl_field_value(prefix);
}

/* Overwrites the first places of `largest` with the fewer than k samples above the k-th. */
static void gather_above(const struct fl_field_args *args, float kth, float *largest)
{
    for (int row = 0; row < args->region.height; row++) {
        for (int stretch = 0; args->rows[row].max > kth && stretch < stretches(args); stretch++) {
            float spare[STRETCH];
            const float *samples = stretch_at(args, row, stretch, spare);
            for (int i = 0; i < STRETCH; i++)
                if (samples[i] > kth && samples[i] < FL_SAMPLE_SATURATED)
                    *largest++ = samples[i];
        }
    }
}

static void finish(const struct fl_job *job)
{
    struct fl_field_args args = args_of(job);
    struct fl_field_result *result = args.result;

    double partials[FL_FIELD_PARTIALS] = {0};
    struct fl_field_totals totals = fl_field_nothing();
    for (int row = 0; row < args.region.height; row++) {
        totals = fl_field_join(totals, args.rows[row]);
        partials[row % FL_FIELD_PARTIALS] += args.rows[row].sum;
    }
    totals.sum = add_as_tree(partials);
    result->totals = totals;
    const bool lists = args.k && args.k <= FL_FIELD_MAX_LARGEST;
    args.k = fl_field_rank(&args, totals.count);
    if (totals.count < args.k)
        return;

    result->kth = args.k == 1 ? totals.max : search(&args, false, search(&args, true, -FLT_MAX));
    if (lists) {
        for (uint32_t i = 0; i < args.k; i++)
            result->largest[i] = result->kth;
        gather_above(&args, result->kth, result->largest);
    }
}

const struct fl_cpu_kernel FL_CPU_KERNEL(field) = {.run = run, .finish = finish};
