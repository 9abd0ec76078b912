/* For given rates the amplitudes are a linear fit, so only the rates are searched for: by
 * Levenberg and Marquardt's method on their logarithms, adding one term at a time. */
#include "kernels/calibration/exponentials.h"

#include <math.h>

#include "base/common.h"

/* By how much a parameter must raise twice the log-likelihood. Chance does that once in 600. */
#define PARAMETER_COST 10.0
#define LEAST_RATE_RATIO 1.3

enum {
    MOST_COLUMNS = 2 * FL_MAX_LAG_TERMS + 1,
    STARTS = 24,
    MOST_STEPS = 60,
};

struct decay_curve {
    const float *values;
    int count, known;
    double least_variance; /* that rounding may leave */
};

static double slowest_rate(const struct decay_curve *curve)
{
    return 0.3 / curve->count;
}

/* Gauss's elimination, which needs no pivots for normal equations. The last column is the right
 * side, and becomes the solution. */
static void solve(double matrix[MOST_COLUMNS][MOST_COLUMNS + 1], int size)
{
    for (int i = 0; i < size; i++) {
        for (int j = size; j >= i; j--)
            matrix[i][j] /= matrix[i][i];
        for (int row = 0; row < size; row++)
            for (int j = size; row != i && j >= i; j--)
                matrix[row][j] -= matrix[row][i] * matrix[i][j];
    }
}

/* Fits the terms, the offset, and with a `damping` above 0 the terms' derivatives by the logarithms
 * of their rates. `solution` gets the factors in that order. */
static void regress(const struct decay_curve *curve, const struct fl_exponentials *model,
                    double damping, double solution[MOST_COLUMNS])
{
    const int linear = model->terms + model->has_offset;
    const int size = linear + (damping > 0 ? model->terms : 0);
    double matrix[MOST_COLUMNS][MOST_COLUMNS + 1] = {0}, columns[MOST_COLUMNS + 1] = {0};
    for (int k = 0; k < curve->count; k++) {
        if (isnan(curve->values[k]))
            continue;
        columns[model->terms] = 1;
        for (int i = 0; i < model->terms; i++) {
            const double exponent = -model->rates[i] * k;
            columns[i] = exponent > -50 ? exp(exponent) : 0;
            columns[linear + i] = exponent * columns[i];
        }
        columns[size] = curve->values[k];
        for (int i = 0; i < size; i++)
            for (int j = 0; j <= size; j++)
                matrix[i][j] += columns[i] * columns[j];
    }
    for (int i = linear; i < size; i++)
        matrix[i][i] *= 1 + damping;
    solve(matrix, size);
    for (int i = 0; i < size; i++)
        solution[i] = matrix[i][size];
}

/* Gives the model all but its rates. The residual is NaN if two of them are the same. */
static void fit_amplitudes(const struct decay_curve *curve, struct fl_exponentials *model)
{
    double solution[MOST_COLUMNS] = {0}, squares = 0;
    regress(curve, model, 0, solution);
    for (int i = 0; i < model->terms; i++)
        model->amplitudes[i] = solution[i];
    model->offset = model->has_offset ? solution[model->terms] : 0;

    for (int k = 0; k < curve->count; k++) {
        double rest = curve->values[k] - model->offset;
        for (int i = 0; i < model->terms; i++)
            rest -= model->amplitudes[i] * exp(fmax(-model->rates[i] * k, -50));
        squares += isnan(curve->values[k]) ? 0 : rest * rest;
    }
    model->residual = sqrt(squares / curve->known);
}

static void refine(const struct decay_curve *curve, struct fl_exponentials *model)
{
    double damping = 1e-4;
    for (int step = 0; step < MOST_STEPS && damping < 1e3; step++) {
        double solution[MOST_COLUMNS] = {0};
        regress(curve, model, damping, solution);
        struct fl_exponentials next = *model;
        for (int i = 0; i < model->terms; i++) {
            const double change = solution[model->terms + model->has_offset + i] / solution[i];
            next.rates[i] = FL_CLAMP(model->rates[i] * exp(fmin(fmax(change, -1), 1)),
                                     slowest_rate(curve), FL_FASTEST_RATE);
        }
        fit_amplitudes(curve, &next);
        const double gain = 1 - next.residual / model->residual;
        if (gain > 0)
            *model = next;
        if (fabs(gain) < 1e-7)
            return;
        damping = gain > 0 ? fmax(damping / 10, 1e-12) : damping * 10;
    }
}

static struct fl_exponentials with_term(const struct decay_curve *curve,
                                        struct fl_exponentials model, double rate)
{
    int at = model.terms++;
    for (; at > 0 && model.rates[at - 1] < rate; at--)
        model.rates[at] = model.rates[at - 1];
    model.rates[at] = rate;
    fit_amplitudes(curve, &model);
    return model;
}

static bool is_sound(const struct fl_exponentials *model)
{
    bool sound = isfinite(model->residual);
    for (int i = 0; i < model->terms; i++)
        sound &= model->amplitudes[i] > 0 &&
                 (i == 0 || model->rates[i - 1] >= LEAST_RATE_RATIO * model->rates[i]);
    return sound;
}

/* Returns false if there is no sound model with another term. */
static bool add_term(const struct decay_curve *curve, struct fl_exponentials *model)
{
    struct fl_exponentials best = {.residual = INFINITY};
    for (int i = 0; i < STARTS; i++) {
        const double span = FL_FASTEST_RATE / slowest_rate(curve);
        const struct fl_exponentials start =
            with_term(curve, *model, slowest_rate(curve) * pow(span, (i + 0.5) / STARTS));
        if (is_sound(&start) && start.residual < best.residual)
            best = start;
    }
    refine(curve, &best);
    *model = best;
    return model->terms && is_sound(model);
}

static double cost_of(const struct decay_curve *curve, const struct fl_exponentials *model)
{
    return curve->known * log(model->residual * model->residual + curve->least_variance) +
           PARAMETER_COST * (2 * model->terms + model->has_offset);
}

/* Without noise, whole counts fall in steps, which no term is to explain. */
static struct decay_curve curve_of(const float *values, int count)
{
    struct decay_curve curve = {values, count};
    double largest = 0, least_step = INFINITY;
    int ties = 0;
    for (int k = 0; k < count; k++) {
        const double step = k ? fabs((double)values[k] - values[k - 1]) : NAN;
        curve.known += !isnan(values[k]);
        largest = fmax(largest, fabsf(values[k]));
        ties += step == 0;
        least_step = step > 0 ? fmin(least_step, step) : least_step;
    }
    const bool has_steps = 4 * ties > count && least_step <= 1;
    const double rounding = fmax(has_steps ? least_step / 2 : 0, 1e-6 * largest);
    curve.least_variance = fmax(rounding * rounding, 1e-200);
    return curve;
}

struct fl_exponentials fl_exponentials_fit(const float *values, int count)
{
    const struct decay_curve curve = curve_of(values, count);
    struct fl_exponentials best = {.residual = INFINITY};
    for (int offsets = 0; offsets <= 1; offsets++) {
        struct fl_exponentials model = {.has_offset = offsets};
        fit_amplitudes(&curve, &model);
        do {
            if (cost_of(&curve, &model) < cost_of(&curve, &best))
                best = model;
        } while (model.terms < FL_MAX_LAG_TERMS && 4 * (model.terms + 1) <= curve.known &&
                 add_term(&curve, &model));
    }
    return best;
}
