"""A KMIP 1.x client for playing another product's requests. Fields are written as XML and sent in binary."""

import os
import socket
import struct
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

from support import PATIENCE

import keyrail

LAST_TAG = {"1.0": 0x4200A1, "1.1": 0x4200B7, "1.2": 0x4200D3, "1.3": 0x4200F7, "1.4": 0x420124}


class Enum(str):
    """An enumeration's value, as against text."""


def field(tag, *values):
    """A Structure of other fields, or one field whose type follows from its value."""
    match values:
        case [bool(value)]:
            kind, text = "Boolean", str(value).lower()
        case [int(value)]:
            kind, text = "Integer", str(value)
        case [bytes(value)]:
            kind, text = "ByteString", value.hex()
        case [str(value)] if not value.startswith("<"):
            kind, text = "Enumeration" if isinstance(value, Enum) else "TextString", value
        case _:
            return f"<{tag}>{''.join(values)}</{tag}>"
    return f'<{tag} type="{kind}" value={quoteattr(text)}/>'


def enum(tag, value):
    return field(tag, Enum(value))


def uid(identifier):
    return field("UniqueIdentifier", identifier)


def attribute(name, *value, index=None):
    position = "" if index is None else field("AttributeIndex", index)
    return field("Attribute", field("AttributeName", name), position, field("AttributeValue", *value))


def named(name):
    return attribute("Name", field("NameValue", name), enum("NameType", "UninterpretedTextString"))


def asking(*names):
    return "".join(field("AttributeName", name) for name in names)


def aes_attributes(**options):
    return (
        attribute("Cryptographic Algorithm", Enum("AES"), **options)
        + attribute("Cryptographic Length", 256, **options)
        + attribute("Cryptographic Usage Mask", 12, **options)
    )


def key_block(key_format, material, *more, compression=""):
    value = field("KeyValue", field("KeyMaterial", material))
    return field("KeyBlock", enum("KeyFormatType", key_format), compression, value, *more)


def aes_key(material, **options):
    size = field("CryptographicLength", 8 * len(material))
    return field("SymmetricKey", key_block("Raw", material, enum("CryptographicAlgorithm", "AES"), size, **options))


def secret_data(kind, material, key_format="Opaque"):
    return field("SecretData", enum("SecretDataType", kind), key_block(key_format, material))


def tags_of(ttlv):
    while ttlv:
        word, length = struct.unpack_from(">II", ttlv)
        yield word >> 8
        ttlv = ttlv[8 if word & 0xFF == 1 else 8 + (length + 7) // 8 * 8 :]


class Answer:
    """One BatchItem of a response."""

    def __init__(self, element):
        self.element = element
        self.reason = self.find("ResultReason")

    def all(self, tag):
        return [found.get("value") for found in self.element.iter(tag)]

    def find(self, tag):
        return next(iter(self.all(tag)), None)

    def bytes(self, tag):
        return bytes.fromhex(self.find(tag))

    def children(self, tag):
        return [child.tag for child in self.element.find(f".//{tag}")]

    @property
    def ids(self):
        return self.all("UniqueIdentifier")

    @property
    def attributes(self):
        """Each name's value; for a Name, its text."""
        values = {
            found.find("AttributeName").get("value"): found.find("AttributeValue")
            for found in self.element.iter("Attribute")
        }
        return {name: (value[0] if len(value) else value).get("value") for name, value in values.items()}


class Client:
    """One connection. Every response must keep to the rules that the strictest real clients impose."""

    def __init__(self, server, version, *header, user="alice", context=None, session=None):
        self.version, self.header = version, header
        self.context = context or server.tls(user)
        plain = socket.create_connection(server.address(), PATIENCE)
        self.socket = self.context.wrap_socket(plain, server_hostname="127.0.0.1", session=session)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()

    def batch(self, *operations, id_length=8, ordered=False):
        """Each operation is its name, then its fields."""
        ids = [os.urandom(id_length) if id_length else None for _ in operations]
        major, minor = map(int, self.version.split("."))
        version = field("ProtocolVersion", field("ProtocolVersionMajor", major), field("ProtocolVersionMinor", minor))
        order = field("BatchOrderOption", True) if ordered else ""
        header = field("RequestHeader", version, *self.header, order, field("BatchCount", len(operations)))
        items = [
            field(
                "BatchItem",
                enum("Operation", name),
                field("UniqueBatchItemID", item_id) if item_id else "",
                f"<RequestPayload>{''.join(fields)}</RequestPayload>",
            )
            for (name, *fields), item_id in zip(operations, ids, strict=True)
        ]
        self.socket.sendall(keyrail.ttlv_convert(field("RequestMessage", header, *items).encode(), "binary"))

        # libkmip reads once, and takes a short read for a failure.
        reply = self.socket.recv(16384)
        assert len(reply) == 8 + int.from_bytes(reply[4:8])
        assert max(tags_of(reply)) <= LAST_TAG[self.version]
        head, *answers = map(Answer, ElementTree.fromstring(keyrail.ttlv_convert(reply, "xml")))
        assert [child.tag for child in head.element] == ["ProtocolVersion", "TimeStamp", "BatchCount"]
        assert f"{head.find('ProtocolVersionMajor')}.{head.find('ProtocolVersionMinor')}" == self.version
        assert [answer.find("UniqueBatchItemID") for answer in answers] == [i and i.hex().upper() for i in ids]
        return answers

    def attempt(self, *operation, id_length=0):
        return self.batch(operation, id_length=id_length)[0]

    def call(self, *operation, id_length=0):
        answer = self.attempt(*operation, id_length=id_length)
        assert answer.find("ResultStatus") == "Success", (answer.reason, answer.find("ResultMessage"))
        return answer

    def create(self, *attributes):
        return self.call("Create", enum("ObjectType", "SymmetricKey"), field("TemplateAttribute", *attributes)).ids[0]

    def register(self, kind, content, *attributes):
        return self.call("Register", enum("ObjectType", kind), field("TemplateAttribute", *attributes), content).ids[0]

    def material(self, identifier, *fields):
        answer = self.call("Get", uid(identifier), *fields)
        assert answer.children("KeyValue") == ["KeyMaterial"]
        return answer.bytes("KeyMaterial")

    def retire(self, identifier, reason, *message):
        why = field("RevocationReason", enum("RevocationReasonCode", reason), *message)
        self.call("Revoke", uid(identifier), why)
        self.call("Destroy", uid(identifier))
