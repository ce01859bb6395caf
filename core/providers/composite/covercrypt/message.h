/* Messages: encapsulation | nonce | AES-256-GCM ciphertext | tag. In bulk, the plaintext and the ciphertext are each
 * list(vec(item)), and all items repeat one encapsulation. */
#ifndef KR_PROVIDERS_COMPOSITE_COVERCRYPT_MESSAGE_H
#define KR_PROVIDERS_COMPOSITE_COVERCRYPT_MESSAGE_H

#include "providers/composite/covercrypt/key.h"

KR_MUST_USE kr_status kr_cc_ciphertext_bound(const kr_cc_key *public, const kr_message *message, size_t *size);
KR_MUST_USE kr_status kr_cc_encrypt(const kr_cc_key *public, const kr_message *message, kr_output *out);
KR_MUST_USE kr_status kr_cc_decrypt(const kr_cc_key *key, const kr_message *message, kr_output *out);

#endif
