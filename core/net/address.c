#include "net/address.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "base/text.h"

static bool is_host(kr_span host, bool bracketed)
{
    for (size_t i = 0; i < host.len; i++) {
        uint8_t c = host.data[i], letter = c | 0x20;
        bool plain = (c >= '0' && c <= '9') || (letter >= 'a' && letter <= 'z') || c == '.' || c == '-' || c == '_';
        if (!plain && !(bracketed && (c == ':' || c == '%'))) {
            return false;
        }
    }
    return host.len > 0;
}

static bool split(kr_span text, kr_span *host, kr_span *port)
{
    bool bracketed = kr_read_prefix(&text, KR_LITERAL("["));
    size_t len = 0;
    while (len < text.len && text.data[len] != (bracketed ? ']' : ':')) {
        len++;
    }
    if (!kr_read_span(&text, len, host) || !is_host(*host, bracketed) ||
        (bracketed && !kr_read_prefix(&text, KR_LITERAL("]")))) {
        return false;
    }
    bool has_port = kr_read_prefix(&text, KR_LITERAL(":"));
    *port = text;
    return has_port == (text.len > 0);
}

kr_status kr_address_parse(kr_span text, int default_port, kr_address *out)
{
    kr_span host, port;
    uint64_t number = (uint64_t)default_port;
    *out = (kr_address){0};
    if (text.len > 0 && memchr(text.data, '@', text.len) != NULL) { /* Not shown: it may hold a password. */
        return kr_fail(KR_ERR_ARGUMENT, "an address cannot hold a user name or password");
    }
    if (!split(text, &host, &port) || host.len >= sizeof out->host || (port.len > 0 && !kr_parse_u64(port, &number)) ||
        number > UINT16_MAX) {
        return kr_fail(KR_ERR_ARGUMENT, "\"%.*s\" is not HOST:PORT or [IPV6]:PORT, with a port up to 65535",
                       KR_SPAN_ARGS(text));
    }
    kr_span_copy(out->host, host);
    out->port = (uint16_t)number;
    return KR_OK;
}

const char *kr_address_format(const kr_address *address, char text[KR_ADDRESS_TEXT_MAX])
{
    bool ipv6 = strchr(address->host, ':') != NULL;
    (void)snprintf(text, KR_ADDRESS_TEXT_MAX, ipv6 ? "[%s]:%u" : "%s:%u", address->host, (unsigned)address->port);
    return text;
}

kr_status kr_address_resolve(const kr_address *address, struct addrinfo **out)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    char port[8];
    (void)snprintf(port, sizeof port, "%u", (unsigned)address->port);
    int code = getaddrinfo(address->host, port, &hints, out);
    if (code != 0) {
        *out = NULL;
        return kr_fail(KR_ERR_UNAVAILABLE, "cannot resolve \"%s\": %s", address->host, gai_strerror(code));
    }
    return KR_OK;
}

kr_address kr_address_of_socket(const struct sockaddr_storage *socket_address)
{
    kr_address address = {0};
    if (socket_address->ss_family == AF_INET6) {
        const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)socket_address;
        inet_ntop(AF_INET6, &v6->sin6_addr, address.host, sizeof address.host);
        address.port = ntohs(v6->sin6_port);
    } else {
        const struct sockaddr_in *v4 = (const struct sockaddr_in *)socket_address;
        inet_ntop(AF_INET, &v4->sin_addr, address.host, sizeof address.host);
        address.port = ntohs(v4->sin_port);
    }
    return address;
}

bool kr_address_is_loopback(const kr_address *address)
{
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, address->host, &v4) == 1) {
        return ntohl(v4.s_addr) >> 24 == 127;
    }
    if (inet_pton(AF_INET6, address->host, &v6) == 1) {
        return IN6_IS_ADDR_LOOPBACK(&v6);
    }
    return kr_span_is_caseless(kr_span_text(address->host), "localhost");
}
