"""MongoDB's libmongocrypt makes a data key under a master key on our server, then reopens it.

The library leaves all I/O to its caller, so no database is needed: these tests are its key vault and its socket.
"""

import ctypes
import ctypes.util
import socket
import struct

import pytest
from support import PATIENCE

ALGORITHM = "AEAD_AES_256_CBC_HMAC_SHA_512-Deterministic"
NEED_KEYS, NEED_KMS, READY = 3, 4, 5


def bson(document):
    def element(name, value):
        if isinstance(value, dict):
            kind, body = 3, bson(value)
        elif isinstance(value, bool):
            kind, body = 8, bytes([value])
        else:
            kind, body = 2, struct.pack("<i", len(value) + 1) + value.encode() + b"\0"
        return bytes([kind]) + name.encode() + b"\0" + body

    body = b"".join(element(*item) for item in document.items()) + b"\0"
    return struct.pack("<i", len(body) + 4) + body


def providers(server):
    return {"kmip": {"endpoint": "{}:{}".format(*server.address())}}


def carry(server, user, request, bytes_needed, feed):
    """A connection for each request, as MongoDB's drivers make."""
    plain = socket.create_connection(server.address(), PATIENCE)
    with server.tls(user).wrap_socket(plain, server_hostname="127.0.0.1") as connection:
        connection.sendall(request)
        while needed := bytes_needed():
            received = connection.recv(needed)
            assert received
            feed(received)


class MongocryptError(Exception):
    pass


class SystemLibrary:
    """A new mongocrypt_t, with nothing cached. Its handles are left for the end of the process."""

    def __init__(self, server, user):
        path = ctypes.util.find_library("mongocrypt") or pytest.skip("libmongocrypt is not installed")
        self.library, self.server, self.user, self.buffers = ctypes.CDLL(path), server, user, []
        self.crypt = self.call("new")
        assert self.call(
            "setopt_kms_providers", self.crypt, self.binary(bson(providers(server))), returns=ctypes.c_bool
        )
        assert self.call("init", self.crypt, returns=ctypes.c_bool)

    def call(self, name, *arguments, returns=ctypes.c_void_p):
        function = getattr(self.library, f"mongocrypt_{name}")
        function.restype = returns
        result = function(*arguments)
        return ctypes.c_void_p(result) if returns is ctypes.c_void_p else result

    def binary(self, data):
        self.buffers.append(data)
        return self.call("binary_new_from_data", data, len(data))

    def output(self, name, handle):
        out = self.call("binary_new")
        assert self.call(name, handle, out, returns=ctypes.c_bool)
        return ctypes.string_at(self.call("binary_data", out), self.call("binary_len", out, returns=ctypes.c_uint32))

    def step(self, name, context, *arguments):
        if not self.call(f"ctx_{name}", context, *arguments, returns=ctypes.c_bool):
            status = self.call("status_new")
            self.call("ctx_status", context, status)
            raise MongocryptError(self.call("status_message", status, None, returns=ctypes.c_char_p).decode())

    def serve(self, request):
        carry(
            self.server,
            self.user,
            self.output("kms_ctx_message", request),
            lambda: self.call("kms_ctx_bytes_needed", request, returns=ctypes.c_uint32),
            lambda data: self.feed(request, data),
        )

    def feed(self, request, data):
        if not self.call("kms_ctx_feed", request, self.binary(data), returns=ctypes.c_bool):
            status = self.call("status_new")
            self.call("kms_ctx_status", request, status)
            raise MongocryptError(self.call("status_message", status, None, returns=ctypes.c_char_p).decode())

    def run(self, steps, data_key=None):
        context = self.call("ctx_new", self.crypt)
        for name, *arguments in steps:
            self.step(name, context, *arguments)
        while (state := self.call("ctx_state", context, returns=ctypes.c_int)) != READY:
            if state == NEED_KEYS:
                self.step("mongo_feed", context, self.binary(data_key))
                self.step("mongo_done", context)
                continue
            assert state == NEED_KMS
            while (request := self.call("ctx_next_kms_ctx", context)).value:
                self.serve(request)
            self.step("kms_done", context)
        return self.output("ctx_finalize", context)

    def make_data_key(self):
        master = self.binary(bson({"provider": "kmip"}))
        return self.run([("setopt_key_encryption_key", master), self.naming(), ("datakey_init",)])

    def naming(self):
        return "setopt_key_alt_name", self.binary(bson({"keyAltName": "orders"}))

    def encrypt(self, data_key, value):
        algorithm = "setopt_algorithm", ALGORITHM.encode(), -1
        return self.run([self.naming(), algorithm, ("explicit_encrypt_init", self.binary(value))], data_key)

    def decrypt(self, data_key, value):
        return self.run([("explicit_decrypt_init", self.binary(value))], data_key)


def test_the_systems_library(server):
    value = bson({"v": "4111 1111"})
    data_key = SystemLibrary(server, "alice").make_data_key()
    encrypted = SystemLibrary(server, "alice").encrypt(data_key, value)
    assert b"4111" not in encrypted
    assert SystemLibrary(server, "alice").decrypt(data_key, encrypted) == value
    with pytest.raises(MongocryptError, match="Item Not Found"):
        SystemLibrary(server, "bob").decrypt(data_key, encrypted)


@pytest.mark.parametrize("delegated", [False, True])
def test_pymongocrypt(server, delegated):
    pytest.importorskip("pymongocrypt")
    from pymongocrypt.options import MongoCryptOptions
    from pymongocrypt.synchronous.explicit_encrypter import ExplicitEncrypter
    from pymongocrypt.synchronous.state_machine import MongoCryptCallback

    vault, requests = [], []

    @MongoCryptCallback.register
    class Driver:
        bson_encode = staticmethod(bson)
        insert_data_key = vault.append

        def fetch_keys(self, query):
            return vault

        def kms_request(self, request):
            requests.append(request.message)
            carry(server, "alice", request.message, lambda: request.bytes_needed, request.feed)

    def encrypter():
        return ExplicitEncrypter(Driver(), MongoCryptOptions(providers(server)))

    value = bson({"v": "4111 1111"})
    encrypter().create_data_key("kmip", {"delegated": delegated}, ["orders"])
    encrypted = encrypter().encrypt(value, ALGORITHM, key_alt_name="orders")
    assert encrypter().decrypt(encrypted) == value
    decrypt_operation = bytes.fromhex("42005C 05 00000004 00000020")
    assert (decrypt_operation in requests[-1]) == delegated
