"""Changes that each touch several objects, and the check that whatever broke meanwhile left none lost or half done."""

import os

from session import aes, name, raw_block, when
from web import Enum

import keyrail

MIRRORS = {"PublicKeyLink": "PrivateKeyLink", "ReplacementObjectLink": "ReplacedObjectLink"}
MIRRORS |= {back: forth for forth, back in MIRRORS.items()}


class Story:
    """A batch of keys, a key pair, a rotation of each, and the end of the first pair, all in one ObjectGroup."""

    LIVE = (0, 3, 5, 6, 8, 6)  # Objects that are not destroyed, after each number of steps.

    def __init__(self):
        self.group = os.urandom(8).hex()
        self.secrets = {f"{self.group}-{number}": os.urandom(32) for number in range(3)}
        self.acknowledged, self.failure = 0, None

    def steps(self):
        def register(key, secret):
            payload = aes(UniqueIdentifier=key, ObjectGroup=self.group, Name=name(f"name of {key}"), Fresh=False)
            return "Register", payload | {"SymmetricKey": {"KeyBlock": raw_block(secret)}}

        pair = {"UniqueIdentifier": f"{self.group}-pair"}
        common = {"CryptographicAlgorithm": Enum("Ed25519"), "ActivationDate": when(-60), "ObjectGroup": self.group}
        both, why = pair | {"Cascade": True}, {"RevocationReasonCode": Enum("Superseded")}
        return [
            [register(*entry) for entry in self.secrets.items()],
            [("CreateKeyPair", {"CommonAttributes": common, "PrivateKeyAttributes": pair})],
            [("ReKey", {"UniqueIdentifier": f"{self.group}-0"})],
            [("ReKeyKeyPair", {"PrivateKeyUniqueIdentifier": pair["UniqueIdentifier"]})],
            [("Revoke", both | {"RevocationReason": why}), ("Destroy", both)],
        ]

    def play(self, kms):
        """Stops at the first failure, which it keeps."""
        for items in self.steps():
            try:
                answers = kms.send(*items)
            except keyrail.UnavailableError as error:
                self.failure = error
                break
            self.failure = next((answer for answer in answers if answer.ResultStatus != "Success"), None)
            if self.failure is not None:
                assert all(answer.ResultStatus != "Success" for answer in answers), answers
                break
            self.acknowledged += 1
        return self

    def check(self, kms):
        """The step that failed may have happened, but only as a whole. Gives the number of live objects."""
        live = kms.locate(ObjectGroup=self.group)
        possible = self.LIVE[self.acknowledged :][: 1 if self.failure is None else 2]
        assert len(live) in possible, (self.acknowledged, self.failure, live)
        if not live:
            return 0
        answers = kms.send(*[("GetAttributes", {"UniqueIdentifier": key}) for key in live])
        objects = {key: answer.ResponsePayload.Attributes for key, answer in zip(live, answers, strict=True)}
        links = {(key, to.LinkType, to.LinkedObjectIdentifier) for key in live for to in objects[key].all("Link")}
        for key, kind, target in links:
            assert (target, MIRRORS[kind], key) in links or (target not in live and kind == "ReplacedObjectLink")
        replaced = {key for key, kind, _ in links if kind == "ReplacementObjectLink"}
        for key, attributes in objects.items():
            assert attributes.State == "Active"
            assert (attributes.Name is not None) == (attributes.ObjectType == "SymmetricKey" and key not in replaced)
        assert {key: kms.secret(key) for key in self.secrets} == self.secrets
        return len(live)


def check_all(site, kms, stories):
    """Also that the store is sound, and holds no object from outside these stories."""
    assert sum(story.check(kms) for story in stories) == len(kms.locate())
    assert site.admin("store.verify")["faults"] == []
