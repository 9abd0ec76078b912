#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

void fl_error_set(struct fl_error *error, const char *format, ...)
{
    if (!error)
        return;

    char raw[sizeof error->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    fl_text_printable(error->text, sizeof error->text, raw);
}

void fl_error_prefix(struct fl_error *error, const char *context)
{
    if (error)
        fl_error_set(error, "%s: %s", context, error->text);
}
