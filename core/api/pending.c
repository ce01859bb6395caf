/* Stand-ins, so that the library links while its parts are written. */
#include "formats/formats.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

kr_status kr_admin(const char *command, const kr_options *options, kr_buf **out)
{
    return kr_fail(KR_ERR_UNSUPPORTED, "kr_admin is not built yet");
}
