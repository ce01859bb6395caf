#ifndef KR_PROVIDERS_OPENSSL_RSA_IMPORT_H
#define KR_PROVIDERS_OPENSSL_RSA_IMPORT_H

#include "providers/openssl/pair.h"

/* OpenSSL's name for each of RSA's numbers. */
extern const char *const kr_openssl_rsa_names[KR_PART_COUNT];

/* Checks that the numbers belong together, and works out those that a private key lacks. */
KR_MUST_USE kr_status kr_openssl_rsa_load(kr_key *key, const kr_material *material, const kr_options *options);

#endif
