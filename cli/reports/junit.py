"""Write test cases as JUnit XML, for CI."""

from collections.abc import Iterable, Sequence
from typing import IO, NamedTuple

from tracestore.cli.reports.text import in_xml

_MESSAGE_CHARS_MAX = 2000


class JUnitCase(NamedTuple):
    name: str
    problem: str = ""
    """`failure`, `error`, or nothing for a pass."""
    kind: str = ""
    message: str = ""
    text: str = ""
    seconds: float = 0


def write_junit(name: str, suites: Iterable[tuple[str, Sequence[JUnitCase]]], file: IO[str]) -> None:
    file.write(f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="{in_xml(name)}">\n')
    for suite, cases in suites:
        problems = [case.problem for case in cases]
        counts = f'tests="{len(cases)}" failures="{problems.count("failure")}" errors="{problems.count("error")}"'
        file.write(f'<testsuite name="{in_xml(suite)}" {counts}>\n')
        file.writelines(_element(suite, case) for case in cases)
        file.write("</testsuite>\n")
    file.write("</testsuites>\n")


def _element(suite: str, case: JUnitCase) -> str:
    about = f'type="{in_xml(case.kind)}" message="{in_xml(case.message[:_MESSAGE_CHARS_MAX])}"'
    inner = case.problem and f"<{case.problem} {about}>{in_xml(case.text)}</{case.problem}>"
    names = f'classname="{in_xml(suite)}" name="{in_xml(case.name)}"'
    return f'<testcase {names} time="{case.seconds:.3f}">{inner}</testcase>\n'
