"""Read a bundle. Everything is checked as it is read, since it may have changed since it was validated."""

import codecs
import contextlib
import hashlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from tracestore.arguments import StrPath
from tracestore.engine.bundles.fields.flaws import Flaw, Refused, input_error, shown
from tracestore.engine.bundles.fields.limits import LINE_BYTES_MAX
from tracestore.engine.bundles.fields.members import REF_PREFIX
from tracestore.engine.bundles.fields.strict_json import UNREADABLE, StrictJson
from tracestore.engine.bundles.format.files import open_blobs, open_file, read_blob
from tracestore.engine.bundles.format.models import (
    BLOBS_FOLDER,
    CASES_FILE,
    TOOL_FILE,
    Case,
    ToolFile,
    check_case,
    check_tool,
)
from tracestore.errors import InputError

_REF = re.compile(REF_PREFIX + "([0-9a-f]{64})")


def bundle_folder(folder: StrPath) -> Path:
    path = Path(folder)
    try:
        if path.is_dir():
            return path
        cause = "it is not a folder" if path.exists() else "there is no such folder"
    except OSError as error:
        cause = str(error.strerror)
    raise InputError(f"{cause}. A bundle is a folder with {TOOL_FILE}, {CASES_FILE} and {BLOBS_FOLDER}/.", str(folder))


def tool_bytes(folder: Path) -> bytes:
    with open_file(folder / TOOL_FILE) as file:
        data = file.read(LINE_BYTES_MAX + 1)
    if len(data) > LINE_BYTES_MAX:
        raise Refused(f"it has over {LINE_BYTES_MAX:,} bytes", "Shorten its notes")
    return data


def parse_tool(data: bytes) -> tuple[Any, ToolFile | None, list[Flaw]]:
    """A tool.json's value or UNREADABLE, its model if it has that shape, and all that is wrong with it."""
    members, flaws = StrictJson().parse(data)
    if members is UNREADABLE:
        return members, None, flaws
    tool, more = check_tool(members)
    return members, tool, flaws + more


def case_lines(file: BinaryIO, see: Callable[[bytes], object] = len) -> Iterator[tuple[int, Any, list[Flaw]]]:
    """Each line's number, its value or UNREADABLE, and what is wrong with it as a line. `see` is shown every byte."""
    parse, number = StrictJson().parse, 0
    while line := file.readline(LINE_BYTES_MAX + 1):
        number += 1
        see(line)
        if len(line) > LINE_BYTES_MAX and not line.endswith(b"\n"):
            while not line.endswith(b"\n") and (line := file.readline(LINE_BYTES_MAX)):
                see(line)
            yield number, UNREADABLE, [Flaw(f"the line has over {LINE_BYTES_MAX:,} bytes", "Move data to blobs")]
        elif number == 1 and line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            while rest := file.read(LINE_BYTES_MAX):  # Every other line would be refused for the same reason.
                see(rest)
            yield number, *parse(line)
        elif line.isspace():
            yield number, UNREADABLE, [Flaw("the line is blank", "Remove it")]
        else:
            value, flaws = parse(line.removesuffix(b"\n"))
            if not line.endswith(b"\n"):
                flaws.append(Flaw("the last line has no line feed", "End it with one"))
            yield number, value, flaws


class Bundle:
    """A bundle's folder, open for reading. `tool` is its tool.json as a model, and `tool_json` the same as written."""

    def __init__(self, folder: StrPath) -> None:
        self.folder = bundle_folder(folder)
        with self._naming_in_errors(TOOL_FILE):
            members, tool, flaws = parse_tool(tool_bytes(self.folder))
        if tool is None or flaws:
            raise input_error(flaws, self.folder / TOOL_FILE)
        self.tool: ToolFile = tool
        self.tool_json: dict[str, Any] = members

    def cases(self) -> Iterator[Case]:
        """The cases in order, each held to the rules that need neither the blobs, the program nor the other cases."""
        with self._naming_in_errors(CASES_FILE), open_file(self.folder / CASES_FILE) as file:
            for number, members, flaws in case_lines(file):
                if not flaws:
                    case, _, flaws = check_case(members)
                if flaws:
                    raise input_error(flaws, self.folder / CASES_FILE, number)
                yield case

    def blob(self, ref: str) -> bytes:
        if not (match := _REF.fullmatch(ref)):
            raise InputError(f"{shown(ref)} is not a ref", str(self.folder))
        with self._naming_in_errors(f"{BLOBS_FOLDER}/{match[1]}"), open_blobs(self.folder) as blobs:
            return read_blob(blobs, match[1])

    def digests(self) -> dict[str, str]:
        """The digests of tool.json and cases.jsonl, read afresh."""
        return {"tool_json_sha256": self._digest(TOOL_FILE), "cases_jsonl_sha256": self._digest(CASES_FILE)}

    def _digest(self, name: str) -> str:
        with self._naming_in_errors(name), open_file(self.folder / name) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @contextlib.contextmanager
    def _naming_in_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except Refused as refused:
            raise input_error([refused.flaw], self.folder / name) from None
        except OSError as error:
            raise InputError(str(error.strerror), str(self.folder / name)) from None
