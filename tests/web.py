"""An HTTP client for tests, on the standard library, and KMIP's JSON form in short notation."""

import base64
import http.client
import json
import socket
from types import SimpleNamespace

from support import PATIENCE

import keyrail

PLAIN = {"http.listen": "127.0.0.1:0"}
ANONYMOUS = {**PLAIN, "http.anonymous": True}


def b64(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def unb64(text):
    return base64.urlsafe_b64decode(text + "=" * (-len(text) % 4))


class Enum(str):
    pass


class Long(int):
    pass


class Date(str):
    pass


class Interval(int):
    pass


def item(tag, value):
    """A dict is a Structure, in which a list repeats a field."""
    if isinstance(value, dict):
        fields = [(name, many if isinstance(many, list) else [many]) for name, many in value.items()]
        return {"tag": tag, "value": [item(name, one) for name, many in fields for one in many]}
    types = {
        Enum: "Enumeration",
        Date: "DateTime",
        Long: "LongInteger",
        Interval: "Interval",
        str: "TextString",
        bool: "Boolean",
        int: "Integer",
    }
    if isinstance(value, bytes):
        return {"tag": tag, "type": "ByteString", "value": value.hex()}
    return {"tag": tag, "type": types[type(value)], "value": value}


def plain(node):
    """The reverse of `item`. Of a repeated field it keeps the last."""
    if isinstance(node["value"], list):
        return {child["tag"]: plain(child) for child in node["value"]}
    read = {"ByteString": bytes.fromhex, "Enumeration": Enum, "DateTime": Date}.get(node["type"])
    return read(node["value"]) if read else node["value"]


def message(operation, payload, version=(2, 1), form="json"):
    version = {"ProtocolVersionMajor": version[0], "ProtocolVersionMinor": version[1]}
    request = {
        "RequestHeader": {"ProtocolVersion": version, "BatchCount": 1},
        "BatchItem": {"Operation": Enum(operation), "RequestPayload": payload},
    }
    return keyrail.ttlv_convert(json.dumps(item("RequestMessage", request)), form)


def response(data):
    """A ResponseMessage in any encoding, as `plain` gives it."""
    return plain(json.loads(keyrail.ttlv_convert(data, "json")))


def dial(server, scheme, name="alice"):
    """A bare connection to one of the server's listeners."""
    connection = socket.create_connection(server.address(scheme), timeout=PATIENCE)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if scheme != "http":
        connection = server.tls(name).wrap_socket(connection, server_hostname="localhost")
    return server.site.cleanup.enter_context(connection)


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


def read_ttlv(connection):
    data = b""
    while len(data) < (size := 8 + int.from_bytes(data[4:8], "big") if len(data) >= 8 else 8):
        piece = connection.recv(size - len(data))
        assert piece, "the server closed the connection"
        data += piece
    return response(data)


class Web:
    """One kept-alive connection: with the certificate of `name`, with a bearer `token`, or with neither."""

    def __init__(self, server, name=None, token=None, scheme="https"):
        self.connection = http.client.HTTPConnection(*server.address(scheme))
        self.connection.sock = dial(server, scheme, name)
        self.connection.auto_open = False
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def send(self, method, path, body=None, headers=None):
        data = json.dumps(body) if isinstance(body, dict) else body
        self.connection.request(method, path, data, {**self.headers, **(headers or {})})
        reply = self.connection.getresponse()
        content = reply.read()
        parsed = json.loads(content) if content and "json" in reply.getheader("Content-Type", "") else None
        return SimpleNamespace(status=reply.status, headers=reply.headers, body=content, json=parsed)

    def ok(self, method, path, body=None):
        reply = self.send(method, path, body)
        assert reply.status == 200, reply.body
        return reply.json

    def crypto(self, route, **body):
        return self.ok("POST", f"/v1/crypto/{route}", body)

    def crypto_error(self, route, **body):
        reply = self.send("POST", f"/v1/crypto/{route}", body)
        return reply.status, reply.json.get("error")

    def try_bare(self, operation, **payload):
        return self.send("POST", "/kmip/2_1", item(operation, payload))

    def bare(self, operation, **payload):
        reply = self.try_bare(operation, **payload)
        assert reply.status == 200, reply.body
        assert reply.json["tag"] == f"{operation}Response"
        return plain(reply.json)

    def grant(self, key, user, *rights, route="grant"):
        self.ok("POST", f"/access/{route}", {"unique_identifier": key, "user_id": user, "operation_types": rights})
