#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"

enum { LONGEST_MESSAGE = 4000 };

static size_t write_prefix(char *line, size_t size, kr_log_level level)
{
    static const char *const names[] = {"", "error", "warning", "info", "debug"};
    time_t now = time(NULL);
    struct tm utc;
    size_t len = strftime(line, size, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &utc));
    return len + (size_t)snprintf(line + len, size - len, " %s ", names[level]);
}

void kr_log(const kr_logger *logger, kr_log_level level, const char *format, ...)
{
    if (logger == NULL || level > logger->level) {
        return;
    }
    char message[LONGEST_MESSAGE] = "", line[4 * LONGEST_MESSAGE + 64];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    size_t len = write_prefix(line, sizeof line, level);
    kr_span rest = kr_span_text(message);
    bool utf8 = kr_is_utf8(rest);
    for (uint8_t c; kr_read_u8(&rest, &c);) {
        bool c1_control = c == 0xc2 && rest.len > 0 && rest.data[0] < 0xa0;
        utf8 = utf8 && !c1_control;
        if (c < 0x20 || c == 0x7f || (c >= 0x80 && !utf8)) {
            len += (size_t)snprintf(line + len, sizeof line - len, "\\x%02x", c);
        } else {
            line[len++] = (char)c;
        }
    }
    line[len++] = '\n';
    /* One write, so that threads' lines do not mix. */
    while (write(STDERR_FILENO, line, len) < 0 && errno == EINTR) {
    }
}
