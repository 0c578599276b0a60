"""Sign a request to AWS again once it has been changed, since its signature (SigV4) covers its URL and its body."""

import hashlib
import hmac
import os
import re
from typing import Any
from urllib.parse import parse_qsl, quote

from tracestore.capture.http.messages import Request, field, without
from tracestore.capture.seams import seam

_ALGORITHM = "AWS4-HMAC-SHA256"
_AUTHORIZATION = re.compile(rf"{_ALGORITHM} Credential=([^/]+)/([^,]+), *SignedHeaders=([^,]+),")
_BODY_DIGEST = "x-amz-content-sha256"

_secret_keys: dict[str, str] = {}
"""By access key id, the keys that this process has signed with."""


def adapt(auth: Any) -> None:
    """Watch botocore's signers, which Anthropic's and OpenAI's SDKs and LiteLLM use too."""

    @seam(getattr(auth, "SigV4Auth", None) or auth.CrtSigV4Auth, "add_auth")
    def _(original: Any, signer: Any, request: Any) -> None:
        if signer.credentials is not None:
            _secret_keys[signer.credentials.access_key] = signer.credentials.secret_key


def signed_again(request: Request) -> Request:
    """The request with a signature that fits it, if it has one and we know the key."""
    if (signed := _AUTHORIZATION.match(field(request.headers, "authorization"))) is None:
        return request
    key_id, scope, names = signed.groups()
    is_in_environment = os.environ.get("AWS_ACCESS_KEY_ID") == key_id
    if not (secret := _secret_keys.get(key_id) or (is_in_environment and os.environ.get("AWS_SECRET_ACCESS_KEY"))):
        return request
    headers, digest = without(request.headers, "authorization"), hashlib.sha256(request.body or b"").hexdigest()
    if (declared := field(headers, _BODY_DIGEST)) == "UNSIGNED-PAYLOAD":
        digest = declared
    elif declared:
        headers = [*without(headers, _BODY_DIGEST), (_BODY_DIGEST, digest)]
    values = {"host": request.host} | {name.lower(): " ".join(value.split()) for name, value in headers}
    covered = [name for name in names.split(";") if name in values]
    query = sorted((quote(name, ""), quote(value, "")) for name, value in parse_qsl(request.url.query, True))
    canonical = [
        request.method,
        request.url.path if "/s3/" in scope else quote(request.url.path or "/"),  # All but S3 encode it twice.
        "&".join(map("=".join, query)),
        "".join(f"{name}:{values[name]}\n" for name in covered),
        ";".join(covered),
        digest,
    ]
    summary = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{secret}".encode()
    for part in (*scope.split("/"), "\n".join([_ALGORITHM, values.get("x-amz-date", ""), scope, summary])):
        key = hmac.digest(key, part.encode(), "sha256")
    authorization = (
        f"{_ALGORITHM} Credential={key_id}/{scope}, SignedHeaders={';'.join(covered)}, Signature={key.hex()}"
    )
    return request._replace(headers=[*headers, ("Authorization", authorization)])
