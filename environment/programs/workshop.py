"""One build while it is made: its folders, its compiler, its log, and the steps that recipes are written in."""

import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import archives

from tracestore.engine.bundles.programs.definition import Program
from tracestore.errors import InputError

LOG_LINES_SHOWN = 8


@dataclass(frozen=True)
class Kind:
    name: str
    objects: str
    flags: str
    compilers: tuple[str, ...]
    """The first that is installed is the default. The pinned toolchain's comes first."""


COVERAGE = Kind("gcov", "obj-gcov", "-g -O0 -fprofile-arcs -ftest-coverage", ("gcc-11", "gcc"))
SANITISER = Kind(
    "asan-ubsan",
    "obj-native",
    "-g -O1 -fno-omit-frame-pointer -fno-optimize-sibling-calls -fsanitize=address,undefined -fno-sanitize-recover=all",
    ("clang-15", "clang", "gcc"),
)


@dataclass
class Workshop:
    program: Program
    kind: Kind
    folder: Path
    compiler: str
    jobs: int
    adjustments: list[str] = field(default_factory=list)
    """What this host needed that the pinned image does not."""
    supplied: list[Path] = field(default_factory=list)
    """The user's files that the recipe asked for."""

    @property
    def objects(self) -> Path:
        return self.folder / self.kind.objects

    @property
    def binary(self) -> Path:
        return self.folder / self.program.binary.replace(f"{COVERAGE.objects}/", f"{self.kind.objects}/", 1)

    @property
    def log(self) -> Path:
        return self.folder / "tracestore-build.log"

    @property
    def record(self) -> Path:
        """It is written last, so only a build that passed its check has one."""
        return self.folder / "tracestore-build.json"

    @property
    def toolchain(self) -> dict[str, str]:
        folder, name = os.path.split(self.compiler)
        cxx = Path(folder, name.replace("clang", "clang++").replace("gcc", "g++"))
        return {"CC": self.compiler, "CXX": str(cxx), "CFLAGS": self.kind.flags, "CXXFLAGS": self.kind.flags}

    def run(self, *words: str | Path, cwd: Path | None = None, **variables: str) -> None:
        """Run a step, by default among the objects. The user's own CFLAGS or CONFIG_SITE would change the branches."""
        environment = {
            **{name: os.environ[name] for name in ("PATH", "TMPDIR") if name in os.environ},
            "LC_ALL": "C",
            "ASAN_OPTIONS": "detect_leaks=0",  # The probes of configure leak, and would give the wrong answers.
            **self.toolchain,
            **variables,
        }
        command, cwd = shlex.join(map(str, words)), cwd or self.objects
        with self.log.open("a") as log:
            print(f"$ cd {cwd} && {command}", file=log, flush=True)
            try:
                done = subprocess.run(words, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            except FileNotFoundError as error:
                raise InputError(f"{words[0]} is needed, and was not found") from error
        if done.returncode:
            tail = self.log.read_text(errors="replace").splitlines()[-LOG_LINES_SHOWN:]
            raise InputError("\n    ".join([f"`{command}` exited {done.returncode}. {self.log} ends:", *tail]))

    def configure(self, *settings: str) -> None:
        """Configure among the objects, from the source that was unpacked there or else from the one above."""
        tree = self.objects if any(self.objects.glob("configure*")) else self.folder
        self.run(self.configure_script(tree, self.objects), *self.program.build.configure, *settings)

    def configure_script(self, tree: Path, cwd: Path) -> str:
        """Generate the script if it is missing, as in a snapshot of a repository, and give its path from `cwd`."""
        if not (tree / "configure").exists():
            self.run("autoreconf", "--force", "--install", cwd=tree)
        return f"{os.path.relpath(tree, cwd)}/configure"

    def make(self, *words: str, serial: bool = False, **variables: str) -> None:
        self.run("make", f"--jobs={1 if serial else self.jobs}", *words, cwd=self.objects, **variables)

    def adjust_if_libc_has(self, function: str, *settings: str) -> tuple[str, ...]:
        """Give the settings that hide a function, if the compiler's C library has it."""
        probe = f"char {function}(void); int main(void) {{ return {function}(); }}"
        words = [self.compiler, "-x", "c", "-", "-o", os.devnull]
        if subprocess.run(words, input=probe, capture_output=True, text=True).returncode:
            return ()
        self.adjustments += settings
        return settings

    def unpack(self, archive: Path, name: str) -> Path:
        """Put a dependency's source among the objects."""
        archives.unpack(archive, self.objects / name)
        return self.objects / name

    def stage_sources(self) -> None:
        """Generated parsers name their sources relative to the objects, where lcov then looks for them."""
        for entry in self.program.build.stage_sources:
            if not (target := self.folder / entry.recorded_path).exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.folder / entry.source, target)
