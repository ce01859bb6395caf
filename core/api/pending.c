/* Stand-ins, so that the library links while its parts are written. */
#include "formats/formats.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

kr_status kr_admin(const char *command, const kr_options *options, kr_buf **out)
{
    return kr_fail(KR_ERR_UNSUPPORTED, "kr_admin is not built yet");
}

kr_status kr_server_start(const kr_options *options, kr_server **out)
{
    return kr_fail(KR_ERR_UNSUPPORTED, "kr_server_start is not built yet");
}

kr_status kr_server_urls(const kr_server *server, kr_buf **out)
{
    return kr_fail(KR_ERR_UNSUPPORTED, "kr_server_urls is not built yet");
}

kr_status kr_server_reload(kr_server *server, const kr_options *options)
{
    return kr_fail(KR_ERR_UNSUPPORTED, "kr_server_reload is not built yet");
}

void kr_server_free(kr_server *server)
{
}
