"""The signed assertion with which a SMART backend service asks for a token."""

import time
from uuid import uuid4

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ec import SECP384R1, EllipticCurvePrivateKey
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from adapter.core.errors import UsageError
from adapter.destinations.http.settings import SmartAuth

LIFETIME_S = 240
"""SMART allows five minutes; the fifth is left for a clock that runs ahead."""
MIN_RSA_BITS = 2048


def signing_key(auth: SmartAuth) -> tuple[RSAPrivateKey | EllipticCurvePrivateKey, str]:
    """Read the private key, and give it with the name of its signing algorithm."""
    pem = auth.key_file.read().encode()
    try:
        key = load_pem_private_key(pem, password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise UsageError(f"{auth.key_file.path}: not a PEM private key without a passphrase") from None
    if isinstance(key, RSAPrivateKey) and key.key_size >= MIN_RSA_BITS:
        return key, "RS384"
    if isinstance(key, EllipticCurvePrivateKey) and isinstance(key.curve, SECP384R1):
        return key, "ES384"
    raise UsageError(f"{auth.key_file.path}: SMART needs an RSA key of {MIN_RSA_BITS} bits or more, or a P-384 key")


def assertion_form(auth: SmartAuth, token_url: str) -> dict[str, str]:
    key, algorithm = signing_key(auth)
    claims = {
        "iss": auth.client_id,
        "sub": auth.client_id,
        "aud": token_url,
        "exp": int(time.time()) + LIFETIME_S,
        "jti": str(uuid4()),
    }
    return {
        "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
        "client_assertion": jwt.encode(claims, key, algorithm, headers={"kid": auth.key_id}),
    }
