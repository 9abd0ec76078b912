/* One way to fail: return a negative errno, and leave a sentence for the person who can fix it. */
#ifndef FL_BASE_ERROR_H
#define FL_BASE_ERROR_H

#define FL_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

struct fl_error {
    /* Valid UTF-8 without control characters, whatever was quoted into it, so that it can go to
     * a log, a terminal or JSON as it is. */
    char text[512];
};

/* Words the error. `error` may be NULL, and its present text may be among the arguments. */
void fl_error_set(struct fl_error *error, const char *format, ...) FL_PRINTF(2);

/* Words the error and yields `code`. A macro, so that analysers see what is returned. */
#define fl_fail(error, code, ...) (fl_error_set(error, __VA_ARGS__), (code))

/* Puts "CONTEXT: " before an error that a callee worded. `error` may be NULL. */
void fl_error_prefix(struct fl_error *error, const char *context);

#define fl_fail_in(error, code, context) (fl_error_prefix(error, context), (code))

/* Returns from the calling function if the call fails. For those with nothing to clean up. */
#define FL_TRY(call)          \
    do {                      \
        const int rc_ = call; \
        if (rc_ < 0)          \
            return rc_;       \
    } while (0)

#endif
