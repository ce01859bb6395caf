/* Password-based encryption: PKCS#5 (RFC 8018), scrypt (RFC 7914), the schemes of PKCS#12, and encrypted PEM. */
#ifndef KR_FORMATS_PBE_H
#define KR_FORMATS_PBE_H

#include "formats/password.h"

/* Reads the scheme's AlgorithmIdentifier from `scheme`, and decrypts `data` by it. */
KR_MUST_USE kr_status kr_pbe_decrypt(kr_span scheme, kr_span data, kr_password *password, kr_buf **out);

/* Reads the AlgorithmIdentifier of PBKDF2 or scrypt from `kdf`, and fills `cipher->key`. If `cipher->key_len` is 0,
 * the parameters set it. */
KR_MUST_USE kr_status kr_pbe_derive(kr_span *kdf, kr_password *password, kr_file_cipher *cipher);

/* RFC 7292 appendix B, by `cipher->hash`. `purpose` is 1 for a key, 2 for an IV and 3 for a MAC key. */
KR_MUST_USE kr_status kr_pkcs12_derive(const kr_file_cipher *cipher, kr_password *password, kr_span salt,
                                       uint64_t iterations, int purpose, uint8_t *out, size_t len);

/* The name of the hash in an HMAC's identifier, or NULL. */
const char *kr_pbe_hmac_hash(kr_span oid);

/* From EncryptedPrivateKeyInfo to PKCS#8, and back with PBKDF2-HMAC-SHA256 and AES-256-CBC. */
KR_MUST_USE kr_status kr_pkcs8_decrypt(kr_span der, kr_password *password, kr_buf **out);
KR_MUST_USE kr_status kr_pkcs8_encrypt(kr_span pkcs8, kr_span password, kr_builder *der);

/* `dek_info` is the value of the header of that name (RFC 1423). */
KR_MUST_USE kr_status kr_legacy_pem_decrypt(kr_span dek_info, kr_span data, kr_password *password, kr_buf **out);

#endif
