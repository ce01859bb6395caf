"""Reads the SQLite database of a PyKMIP server, without changing it, as KMIP items in their JSON form."""

import contextlib
import sqlite3
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from keyrail import FormatError

#: None stands for a field that is absent.
Item: TypeAlias = dict[str, Any] | None
Row: TypeAlias = dict[str, Any]

# An object is spread over these tables, whose columns have distinct names. Older versions lack some.
_PARTS = ("crypto_objects", "keys", "split_keys", "certificates", "secret_data_objects", "opaque_objects")
_NAMES = "SELECT mo_uid, name, name_type FROM managed_object_names ORDER BY name_index, id"
_GROUPS = "SELECT managed_object_id, object_group FROM object_group_map JOIN object_groups ON object_group_id = id"
_APPLICATIONS = """SELECT managed_object_id, application_namespace, application_data
                   FROM app_specific_info_map JOIN app_specific_info ON app_specific_info_id = id"""

_OBJECT_TYPES = {
    1: "Certificate",
    2: "SymmetricKey",
    3: "PublicKey",
    4: "PrivateKey",
    5: "SplitKey",
    7: "SecretData",
    8: "OpaqueObject",
}
_OPAQUE_FORMAT = 2
_PARAMETERS = [
    ("BlockCipherMode", "Enumeration", "block_cipher_mode"),
    ("PaddingMethod", "Enumeration", "padding_method"),
    ("HashingAlgorithm", "Enumeration", "hashing_algorithm"),
    ("KeyRoleType", "Enumeration", "key_role_type"),
    ("DigitalSignatureAlgorithm", "Enumeration", "digital_signature_algorithm"),
    ("CryptographicAlgorithm", "Enumeration", "cryptographic_algorithm"),
    ("RandomIV", "Boolean", "random_iv"),
    ("IVLength", "Integer", "iv_length"),
    ("TagLength", "Integer", "tag_length"),
    ("FixedFieldLength", "Integer", "fixed_field_length"),
    ("InvocationFieldLength", "Integer", "invocation_field_length"),
    ("CounterLength", "Integer", "counter_length"),
    ("InitialCounterValue", "Integer", "initial_counter_value"),
]


def item(tag: str, kind: str, value: Any) -> Item:
    """PyKMIP stores an absent enumeration as -1, and anything else that is absent as NULL."""
    if value is None or (kind == "Enumeration" and value == -1):
        return None
    if kind == "ByteString":
        value = value.hex()
    elif kind == "Boolean":
        value = bool(value)
    elif isinstance(value, int) and kind != "Integer":
        value = f"0x{value:08x}" if kind == "Enumeration" else f"0x{value:016x}"
    return {"tag": tag, "type": kind, "value": value}


def structure(tag: str, *fields: Item) -> Item:
    present = [field for field in fields if field is not None]
    return {"tag": tag, "type": "Structure", "value": present} if present else None


@dataclass
class Stored:
    id: str
    owner: str | None
    type: str
    created: int
    policy: str | None
    #: Pairs of value and type.
    names: list[tuple[str, int]]
    #: All but the names.
    attributes: list[Item]
    content: Item


def read(path: str) -> list[Stored]:
    """Every object, oldest first."""
    location = Path(path).resolve(strict=True).as_uri()
    try:
        with contextlib.closing(sqlite3.connect(f"{location}?mode=ro", uri=True)) as database:
            database.execute("BEGIN")  # One snapshot, even if the server is running.
            return _read_objects(database)
    except (sqlite3.Error, LookupError, TypeError, AttributeError) as error:
        raise FormatError(f"{path} cannot be read as a PyKMIP database: {error!r}") from None


def _read_objects(database: sqlite3.Connection) -> list[Stored]:
    database.row_factory = sqlite3.Row
    rows = {row["uid"]: dict(row) for row in database.execute("SELECT * FROM managed_objects ORDER BY uid")}
    tables = {row["name"] for row in database.execute("SELECT name FROM sqlite_master")}
    for table in tables.intersection(_PARTS):
        for part in database.execute(f"SELECT * FROM {table}"):
            rows.get(part["uid"], {}).update(part)  # A destroyed object leaves its parts behind.

    def by_object(table: str, query: str) -> dict[int, list[Any]]:
        found = defaultdict(list)
        for uid, *values in database.execute(query) if table in tables else ():
            found[uid].append(tuple(values))
        return found

    names, groups = by_object("managed_object_names", _NAMES), by_object("object_group_map", _GROUPS)
    applications = by_object("app_specific_info_map", _APPLICATIONS)
    return [
        Stored(
            id=str(uid),
            owner=row["owner"],
            type=_OBJECT_TYPES[row["object_type"]],
            created=row["initial_date"] or 0,
            policy=row["operation_policy_name"],
            names=names[uid],
            attributes=_attributes(row, groups[uid], applications[uid]),
            content=_content(row),
        )
        for uid, row in rows.items()
    ]


def _attributes(row: Row, groups: list[tuple[str]], applications: list[tuple[str, str]]) -> list[Item]:
    return [
        item("State", "Enumeration", row.get("state")),
        item("InitialDate", "DateTime", row["initial_date"] or 0),
        item("CryptographicUsageMask", "Integer", row.get("cryptographic_usage_mask")),
        item("OperationPolicyName", "TextString", row["operation_policy_name"]),
        *(item("ObjectGroup", "TextString", group) for (group,) in groups),
        *(
            structure(
                "ApplicationSpecificInformation",
                item("ApplicationNamespace", "TextString", namespace),
                item("ApplicationData", "TextString", data),
            )
            for namespace, data in applications
        ),
    ]


def _content(row: Row) -> Item:
    tag = _OBJECT_TYPES[row["object_type"]]
    if tag == "Certificate":
        kind = item("CertificateType", "Enumeration", row["certificate_type"])
        return structure(tag, kind, item("CertificateValue", "ByteString", row["value"]))
    if tag == "OpaqueObject":
        kind = item("OpaqueDataType", "Enumeration", row["opaque_type"])
        return structure(tag, kind, item("OpaqueDataValue", "ByteString", row["value"]))
    return structure(
        tag,
        item("SecretDataType", "Enumeration", row.get("data_type")),
        item("SplitKeyParts", "Integer", row.get("_split_key_parts")),
        item("KeyPartIdentifier", "Integer", row.get("_key_part_identifier")),
        item("SplitKeyThreshold", "Integer", row.get("_split_key_threshold")),
        item("SplitKeyMethod", "Enumeration", row.get("_split_key_method")),
        item("PrimeFieldSize", "BigInteger", row.get("_prime_field_size")),
        _key_block(row),
    )


def _key_block(row: Row) -> Item:
    method = item("WrappingMethod", "Enumeration", row.get("_kdw_wrapping_method"))
    wrapping = method and structure(
        "KeyWrappingData",
        method,
        _wrapping_key(row, "EncryptionKeyInformation", "_kdw_eki"),
        _wrapping_key(row, "MACSignatureKeyInformation", "_kdw_mski"),
        item("MACSignature", "ByteString", row["_kdw_mac_signature"]),
        item("IVCounterNonce", "ByteString", row["_kdw_iv_counter_nonce"]),
        item("EncodingOption", "Enumeration", row["_kdw_encoding_option"]),
    )
    return structure(
        "KeyBlock",
        item("KeyFormatType", "Enumeration", row.get("key_format_type", _OPAQUE_FORMAT)),
        structure("KeyValue", item("KeyMaterial", "ByteString", row["value"])),
        item("CryptographicAlgorithm", "Enumeration", row.get("cryptographic_algorithm")),
        item("CryptographicLength", "Integer", row.get("cryptographic_length")),
        wrapping,
    )


def _wrapping_key(row: Row, tag: str, prefix: str) -> Item:
    parameters = (item(name, kind, row.get(f"{prefix}_cp_{column}")) for name, kind, column in _PARAMETERS)
    identifier = item("UniqueIdentifier", "TextString", row[f"{prefix}_unique_identifier"])
    return identifier and structure(tag, identifier, structure("CryptographicParameters", *parameters))
