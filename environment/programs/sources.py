"""Which archive a program is built from. Only the pinned one will do, unless the user names a substitute."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import archives
from debian_sources import Debian

from tracestore.engine.bundles.programs.definition import Program
from tracestore.errors import InputError


@dataclass(frozen=True)
class Sources:
    folders: Sequence[Path]
    """Local archives. Giving any turns downloads from the definitions' URLs off."""
    debian: Debian | None
    substitutes: Mapping[str, Path | None]
    """By program id. None stands for Debian's archive of the same version."""
    downloads: Path

    def archive(self, program: Program, package: str | None) -> Path:
        pin = program.source.sha256
        if path := self.substitutes.get(program.id) or archives.find(pin, [*self.folders, self.downloads]):
            return path
        if self.debian:
            return self._from_debian(self.debian, program, package)
        if self.folders:
            raise InputError(
                f"no file in {', '.join(map(str, self.folders))} has SHA-256 {pin}, the digest of "
                f"{program.source.url}. To build from another archive, use --substitute {program.id}=FILE"
            )
        return archives.download(program.source.url, pin, self.downloads)

    def _from_debian(self, debian: Debian, program: Program, package: str | None) -> Path:
        offers = debian.offers(package) if package else []
        if pinned := [offer for offer in offers if offer.sha256 == program.source.sha256]:
            return debian.fetch(pinned[0])
        if not (alike := [offer for offer in offers if offer.version == program.version]):
            others = ", ".join(dict.fromkeys(offer.version for offer in offers)) or "none"
            raise InputError(f"Debian has no source of version {program.version} (it has {others}). Use --archives DIR")
        if program.id not in self.substitutes:
            raise InputError(
                f"Debian has version {program.version}, but not in the pinned archive. "
                f"To build from Debian's, add --substitute {program.id}"
            )
        return debian.fetch(alike[0])
