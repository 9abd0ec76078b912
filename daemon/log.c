#include "daemon/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/text.h"

/* systemd names the stream that it has connected to the journal, and reads a "<N>" from it. */
static bool goes_to_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat own;
    if (!stream || fstat(fileno(stderr), &own) < 0)
        return false;
    char *end;
    return strtoull(stream, &end, 10) == own.st_dev && *end == ':' &&
           strtoull(end + 1, NULL, 10) == own.st_ino;
}

void fl_log(enum fl_log_level level, const char *format, ...)
{
    char raw[2048], line[sizeof raw];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    fl_text_printable(line, sizeof line, raw);

    const char *label = level == FL_LOG_ERROR     ? "error: "
                        : level == FL_LOG_WARNING ? "warning: "
                                                  : "";
    if (goes_to_journal())
        fprintf(stderr, "<%d>%s\n", level, line);
    else
        fprintf(stderr, "fluorod: %s%s\n", label, line);
}
