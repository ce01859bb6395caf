/* Which backend serves a URI, and which one computes an algorithm. */
#ifndef KR_API_ROUTE_H
#define KR_API_ROUTE_H

#include "model/provider.h"

typedef struct {
    const kr_backend *backend;
    const kr_key_ops *key_ops; /* One of these two is set. */
    const kr_digest_ops *digest_ops;
} kr_route;

const kr_backend *kr_engine_backend(kr_engine engine);

/* "software" gives NULL. */
KR_MUST_USE kr_status kr_backend_for_uri(const char *uri, const kr_backend **out);

bool kr_provider_in_memory(const kr_provider *provider);

/* False if the provider lacks the algorithm. The route may be one that the policy forbids to compute. */
bool kr_route_find(const kr_provider *provider, const kr_algorithm *algorithm, kr_route *out);

/* The same, with an error. */
KR_MUST_USE kr_status kr_route_require(const kr_provider *provider, const kr_algorithm *algorithm, kr_route *out);

#endif
