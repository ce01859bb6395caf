"""The sequences and quirks of products that cannot run here, written from their captured traffic or their source."""

import os
import ssl
import uuid

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, padding, serialization
from cryptography.hazmat.primitives.asymmetric import padding as rsa_padding
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from simulation import (
    Client,
    Enum,
    aes_attributes,
    aes_key,
    asking,
    attribute,
    enum,
    field,
    key_block,
    named,
    secret_data,
    uid,
)

SYMMETRIC = attribute("Object Type", Enum("SymmetricKey"))
DER = serialization.Encoding.DER
CREDENTIAL = field(
    "Authentication",
    field(
        "Credential",
        enum("CredentialType", "UsernameAndPassword"),
        field("CredentialValue", field("Username", "someone"), field("Password", "something")),
    ),
)


@pytest.fixture
def name():
    return str(uuid.uuid4())


def usage(mask):
    return attribute("Cryptographic Usage Mask", mask)


def tls_1_2(server):
    context = server.tls()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    return context


def active_key(server, secret):
    with Client(server, "1.4") as operator:
        key = operator.register("SymmetricKey", aes_key(secret), usage(12))
        operator.call("Activate", uid(key))
    return key


@pytest.mark.parametrize(("attributes", "key_format"), [((), "Raw"), ((usage(0),), "Opaque")], ids=["1.7", "current"])
def test_libmongocrypt(server, attributes, key_format):
    seed = os.urandom(96)
    with Client(server, "1.0") as client:
        key = client.register("SecretData", secret_data("Seed", seed, key_format), *attributes)
        client.call("Activate", uid(key))
        assert client.material(key) == seed


def test_percona_server_for_mongodb(server):
    secret = os.urandom(32)
    key = active_key(server, secret)
    with Client(server, "1.0") as client:
        assert client.material(key) == secret
        assert client.call("GetAttributes", uid(key), asking("State")).attributes == {"State": "Active"}
        assert "Fresh" not in client.call("GetAttributes", uid(key)).attributes
        assert client.attempt("Get", uid("missing")).reason == "ItemNotFound"


def test_mysql_keyring_okv(server):
    with Client(server, "1.1", field("MaximumResponseSize", 280000)) as client:
        key = client.create(aes_attributes(index=0))
        assert key in client.call("Locate", SYMMETRIC, attribute("Storage Status Mask", 1, index=0)).ids


def test_percona_server_for_mysql(server, name):
    group = attribute("Object Group", name)
    with Client(server, "1.0") as client:
        stored = {}
        for number in range(35):
            secret = os.urandom(32)
            key = client.register("SymmetricKey", aes_key(secret), aes_attributes(), named(f"{name}-{number}"), group)
            client.call("Activate", uid(key))
            stored[key] = (f"{name}-{number}", secret)

        found = []  # It pages with a field of 1.3, and stops only at an empty page.
        while page := client.call(
            "Locate", field("MaximumItems", 16), field("OffsetItems", len(found)), SYMMETRIC, group
        ).ids:
            found += page
            assert len(found) <= len(stored)
        assert all(len(key) < 128 for key in found)
        assert stored == {
            key: (client.call("GetAttributes", uid(key), asking("Name")).attributes["Name"], client.material(key))
            for key in found
        }

        password = client.register("SecretData", secret_data("Password", b"secret"), usage(0x240), named(name), group)
        client.call("Activate", uid(password))
        assert client.material(password) == b"secret"
        client.retire(password, "Unspecified", field("RevocationMessage", "Deleting the key"))
        assert client.call("Locate", named(name)).ids == []


def test_pg_tde(server, name):
    limit, secret = field("MaximumResponseSize", 8192), os.urandom(16)
    locate = ("Locate", field("MaximumItems", 16), SYMMETRIC, named(name))
    with Client(server, "1.4", limit):
        pass  # Its test of the connection.
    with Client(server, "1.4", limit) as client:
        client.version = "1.0"
        assert client.call(*locate).ids == []
        client.version = "1.4"
        content = aes_key(secret, compression=enum("KeyCompressionType", "ECPublicKeyTypeUncompressed"))
        algorithm = attribute("Cryptographic Algorithm", Enum("AES")) + attribute("Cryptographic Length", 128)
        key = client.register("SymmetricKey", content, algorithm, usage(12), named(name))
    with Client(server, "1.0", limit) as client:
        assert client.call(*locate).ids == [key]
        assert client.material(key) == secret  # Never activated.


@pytest.mark.parametrize("with_template", [False, True])
def test_scylladb(server, name, with_template):
    namespace = attribute("x-key-namespace", name)
    locate = (
        "Locate",
        field("MaximumItems", 1),
        SYMMETRIC,
        aes_attributes(),
        attribute("State", Enum("Active")),
        namespace,
    )
    with Client(server, "1.2", CREDENTIAL) as client:
        offer = client.call("Query", enum("QueryFunction", "QueryOperations"), enum("QueryFunction", "QueryObjects"))
        assert {"Create", "Locate", "Get", "GetAttributes", "Activate"} <= set(offer.all("Operation"))
        assert "SymmetricKey" in offer.all("ObjectType")
        assert client.call(*locate).ids == []
        template = ""
        if with_template:
            client.register("Template", field("Template", attribute("x-origin", "template")), named(name))
            template = field("Name", field("NameValue", name), enum("NameType", "UninterpretedTextString"))
        key = client.create(template, aes_attributes(), namespace)
        assert client.call(*locate).ids == []
        client.call("Activate", uid(key))
        assert client.call(*locate).ids == [key]
        got, described = client.batch(
            ("Get", uid(key), enum("KeyFormatType", "Raw")), ("GetAttributes", uid(key)), ordered=True
        )
        assert len(got.bytes("KeyMaterial")) == 32
        assert described.attributes["x-key-namespace"] == name
        assert described.attributes.get("x-origin") == ("template" if with_template else None)


def test_vcenter(server):
    labels = {"x-Product_Version": "7.0.3 build-1", "x-Vendor": "VMware, Inc.", "x-Product": "VMware vSphere"}
    with Client(server, "1.1") as client:
        assert client.call("DiscoverVersions", id_length=8).all("ProtocolVersionMinor").count("1") == 2
        assert client.call("Query", enum("QueryFunction", "QueryServerInformation")).find("VendorIdentification")
        key = client.create(aes_attributes())
        assert client.call("GetAttributes", uid(key), asking("State")).attributes == {"State": "PreActive"}
        client.call("Activate", uid(key))
        assert len(client.material(key)) == 32
        for label in labels:
            assert client.call("GetAttributes", uid(key), asking(label)).attributes == {}
        added = client.batch(*(("AddAttribute", uid(key), attribute(*label)) for label in labels.items()))
        assert [answer.attributes for answer in added] == [dict([label]) for label in labels.items()]
        assert client.call("GetAttributes", uid(key), asking(*labels)).attributes == labels


def test_synology_dsm(server, name):
    def call(*operation):
        with Client(server, "1.2") as client:
            return client.call(*operation)

    for function in range(1, 7):
        call("Query", enum("QueryFunction", str(function)))
    assert call("Locate", named(name)).ids == []
    secret = os.urandom(64)
    attributes = usage(2), attribute("Operation Policy Name", "default"), named(os.urandom(64).hex())
    with Client(server, "1.2") as client:
        key = client.register("SecretData", secret_data("Password", secret), *attributes)
    assert call("ModifyAttribute", uid(key), named(name)).attributes == {"Name": name}
    assert call("Locate", named(name)).ids == [key]
    call("Activate", uid(key))
    listed = call("GetAttributeList", uid(key)).all("AttributeName")
    described = call("GetAttributes", uid(key), asking(*listed)).attributes
    assert set(described) == set(listed)
    assert (described["Operation Policy Name"], described["State"]) == ("default", "Active")
    assert call("Get", uid(key)).bytes("KeyMaterial") == secret


def test_veeam_resumes_its_tls_session(server):
    context = tls_1_2(server)
    common = attribute("Cryptographic Algorithm", Enum("RSA")) + attribute("Cryptographic Length", 2048)
    with Client(server, "1.4", context=context) as client:
        client.call("Locate")
        pair = client.call(
            "CreateKeyPair",
            field("CommonTemplateAttribute", common),
            field("PrivateKeyTemplateAttribute", usage(8)),
            field("PublicKeyTemplateAttribute", usage(4)),
        )
        session = client.socket.session
    with Client(server, "1.4", context=context, session=session) as client:
        assert client.socket.session_reused
        private = serialization.load_der_private_key(client.material(pair.find("PrivateKeyUniqueIdentifier")), None)
        assert (
            serialization.load_der_public_key(client.material(pair.find("PublicKeyUniqueIdentifier")))
            == private.public_key()
        )


def test_vast_data(server, name):
    with Client(server, "1.4") as client:
        key = client.create(aes_attributes())
        for added in named(name), attribute("Object Group", "vast"), attribute("Operation Policy Name", "default"):
            client.call("AddAttribute", uid(key), added)
        client.call("Activate", uid(key))
        assert set(client.call("GetAttributes", uid(key), asking("State", "Activation Date")).attributes) == {
            "State",
            "Activation Date",
        }
        successor = client.call("ReKey", uid(key)).ids[0]
        assert successor != key
        assert client.call("Locate", named(name)).ids == [successor]
        client.retire(key, "Superseded")


def test_fortigate_wraps_its_filter(server, name):
    with Client(server, "1.0", CREDENTIAL) as client:
        keys = {f"{name}-{n}": client.create(aes_attributes(), named(f"{name}-{n}")) for n in range(4)}
        for wanted, key in {**keys, "no such tunnel": None}.items():
            found = client.call("Locate", field("MaximumItems", 1), field("TemplateAttribute", named(wanted))).ids
            assert found == ([key] if key else [])


def test_ceph_rgw_uses_a_key_that_its_operator_made(server, name):
    server.site.client("rgw")
    admin = server.connect("admin")
    for _ in range(2):  # A destroyed key of the same name must not be a second match.
        key = admin.generate("AES-256-GCM", name=name, owner="rgw", extractable=True)
        with Client(server, "1.0", field("MaximumResponseSize", 8192), CREDENTIAL, user="rgw") as client:
            assert client.call("Locate", named(name)).ids == [key.id]
            assert len(client.material(key.id)) == 32
        key.destroy()


def test_ceph_csi(server):
    secret, iv = os.urandom(32), os.urandom(16)
    key = active_key(server, secret)
    version = field("ProtocolVersion", field("ProtocolVersionMajor", 1), field("ProtocolVersionMinor", 4))
    parameters = field(
        "CryptographicParameters",
        enum("BlockCipherMode", "CBC"),
        enum("PaddingMethod", "PKCS5"),
        enum("CryptographicAlgorithm", "AES"),
    )

    def transform(operation, data):
        with Client(server, "1.4") as client:
            offered = client.call("DiscoverVersions", version, id_length=16)
            assert (offered.all("ProtocolVersionMajor"), offered.all("ProtocolVersionMinor")) == (["1"], ["4"])
            fields = uid(key), parameters, field("Data", data), field("IVCounterNonce", iv)
            return client.call(operation, *fields, id_length=16).bytes("Data")

    padder = padding.PKCS7(128).padder()
    expected = (
        Cipher(algorithms.AES(secret), modes.CBC(iv)).encryptor().update(padder.update(b"volume") + padder.finalize())
    )
    assert transform("Encrypt", b"volume") == expected
    assert transform("Decrypt", expected) == b"volume"


def test_truenas(server, name):
    context = tls_1_2(server)
    with Client(server, "1.2", context=context):
        pass  # Its test of the connection.
    with Client(server, "1.2", context=context) as client:
        key = client.register("SecretData", secret_data("Password", b"zfs key"), usage(0), named(name))
        client.call("Activate", uid(key))
        assert client.material(key) == b"zfs key"
        client.retire(key, "CessationOfOperation")
        assert client.attempt("Get", uid(key)).reason == "ItemNotFound"


@pytest.mark.parametrize("version", ["1.2", "1.3", "1.4"])
def test_openbao_seal_with_aes(server, version):
    secret, iv = os.urandom(32), os.urandom(12)
    key = active_key(server, secret)
    expected = AESGCM(secret).encrypt(iv, b"root key", None)
    parameters = field(
        "CryptographicParameters",
        enum("BlockCipherMode", "GCM"),
        enum("CryptographicAlgorithm", "AES"),
        field("IVLength", 12),  # In bytes, where the standard counts bits.
        field("TagLength", 16),
    )
    data, tag = (expected[:-16], expected[-16:]) if version == "1.4" else (expected, None)
    with Client(server, version) as client:
        wanted = asking("Object Type", "Cryptographic Algorithm", "Cryptographic Usage Mask", "Link")
        assert client.call("GetAttributes", uid(key), wanted).attributes == {
            "Object Type": "SymmetricKey",
            "Cryptographic Algorithm": "AES",
            "Cryptographic Usage Mask": "Encrypt Decrypt",
        }
        sealed = client.call("Encrypt", uid(key), parameters, field("Data", b"root key"), field("IVCounterNonce", iv))
        assert sealed.bytes("Data") == data
        assert sealed.find("AuthenticatedEncryptionTag") == (tag and tag.hex().upper())
        fields = (
            field("Data", data),
            field("IVCounterNonce", iv),
            field("AuthenticatedEncryptionTag", tag) if tag else "",
        )
        assert client.call("Decrypt", uid(key), parameters, *fields).bytes("Data") == b"root key"


def test_openbao_seal_with_rsa(server):
    common = attribute("Cryptographic Algorithm", Enum("RSA")) + attribute("Cryptographic Length", 2048)
    with Client(server, "1.4") as client:
        private = client.call(
            "CreateKeyPair",
            field("CommonTemplateAttribute", common),
            field("PrivateKeyTemplateAttribute", usage(8)),
            field("PublicKeyTemplateAttribute", usage(4)),
        ).find("PrivateKeyUniqueIdentifier")
        public = client.call("GetAttributes", uid(private), asking("Link")).find("LinkedObjectIdentifier")
        client.call("Activate", uid(private))
        client.call("Activate", uid(public))
        local = serialization.load_der_private_key(client.material(private), None)
        for bits, digest in (256, hashes.SHA256()), (384, hashes.SHA384()), (512, hashes.SHA512()):
            parameters = field(
                "CryptographicParameters",
                enum("PaddingMethod", "OAEP"),
                enum("HashingAlgorithm", f"SHA_{bits}"),
                enum("CryptographicAlgorithm", "RSA"),
                enum("MaskGenerator", "MGF1"),
                enum("MaskGeneratorHashingAlgorithm", f"SHA_{bits}"),
            )
            sealed = client.call("Encrypt", uid(public), parameters, field("Data", b"root key")).bytes("Data")
            assert local.decrypt(sealed, rsa_padding.OAEP(rsa_padding.MGF1(digest), digest, None)) == b"root key"
            assert client.call("Decrypt", uid(private), parameters, field("Data", sealed)).bytes("Data") == b"root key"


def test_barbican_gets_back_each_kind_of_secret(server):
    def rsa_key(kind, key_format, der):
        size = field("CryptographicLength", 2048)
        return (
            kind,
            field(kind, key_block(key_format, der, enum("CryptographicAlgorithm", "RSA"), size)),
            "KeyMaterial",
            der,
        )

    pair, plain = rsa.generate_private_key(65537, 2048), serialization.NoEncryption()
    private, public = serialization.PrivateFormat, serialization.PublicFormat
    certificate = x509.load_pem_x509_certificate((server.site.client("alice") / "cert.pem").read_bytes()).public_bytes(
        DER
    )
    secrets = [
        ("SymmetricKey", aes_key(b"k" * 32), "KeyMaterial", b"k" * 32),
        ("SecretData", secret_data("Password", b"passphrase"), "KeyMaterial", b"passphrase"),
        rsa_key("PrivateKey", "PKCS_8", pair.private_bytes(DER, private.PKCS8, plain)),
        rsa_key("PrivateKey", "PKCS_1", pair.private_bytes(DER, private.TraditionalOpenSSL, plain)),
        rsa_key("PublicKey", "X_509", pair.public_key().public_bytes(DER, public.SubjectPublicKeyInfo)),
        rsa_key("PublicKey", "PKCS_1", pair.public_key().public_bytes(DER, public.PKCS1)),
        (
            "Certificate",
            field("Certificate", enum("CertificateType", "X_509"), field("CertificateValue", certificate)),
            "CertificateValue",
            certificate,
        ),
        (
            "OpaqueObject",
            field("OpaqueObject", enum("OpaqueDataType", "0x80000000"), field("OpaqueDataValue", b"blob")),
            "OpaqueDataValue",
            b"blob",
        ),
    ]
    with Client(server, "1.2", context=tls_1_2(server)) as client:
        for kind, content, holder, value in secrets:
            key = client.register(kind, content, *([] if kind == "OpaqueObject" else [usage(0)]))
            assert client.call("Get", uid(key)).bytes(holder) == value
            client.call("Destroy", uid(key))  # Neither activated nor revoked.
