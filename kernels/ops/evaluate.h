/* Ops that carry out instructions. The loops here interpret them, several lanes at a time. A kernel
 * that is compiled for a pass has them as constants, and is left with the bare arithmetic: see
 * kernels/cuda/evaluate.cuh.
 *
 * On the way, values may be infinite or NaN, as IEEE 754 has them. Which NaN differs between the
 * back ends, but no operation tells. */
#ifndef FL_KERNELS_OPS_EVALUATE_H
#define FL_KERNELS_OPS_EVALUATE_H

#include "kernels/ops/instruction.h"
#include "kernels/ops/logarithm.h"
#include "kernels/ops/voids.h"

#define FL_OPS_evaluate(POINT, NEAR, WIDE, EACH) \
    POINT(evaluate, evaluate) WIDE(evaluate_window, evaluate, FL_MAX_NEIGHBOUR, FL_MAX_NEIGHBOUR, 2)

enum {
    FL_MAX_NUMBERS = 16
};

struct fl_evaluate_args {
    const struct fl_instruction *instructions;
    const float *planes; /* one after the other */
    const float *past;   /* NaN for a pixel that has had no data */
    float *next;         /* NULL if no instruction reads the past */
    int32_t count;
    uint32_t plane_floats;
    int32_t voids;
    bool first;
    float numbers[FL_MAX_NUMBERS];
};

struct fl_evaluation {
    fl_lanes x;
    int turn; /* see fl_in_turn() */
    fl_lanes value;
    fl_lanes stack[FL_STACK_DEPTH]; /* the top is first: registers cannot be indexed */
};

FL_INLINE struct fl_evaluation fl_evaluation_start(fl_lanes x, int turn)
{
    struct fl_evaluation state;
    state.x = x;
    state.turn = turn;
    state.value = fl_in_turn(x, turn);
    FL_UNROLL
    for (int i = 0; i < FL_STACK_DEPTH; i++)
        state.stack[i] = state.value;
    return state;
}

FL_INLINE void fl_evaluation_push(struct fl_evaluation *state)
{
    FL_UNROLL
    for (int i = FL_STACK_DEPTH - 1; i > 0; i--)
        state->stack[i] = state->stack[i - 1];
    state->stack[0] = state->value;
}

FL_INLINE fl_lanes fl_evaluation_pop(struct fl_evaluation *state)
{
    const fl_lanes top = state->stack[0];
    FL_UNROLL
    for (int i = 0; i < FL_STACK_DEPTH - 1; i++)
        state->stack[i] = state->stack[i + 1];
    return top;
}

FL_INLINE fl_lanes fl_unless_nan(fl_lanes x, fl_lanes otherwise)
{
    return fl_select(fl_is_nan(x), otherwise, x);
}

/* `window` is NULL in a point op. */
FL_INLINE fl_lanes fl_operand_at(const struct fl_evaluate_args *args, struct fl_site site,
                                 const struct fl_window *window, fl_lanes x, int operand,
                                 int32_t detail)
{
    if (window && (operand == FL_FROM_NEIGHBOUR || operand == FL_FROM_SPARSE_NEIGHBOUR)) {
        const fl_lanes tap = fl_tap(*window, FL_NEIGHBOUR_DX(detail), FL_NEIGHBOUR_DY(detail));
        return operand == FL_FROM_NEIGHBOUR ? tap : fl_unless_nan(tap, x);
    }
    switch (operand) {
    case FL_FROM_LITERAL:
        return fl_from_bits(fl_splat_int(detail));
    case FL_FROM_NUMBER:
        return fl_splat(args->numbers[detail]);
    case FL_FROM_PLANE:
        return fl_load(args->planes + (size_t)detail * args->plane_floats, site);
    case FL_FROM_PREVIOUS: {
        const fl_lanes past = fl_load(args->past, site);
        return fl_select(fl_is_nan(past) | (fl_splat_int(args->first) != 0), x, past);
    }
    case FL_FROM_COLUMN:
        return fl_to_float(fl_lane_numbers() + site.x);
    case FL_FROM_ROW:
        return fl_splat((float)site.y);
    default:
        return x;
    }
}

FL_INLINE fl_lanes fl_one_where(fl_mask mask)
{
    return fl_select(mask, fl_splat(1), fl_splat(0));
}

/* fl_ln() for any x. */
FL_INLINE fl_lanes fl_ln_of_any(fl_lanes x)
{
    const fl_mask ordinary = (x > 0.0F) & (x <= FLT_MAX), tiny = x < FLT_MIN;
    const fl_lanes normal = fl_select(ordinary, fl_select(tiny, x * 0x1p24F, x), fl_splat(1));
    const fl_lanes y = fl_ln(normal) - fl_select(tiny, fl_splat(16.6355323F), fl_splat(0));
    const fl_lanes special =
        fl_select(x == 0.0F, fl_splat(-INFINITY), fl_select(x > 0.0F, x, fl_splat(NAN)));
    return fl_select(ordinary, y, special);
}

/* fl_exponential() for any x. Beyond its range, the square overflows or fades as it should. */
FL_INLINE fl_lanes fl_exponential_of_any(fl_lanes x)
{
    const fl_mask near = fl_abs(x) <= 87.0F;
    const fl_lanes half = fl_limit(fl_unless_nan(x, fl_splat(0)) * 0.5F, 87);
    const fl_lanes y = fl_exponential(fl_select(near, x, half));
    return fl_select(fl_is_nan(x), x, y * fl_select(near, fl_splat(1), y));
}

FL_INLINE fl_lanes fl_floor(fl_lanes x)
{
    const fl_lanes nearest = fl_round(x);
    return fl_select(nearest == x, x, nearest - fl_one_where(nearest > x) + 0.0F);
}

FL_INLINE fl_lanes fl_evaluation_apply(struct fl_evaluation *state, int operation, fl_lanes b)
{
    const fl_lanes a = state->value;
    switch (operation) {
    case FL_DO_LOAD:
        return b;
    case FL_DO_PUSH:
        fl_evaluation_push(state);
        return b;
    case FL_DO_ADD:
        return a + b;
    case FL_DO_SUBTRACT:
        return a - b;
    case FL_DO_SUBTRACT_FROM:
        return b - a;
    case FL_DO_MULTIPLY:
        return a * b;
    case FL_DO_DIVIDE:
    case FL_DO_DIVIDE_INTO: /* A GPU's division is long, so there is only one. */
        return (operation == FL_DO_DIVIDE ? a : b) / (operation == FL_DO_DIVIDE ? b : a);
    case FL_DO_MIN:
        return fl_select((a < b) | fl_is_nan(a), a, b);
    case FL_DO_MAX:
        return fl_select((a > b) | fl_is_nan(a), a, b);
    case FL_DO_LESS:
        return fl_one_where(a < b);
    case FL_DO_GREATER:
        return fl_one_where(a > b);
    case FL_DO_AT_MOST:
        return fl_one_where(a <= b);
    case FL_DO_AT_LEAST:
        return fl_one_where(a >= b);
    case FL_DO_EQUAL:
        return fl_one_where(a == b);
    case FL_DO_UNEQUAL:
        return fl_one_where(a != b);
    case FL_DO_WHERE:
        return fl_select(a != 0.0F, b, fl_evaluation_pop(state));
    case FL_DO_WHERE_NOT:
        return fl_select(a != 0.0F, fl_evaluation_pop(state), b);
    case FL_DO_NEGATE:
        return fl_from_bits(fl_bits(a) ^ INT32_MIN);
    case FL_DO_ABS:
        return fl_abs(a);
    case FL_DO_SQRT:
        return fl_sqrt(a);
    case FL_DO_LOG:
        return fl_ln_of_any(a);
    case FL_DO_EXP:
        return fl_exponential_of_any(a);
    default:
        return fl_floor(a);
    }
}

FL_INLINE void fl_evaluation_step(struct fl_evaluation *state, const struct fl_evaluate_args *args,
                                  struct fl_site site, const struct fl_window *window,
                                  int operation, int from, int32_t detail)
{
    const fl_lanes operand =
        from == FL_FROM_STACK
            ? fl_evaluation_pop(state)
            : fl_in_turn(fl_operand_at(args, site, window, state->x, from, detail), state->turn);
    state->value = fl_evaluation_apply(state, operation, operand);
}

FL_INLINE fl_lanes fl_evaluation_finish(const struct fl_evaluate_args *args, struct fl_site site,
                                        fl_lanes value, bool remembers)
{
    const fl_lanes y = fl_select(fl_abs(value) <= FLT_MAX, value, fl_splat(0));
    if (remembers) {
        const fl_mask is_void = fl_voids(site, args->voids);
        const fl_lanes kept = fl_load_where(is_void, args->past, site, y);
        fl_store(args->next, site,
                 fl_select(is_void & (fl_splat_int(args->first) != 0), fl_splat(NAN), kept));
    }
    return y;
}

FL_INLINE fl_lanes fl_interpret(const struct fl_evaluate_args *args, struct fl_site site,
                                const struct fl_window *window, fl_lanes x)
{
    fl_lanes values = x;
    FL_ROLLED
    for (int turn = 0; turn < FL_TURNS; turn++) {
        /* A lane that has had its turn needs its pixel no more. */
        struct fl_evaluation state = fl_evaluation_start(values, turn);
        FL_ROLLED
        for (int i = 0; i < args->count; i++) {
            const struct fl_instruction each = args->instructions[i];
            fl_evaluation_step(&state, args, site, window, each.operation, each.operand,
                               each.detail);
        }
        values = fl_after_turn(values, state.value, turn);
    }
    return fl_evaluation_finish(args, site, values, args->next);
}

FL_INLINE fl_lanes fl_evaluate(const struct fl_evaluate_args *args, struct fl_site site, fl_lanes x)
{
    return fl_interpret(args, site, (const struct fl_window *)0, x);
}

FL_INLINE fl_lanes fl_evaluate_window(const struct fl_evaluate_args *args, struct fl_site site,
                                      struct fl_window window)
{
    return fl_interpret(args, site, &window, fl_tap(window, 0, 0));
}

#endif
