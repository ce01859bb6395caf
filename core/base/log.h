/* The server's log, on standard error. The library itself never logs. */
#ifndef KR_BASE_LOG_H
#define KR_BASE_LOG_H

#include "base/status.h"

typedef enum { KR_LOG_OFF, KR_LOG_ERROR, KR_LOG_WARNING, KR_LOG_INFO, KR_LOG_DEBUG } kr_log_level;

typedef struct {
    _Atomic kr_log_level level; /* The least severe level that is written. */
} kr_logger;

/* Writes one line. Control characters are escaped, so a caller's text cannot forge another. `logger` may be NULL. */
void kr_log(const kr_logger *logger, kr_log_level level, const char *format, ...) KR_PRINTF(3, 4);

#endif
