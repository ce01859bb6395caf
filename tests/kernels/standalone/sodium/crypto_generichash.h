/* The kernels' one call into libsodium, which a build of them alone does not have. It serves AEZ keys that are not
 * 48 bytes long, and the tests extract those beforehand. */
#include <stddef.h>

static inline int crypto_generichash(void *out, size_t out_len, const void *in, size_t in_len, const void *key,
                                     size_t key_len)
{
    return -1;
}
