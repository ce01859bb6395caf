/* Master, user and public keys. A key is its serialised form and an index into it, and never changes: every change
 * writes a new key and reads that, so that there is one way in, and a change that fails leaves nothing behind. */
#ifndef KR_PROVIDERS_COMPOSITE_COVERCRYPT_KEY_H
#define KR_PROVIDERS_COMPOSITE_COVERCRYPT_KEY_H

#include "model/provider.h"
#include "providers/composite/covercrypt/structure.h"

enum {
    KR_CC_ELEMENT = 32, /* A scalar, a point or a hash. */
    KR_CC_TRACERS = 2,
    KR_CC_IDENTITY = 1 + KR_CC_TRACERS * KR_CC_ELEMENT, /* As a list. */
    KR_CC_MAC_KEY = 16,
    KR_CC_KEM_PUBLIC = 800,
    KR_CC_KEM_PRIVATE = 1632,
    KR_CC_LONGEST_CHAIN = 64,
    KR_CC_LARGEST_KEY = 64 << 20,
};

#define KR_CC_KEM "ML-KEM-512"

typedef enum { KR_CC_MASTER, KR_CC_USER, KR_CC_PUBLIC } kr_cc_role;

/* One generation of a right's secret; in a public key, its public part. */
typedef struct {
    kr_span encoded; /* All of it but the status. */
    kr_cc_mode mode;
    bool active;
    kr_span element, kem;     /* x and dk, or H and ek. What the mode lacks is empty. */
    kr_key *_Atomic prepared; /* `kem`, once it has been used. */
} kr_cc_secret;

typedef struct {
    kr_span right;
    kr_cc_secret *secrets; /* Newest first. */
    size_t count;
} kr_cc_chain;

typedef struct {
    kr_cc_role role;
    kr_provider *software; /* For ML-KEM and the hashes. The handle keeps it alive. */
    kr_buf *bytes;
    kr_arena arena;

    kr_span points[KR_CC_TRACERS];
    kr_span scalars[KR_CC_TRACERS]; /* A master's t, or a user's a. */
    kr_cc_chain *chains;            /* Sorted by right. */
    size_t count;
    kr_cc_structure structure; /* A user key has none. */

    kr_span s;          /* Of a master. */
    kr_span identities; /* All that a master has issued, or a user's own; each has KR_CC_IDENTITY bytes. */
    kr_span rights;     /* The list of chains as it was written. */
    kr_span mac;        /* A master's MAC key, or a user's MAC; it may be absent. */
} kr_cc_key;

/* A private key is told to be a master's or a user's by its content. */
KR_MUST_USE kr_status kr_cc_key_read(kr_provider *software, kr_span bytes, bool is_private, kr_cc_key **out);

/* Reads what `written` holds, unless `status` is a failure; and releases the builder. */
KR_MUST_USE kr_status kr_cc_key_finish(kr_status status, kr_provider *software, kr_builder *written, bool is_private,
                                       kr_cc_key **out);
void kr_cc_key_free(kr_cc_key *key);

/* NULL if the key lacks the right. */
const kr_cc_chain *kr_cc_find_chain(const kr_cc_key *key, kr_span right);

/* The ML-KEM key of one of `key`'s secrets, which lasts as long as `key`. */
KR_MUST_USE kr_status kr_cc_prepared(const kr_cc_key *key, kr_cc_secret *secret, const kr_key **out);

/* Whether 32 bytes are a scalar from 1 up to the group's order. */
bool kr_cc_is_scalar(const uint8_t *scalar);

#endif
