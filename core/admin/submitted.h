/* What an operator hands in from elsewhere: certificates, requests for them, and their numbers. */
#ifndef KR_ADMIN_SUBMITTED_H
#define KR_ADMIN_SUBMITTED_H

#include "admin/admin.h"

/* Those of the option `certificate`; never none. */
KR_MUST_USE kr_status kr_submitted_certificates(const kr_options *options, kr_certificates **out);

/* That of the option `csr`, whose signature is not checked yet. */
KR_MUST_USE kr_status kr_submitted_request(const kr_options *options, X509_REQ **out);

/* Compares a serial number or fingerprint with ours, whatever its case and the colons or blanks that tools put in. */
bool kr_submitted_hex_is(const char *submitted, kr_span ours);

#endif
