"""Keys made by OpenSC's pkcs11-tool work in keyrail, and the reverse."""

import hashlib

import pytest
from support import tool

import keyrail

TEXT = b"sixteen bytes..." * 2
DIGEST = hashlib.sha256(TEXT).digest()


@pytest.mark.parametrize(
    ("key_type", "algorithm", "data", "mechanism"),
    [
        ("rsa:2048", "RSA-PSS", TEXT, "SHA256-RSA-PKCS-PSS"),
        ("EC:prime256v1", "ECDSA-P256", DIGEST, "ECDSA --signature-format openssl"),
        ("EC:edwards25519", "Ed25519", TEXT, "EDDSA"),
    ],
)
def test_signing_keys_both_ways(tokens, key_type, algorithm, data, mechanism):
    tokens.pkcs11_tool("--keypairgen", "--key-type", key_type, "--label", "theirs", "--id", "0a0b")
    hsm = tokens.open()
    for key in hsm.key("theirs"), hsm.generate(algorithm, name="ours"):
        assert key.algorithm == algorithm
        public = keyrail.import_key(key.export("spki-der"))
        public.verify(TEXT, key.sign(TEXT))
        public.verify(TEXT, tokens.pkcs11_tool("--sign", "--id", key.id, "-m", *mechanism.split(), input=data))
    listing = tokens.pkcs11_tool("--list-objects", "--type", "privkey").decode()
    assert listing.count("sensitive, always sensitive, never extractable") == 2


def test_aes_keys_both_ways(tokens):
    tokens.pkcs11_tool("--keygen", "--key-type", "AES:32", "--label", "theirs", "--id", "0a0b")
    hsm = tokens.open()
    assert hsm.key("theirs").decrypt(hsm.key("0a0b").encrypt(TEXT)) == TEXT
    for key in hsm.key("theirs", algorithm="AES-256-CBC"), hsm.generate("AES-256-CBC"):
        theirs = tokens.pkcs11_tool("--encrypt", "--id", key.id, "-m", "AES-CBC", "--iv", "01" * 16, input=TEXT)
        assert theirs == key.encrypt_unauthenticated(b"\1" * 16, TEXT)


def test_a_key_that_wants_the_pin_each_time(tokens):
    tokens.pkcs11_tool("--keypairgen", "--key-type", "EC:prime256v1", "--label", "k", "--always-auth")
    key = tokens.open().key("k")
    for _ in range(2):
        key.verify(TEXT, key.sign(TEXT))


def test_twins_are_listed_and_never_paired_by_guess(tokens):
    for identifier in "01", "02", "02":
        tokens.pkcs11_tool("--keypairgen", "--key-type", "EC:prime256v1", "--label", "twin", "--id", identifier)
    hsm = tokens.open()
    with pytest.raises(keyrail.ArgumentError, match=r"several keys.*id 01"):
        hsm.key("twin")
    key = hsm.key("01")
    key.verify(TEXT, key.sign(TEXT))


def test_a_certificate_stands_in_for_the_public_key(tokens, tmp_path):
    pem, certificate = tmp_path / "key.pem", tmp_path / "certificate.der"
    pem.write_bytes(keyrail.generate("ECDSA-P256").export_private("pkcs8-pem"))
    tool("openssl", "req", "-x509", "-key", pem, "-subj", "/CN=k", "-outform", "DER", "-out", certificate)
    for path, kind in (pem, "privkey"), (certificate, "cert"):
        tokens.pkcs11_tool("--write-object", path, "--type", kind, "--id", "07")
    assert tokens.open().key("07").export("raw") == keyrail.import_key(pem.read_bytes()).export("raw")


def test_a_sensitive_key_leaves_only_wrapped(tokens):
    tokens.pkcs11_tool("--keygen", "--key-type", "aes:16", "--label", "guarded", "--sensitive", "--extractable")
    hsm = tokens.open()
    key, wrapper = hsm.key("guarded"), hsm.generate("AES-256-KW")
    with pytest.raises(keyrail.PolicyError, match="sensitive"):
        key.export_private("raw")
    copy = wrapper.unwrap(wrapper.wrap(key, label=None), "AES-128-GCM")  # An unset option is no option.
    assert copy.decrypt(key.encrypt(b"text")) == b"text"
