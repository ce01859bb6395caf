"""KMIP requests in the short notation of web.py, over the KMIP socket, with nothing filled in by a client."""

import json
import time
from datetime import UTC, datetime

from web import Date, Enum, item

ENCRYPT, DECRYPT, WRAP, UNWRAP, DERIVE = 0x4, 0x8, 0x10, 0x20, 0x200
SIGN, VERIFY, MAC, UNRESTRICTED = 0x1, 0x2, 0x180, 0x200000


def when(seconds_from_now=0):
    return Date(datetime.fromtimestamp(int(time.time()) + seconds_from_now, UTC).isoformat())


def name(text):
    return {"NameValue": text, "NameType": Enum("UninterpretedTextString")}


def vendor(attribute, value, identification="x"):
    return {"VendorIdentification": identification, "AttributeName": attribute, "AttributeValue": value}


def tags(*texts):
    return vendor("tag", json.dumps(texts), "cosmian")


def mode(block_cipher_mode, **more):
    return {"BlockCipherMode": Enum(block_cipher_mode), **more}


def aes(**attributes):
    """The payload that creates an active AES-256 key. An attribute that is None is left out."""
    usual = {"CryptographicAlgorithm": Enum("AES"), "CryptographicLength": 256, "ActivationDate": when(-60)}
    attributes = {tag: value for tag, value in {**usual, **attributes}.items() if value is not None}
    return {"ObjectType": Enum("SymmetricKey"), "Attributes": attributes}


def raw_block(secret):
    block = {"KeyFormatType": Enum("Raw"), "KeyValue": {"KeyMaterial": secret}}
    return {**block, "CryptographicAlgorithm": Enum("AES"), "CryptographicLength": 8 * len(secret)}


def wrapping(key, parameters=None, **more):
    information = {"UniqueIdentifier": key} | ({"CryptographicParameters": parameters} if parameters else {})
    return {"WrappingMethod": Enum("Encrypt"), "EncryptionKeyInformation": information, **more}


class Fields:
    """A Structure of an answer: `.Tag` is the first such field, or None, and `.all("Tag")` is every one."""

    def __init__(self, node):
        self.children = [(child["tag"], self.convert(child)) for child in node["value"] or ()]

    @staticmethod
    def convert(node):
        kind, value = node.get("type", "Structure"), node["value"]
        if kind == "LongInteger" and isinstance(value, str):
            return int(value, 0)
        return Fields(node) if kind == "Structure" else bytes.fromhex(value) if kind == "ByteString" else value

    def all(self, tag):
        return [value for found, value in self.children if found == tag]

    def __getattr__(self, tag):
        return next(iter(self.all(tag)), None)

    def __repr__(self):
        return repr(self.children)


class Session:
    def __init__(self, server, user="alice", version=(2, 1), **options):
        self.provider, self.user, self.version = server.connect(user, **options), user, version

    def send(self, *items, **header):
        """The response's batch items. A request's is (operation, payload), with a dict of other fields if any."""
        version = dict(zip(("ProtocolVersionMajor", "ProtocolVersionMinor"), self.version, strict=True))
        message = {
            "RequestHeader": {"ProtocolVersion": version, "BatchCount": len(items), **header},
            "BatchItem": [
                {"Operation": Enum(operation), "RequestPayload": payload, **(more[0] if more else {})}
                for operation, payload, *more in items
            ],
        }
        return Fields(json.loads(self.provider.request(json.dumps(item("RequestMessage", message))))).all("BatchItem")

    def attempt(self, operation, key=None, **payload):
        (answer,) = self.send((operation, ({} if key is None else {"UniqueIdentifier": key}) | payload))
        return answer

    def ok(self, operation, key=None, **payload):
        answer = self.attempt(operation, key, **payload)
        assert answer.ResultStatus == "Success", answer
        return answer.ResponsePayload

    def reason(self, operation, key=None, **payload):
        """None after a success."""
        return self.attempt(operation, key, **payload).ResultReason

    def create(self, **attributes):
        return self.ok("Create", **aes(**attributes)).UniqueIdentifier

    def register(self, secret, **attributes):
        payload = aes(CryptographicLength=None, **attributes)
        return self.ok("Register", **payload, SymmetricKey={"KeyBlock": raw_block(secret)}).UniqueIdentifier

    def create_pair(self, algorithm, private=None, **common):
        common = {"CryptographicAlgorithm": Enum(algorithm), "ActivationDate": when(-60), **common}
        made = self.ok("CreateKeyPair", CommonAttributes=common, PrivateKeyAttributes=private or {})
        return made.PrivateKeyUniqueIdentifier, made.PublicKeyUniqueIdentifier

    def attributes(self, key):
        return self.ok("GetAttributes", key).Attributes

    def secret(self, key):
        return self.ok("Get", key).SymmetricKey.KeyBlock.KeyValue.KeyMaterial

    def locate(self, **attributes):
        return self.ok("Locate", Attributes=attributes).all("UniqueIdentifier")

    def revoke(self, key, code="CessationOfOperation", **more):
        self.ok("Revoke", key, RevocationReason={"RevocationReasonCode": Enum(code)}, **more)

    def grant(self, key, user, *rights, function="grant"):
        self.ok("0x80000001", key, AccessFunction=function, Username=user, AccessRight=list(rights))

    def encrypt(self, key, data, **more):
        """The payload of the Decrypt that undoes it."""
        box = self.ok("Encrypt", key, Data=data, **more)
        return more | {tag: value for tag, value in box.children if tag != "UniqueIdentifier"}
