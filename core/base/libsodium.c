#include "base/libsodium.h"

#include <sodium.h>
#include <stdatomic.h>

kr_status kr_libsodium_start(void)
{
    static atomic_bool started;
    if (!started) {
        if (sodium_init() < 0) {
            return kr_fail(KR_ERR_PROVIDER, "libsodium failed to start");
        }
        started = true;
    }
    return KR_OK;
}
