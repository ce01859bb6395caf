#include "base/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[KR_ERROR_MAX];

const char *kr_version(void)
{
    return KR_VERSION;
}

const char *kr_last_error(void)
{
    return last_error;
}

/* Formats beside the old message, which may be one of the arguments. */
KR_PRINTF(1, 0) static void set_error(const char *format, va_list arguments)
{
    char message[KR_ERROR_MAX];
    if (vsnprintf(message, sizeof message, format, arguments) < 0) {
        message[0] = '\0';
    }
    memcpy(last_error, message, strlen(message) + 1);
}

void kr_set_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_error(format, arguments);
    va_end(arguments);
}

void kr_set_error_errno(const char *format, ...)
{
    int code = errno;
    char text[128];
    va_list arguments;
    va_start(arguments, format);
    set_error(format, arguments);
    va_end(arguments);
    kr_set_error("%s: %s", last_error, strerror_r(code, text, sizeof text));
    errno = code;
}
