/* HOST:PORT, as users write it and as logs show it. */
#ifndef KR_NET_ADDRESS_H
#define KR_NET_ADDRESS_H

#include <netdb.h>
#include <sys/socket.h>

#include "base/span.h"
#include "base/status.h"

typedef struct {
    char host[256]; /* An IPv6 address is kept without its brackets. */
    uint16_t port;
} kr_address;

enum { KR_ADDRESS_TEXT_MAX = 272, KR_PORT_REQUIRED = -1 };

/* Reads HOST, HOST:PORT or [IPV6]:PORT. */
KR_MUST_USE kr_status kr_address_parse(kr_span text, int default_port, kr_address *out);

/* Returns `text`. */
const char *kr_address_format(const kr_address *address, char text[KR_ADDRESS_TEXT_MAX]);

/* The caller frees the list with freeaddrinfo. */
KR_MUST_USE kr_status kr_address_resolve(const kr_address *address, struct addrinfo **out);

kr_address kr_address_of_socket(const struct sockaddr_storage *socket_address);

/* "localhost", or a literal in 127.0.0.0/8 or ::1. It never asks a resolver. */
bool kr_address_is_loopback(const kr_address *address);

#endif
