/* Commands over the network: both ends of the vendor operation Administer. */
#ifndef KR_ADMIN_NETWORK_H
#define KR_ADMIN_NETWORK_H

#include "admin/admin.h"
#include "kmip/item.h"

/* The options of a request. Whatever the result, the caller frees `*out`. */
KR_MUST_USE kr_status kr_admin_read_options(const kr_item *payload, kr_options **out);

/* Runs `call->command` on the server of the option `url`, and leaves the result in `call->json`. The options in `own`
 * are the command's, and the rest say how to connect. With `makes_bundle`, the key is made and the folder written
 * here, and the server only signs. */
KR_MUST_USE kr_status kr_admin_send(kr_admin_call *call, kr_names own, bool makes_bundle);

#endif
