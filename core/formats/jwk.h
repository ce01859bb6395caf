/* JSON Web Keys: RFC 7517, 7518, 8037 and 8812, and the key type AKP for the post-quantum sets. */
#ifndef KR_FORMATS_JWK_H
#define KR_FORMATS_JWK_H

#include "base/json.h"
#include "formats/formats.h"

/* Fills `out`, which starts as {0} and which the caller releases whatever the result. */
KR_MUST_USE kr_status kr_jwk_read(const kr_json *jwk, kr_key_file *out);

/* Adds the key's members to an object that the caller has opened, and may add "kid" or others to. It adds "alg" if
 * JOSE has a name for `file->algorithm` with its parameters. */
KR_MUST_USE kr_status kr_jwk_add_members(const kr_key_file *file, bool with_private, kr_builder *json);

#endif
