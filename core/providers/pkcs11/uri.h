/* RFC 7512 URIs, and the PIN that comes with one. No message here quotes a value of the URI's query. */
#ifndef KR_PROVIDERS_PKCS11_URI_H
#define KR_PROVIDERS_PKCS11_URI_H

#include "base/options.h"
#include "providers/pkcs11/module.h"

bool kr_is_pkcs11_uri(const char *text);

/* Stricter than p11-kit, which passes over attributes that are unknown or repeated. The caller frees `*out`
 * whatever the result. */
KR_MUST_USE kr_status kr_uri_parse(const char *text, P11KitUri **out);
void kr_uri_free(P11KitUri *uri);

/* Needs the right to call the slot's module. */
bool kr_uri_matches_slot(P11KitUri *uri, const kr_slot *slot);

#define KR_ANY_CLASS CK_UNAVAILABLE_INFORMATION

/* Which objects are meant. A span whose `data` is NULL matches anything. */
typedef struct {
    CK_OBJECT_CLASS class;
    kr_span id, label;
} kr_selector;

/* It borrows from `uri`. */
kr_selector kr_uri_selector(P11KitUri *uri);

/* Takes the PIN out of the URI, or from the option `pin`, or else from KEYRAIL_PIN. NULL if there is none. */
KR_MUST_USE kr_status kr_uri_take_pin(P11KitUri *uri, const kr_options *options, kr_buf **pin);

/* A URI that selects this token. */
void kr_add_token_uri(kr_builder *text, const kr_slot *slot);

#endif
