"""Sign a manifest and check the signature, with OpenSSH's `ssh-keygen -Y`."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import IO

import msgspec

from tracestore.archive.container import MANIFEST, SIGNATURE
from tracestore.errors import InputError
from tracestore.files.reading import as_text

NAMESPACE = "tracestore-archive"

_PUBLIC_KEY = re.compile(r"(?:ssh-|ecdsa-|sk-)\S+ +AAAA\S+")


class Signature(msgspec.Struct):
    """What checking an archive's signature found."""

    status: str
    """`absent`, `invalid`, `valid` (by some key), `trusted` (by one of those given) or `untrusted` (by another)"""
    key: str | None = None
    """The fingerprint of the key that made it."""
    signer: str | None = None
    """The name that the reader's file gives that key."""


def sign(folder: Path, key: Path) -> None:
    """Sign the manifest. A passphrase is asked for on the terminal. A public key's file signs through the SSH agent."""
    done = _keygen("sign", "-f", key.absolute(), "-n", NAMESPACE, folder / MANIFEST)
    if done.returncode or not (folder / SIGNATURE).exists():
        said = done.stderr.strip().rpartition("\n")[2]
        raise InputError(f"ssh-keygen cannot sign with it: {said}", str(key))


def check_signature(folder: Path, signers: Path | None) -> Signature:
    """Check the manifest's signature. `signers` holds public keys, or is a file of OpenSSH's allowed signers."""
    allowed = _allowed_signers(signers) if signers else None
    if not (signature := folder / SIGNATURE).exists():
        return Signature("absent")
    with (folder / MANIFEST).open("rb") as manifest:
        done = _keygen("check-novalidate", "-n", NAMESPACE, "-s", signature, stdin=manifest)
    if done.returncode or not (key := re.search(r"SHA256:\S+", done.stdout)):
        return Signature("invalid")
    if allowed is None:
        return Signature("valid", key[0])
    with tempfile.TemporaryDirectory() as scratch:
        listed = Path(scratch, "signers")
        listed.write_text(allowed)
        for name in _keygen("find-principals", "-f", listed, "-s", signature).stdout.splitlines():
            with (folder / MANIFEST).open("rb") as manifest:
                done = _keygen("verify", "-f", listed, "-I", name, "-n", NAMESPACE, "-s", signature, stdin=manifest)
            if done.returncode == 0:
                return Signature("trusted", key[0], name)
    return Signature("untrusted", key[0])


def _allowed_signers(path: Path) -> str:
    try:
        lines = [line.strip() for line in as_text(path.read_bytes(), "replace").splitlines()]
    except OSError as error:
        raise InputError(str(error.strerror), str(path)) from None
    if not any(map(_PUBLIC_KEY.search, lines)):
        raise InputError("it holds no public key. Name a .pub file, or a file of allowed signers", str(path))

    def named(line: str) -> str:
        if not (key := _PUBLIC_KEY.match(line)):
            return line
        return f"{re.sub(r'[^A-Za-z0-9@._-]', '_', line[key.end() :].strip() or path.name)} {key[0]}"

    return "".join(f"{named(line)}\n" for line in lines)


def _keygen(*words: object, stdin: IO[bytes] | None = None) -> "subprocess.CompletedProcess[str]":
    if (program := shutil.which("ssh-keygen")) is None:
        raise InputError("signatures need OpenSSH's ssh-keygen, which is not installed")
    command = [program, "-Y", *map(str, words)]
    return subprocess.run(command, stdin=stdin, capture_output=True, text=True, errors="replace")
