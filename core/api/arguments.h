/* The checks with which an ABI call begins. */
#ifndef KR_API_ARGUMENTS_H
#define KR_API_ARGUMENTS_H

#include "base/buf.h"

#define KR_REQUIRE(pointer) KR_TRY((pointer) != NULL ? KR_OK : kr_fail(KR_ERR_ARGUMENT, "`%s` is NULL", #pointer))

/* Also clears the output, so that it is empty after any failure. */
#define KR_REQUIRE_OUT(out) \
    do {                    \
        KR_REQUIRE(out);    \
        *(out) = 0;         \
    } while (0)

/* The bound keeps sums of lengths from wrapping. */
#define KR_REQUIRE_BYTES(data, len)                                \
    KR_TRY(((data) != NULL || (len) == 0) && (len) <= SIZE_MAX / 4 \
               ? KR_OK                                             \
               : kr_fail(KR_ERR_ARGUMENT, "`%s` is NULL, or its length is impossible", #data))

/* Ends a call that wrote JSON with the result `status`. */
static inline KR_MUST_USE kr_status kr_finish_json(kr_status status, kr_builder *json, kr_buf **out)
{
    if (status != KR_OK) {
        kr_builder_release(json);
        return status;
    }
    return kr_builder_finish(json, out);
}

#endif
