"""Resolve a Plan's references to secrets: the user's own, or generated ones."""

import base64
import hashlib
from collections.abc import Mapping
from typing import Any

import pulumi

from ..config.secrets import SecretRef

_BCRYPT_ALPHABET = bytes.maketrans(
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
    b"./ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789",
)


def htpasswd_line(user: str, password: str, cluster: str) -> str:
    """The salt follows from the cluster and the password, so that a second `up` changes nothing."""
    import bcrypt

    seed = hashlib.scrypt(password.encode(), salt=cluster.encode(), n=2**14, r=8, p=1, dklen=16)
    # nginx hashes on every query, so the cost is htpasswd's own default. bcrypt reads 72 bytes.
    salt = b"$2b$05$" + base64.b64encode(seed).translate(_BCRYPT_ALPHABET)[:22]
    return f"{user}:{bcrypt.hashpw(password.encode()[:72], salt).decode()}\n"


class SecretValues:
    def __init__(self, prefix: str, cluster: str, given: Mapping[str, pulumi.Input[str]]) -> None:
        self._prefix, self._cluster = prefix, cluster
        self._values = {key: pulumi.Output.secret(value) for key, value in given.items()}

    def resolved(self, data: Mapping[str, Any], parent: pulumi.Resource | None) -> dict[str, Any]:
        return {
            key: self._value(value, parent) if isinstance(value, SecretRef) else value for key, value in data.items()
        }

    def _value(self, reference: SecretRef, parent: pulumi.Resource | None) -> pulumi.Output[str]:
        if reference.key not in self._values:
            import pulumi_random

            name, options = f"{self._prefix}-{reference.key}", pulumi.ResourceOptions(parent=parent)
            self._values[reference.key] = pulumi.Output.secret(
                pulumi_random.RandomPassword(name, length=32, special=False, opts=options).result
            )
        value, user = self._values[reference.key], reference.htpasswd_user
        return value.apply(lambda password: htpasswd_line(user, password or "", self._cluster)) if user else value
