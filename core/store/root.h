/* The root key, and the keyring: the store's secret, wrapped by one root key or, during a change, by two. */
#ifndef KR_STORE_ROOT_H
#define KR_STORE_ROOT_H

#include "store/seal.h"

typedef struct kr_root kr_root;

typedef struct {
    const char *uri;       /* file:PATH, passphrase, pkcs11:...;object=NAME or kmip://HOST:PORT/NAME */
    const char *folder;    /* Where a relative PATH starts. */
    const char *identity;  /* The bundle folder for kmip://, or NULL. */
    const char *algorithm; /* How to use a key in a token or on a server, or NULL for the key's own way. */
    kr_span secret;        /* The passphrase or PIN, or empty. */
    kr_seal_cipher cipher;
    bool create;             /* Make the file or key if there is none. */
    const kr_root *original; /* If not NULL, a key file that is made is a copy of this key file. */
} kr_root_config;

KR_MUST_USE kr_status kr_root_open(const kr_root_config *config, kr_root **out);

/* Removes the key file, if opening it made one. Only for a root key that has certainly sealed nothing. */
void kr_root_discard(const kr_root *root);

void kr_root_free(kr_root *root);

/* Adds a slot to a keyring, which starts empty, after proving that the root key opens it again. */
KR_MUST_USE kr_status kr_root_wrap(const kr_root *root, const kr_store_keys *keys, kr_builder *keyring);

/* KR_ERR_PASSWORD if no slot is this root key's. */
KR_MUST_USE kr_status kr_root_unwrap(const kr_root *root, kr_span keyring, kr_store_keys **out);

#endif
