"""What varies in a command's output from one run to the next, or between the machine and the sandbox.

Each rule knows the words around what it hides. A bare number, duration or date may be the very value that changed.
So may any that a command only read from a file, and a clock time that is near neither of the runs that are compared.
"""

import json
import re
from collections.abc import Callable
from functools import cached_property
from itertools import groupby

from tracestore.engine.diffs.clocks import MONTHS, Clocks
from tracestore.engine.diffs.file_readers import OwnFiles, prints
from tracestore.engine.diffs.uncaptured import UncapturedCalls
from tracestore.engine.diffs.volatile import embedded_json
from tracestore.engine.support.dummy_keys import DUMMY
from tracestore.engine.support.providers import KEY_VARIABLES
from tracestore.events import GitChanged
from tracestore.traces import Trace
from tracestore.values import Plain, printable, to_text

_Rules = list[tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]]]

_SPAN = r"(?:\d+(?:[.,]\d+)? ?(?:[nµum]?s|secs?|seconds?|milliseconds?|m|mins?|minutes?|h)(?![a-z]) ?){1,3}(?<! )"
_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?"
_DAY = r"\d{4}[-/]\d\d[-/]\d\d"
_ZONE = r"(?:Z| ?[+-]\d\d:?\d\d| UTC)?"
_STAMP = rf"(?:{_DAY}[T ])?{_CLOCK}(?: [AP]M)?{_ZONE}"
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
_MONTH = f"(?:{'|'.join(MONTHS)})"
_LEVEL = r"(?i:trace|debug|info|notice|warn|warning|error|critical|fatal)"
_TIMED = (
    r"(?i:passed|failed|errors?|skipped|warnings?|deselected|xfailed|xpassed|rerun|ran|tests?|collected|done|finished"
    r"|completed?|built|compiled|successfully|succeeded|packages?|files?|modules?|ready|up to date|target\(s\))"
)
_TEMPORARY = r"(?:/tmp|/var/folders/[\w+-]+/[\w+-]+/T)"


def _unless_a_word(match: re.Match[str]) -> str:
    return match[0] if re.fullmatch(r"[A-Z]?[a-z]+|\d+", match["random"]) else f"{match[1]}<temporary>"


def _compiled(*rules: tuple[str, str | Callable[[re.Match[str]], str]]) -> _Rules:
    return [(re.compile(pattern), replacement) for pattern, replacement in rules]


_KEY = f"(?:{'|'.join(KEY_VARIABLES)})"
_PROXY = r"http://127\.0\.0\.1:\d+/tracestore-proxy-[0-9a-f]*"
_SESSION_FOLDER = r"/tracestore-[a-z0-9_]{8}(?![\w-])"
_STARTUP_FOLDER = r"/engine/(?:running/joining|commands)/startup(?![\w.-])"
"""How our entry in PYTHONPATH ends. Recordings of the first release have the second form."""
_OUR_NAME = (
    rf"(?:TRACESTORE_\w+|{_KEY}|_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL|GEMINI_CLI_SYSTEM_DEFAULTS_PATH"
    r"|UV_OFFLINE|CLAUDE_PID|CLAUDE_CODE_(?:MESSAGING_\w+|SESSION_ID)|CODEX_(?:SESSION|THREAD)_ID)"
)
"""The variables that we set, and those in which a coding agent names its session."""

# A replay may set a variable that its recording did not, so ours are dropped and not just blanked.
_OUR_VARIABLES = _compiled(
    (rf"(?m)^(?:declare -x |export )?(?:{_OUR_NAME}=|\w+=[\"']?{_PROXY}).*\n?", ""),
    (rf"(?:'{_OUR_NAME}': '[^'\n]*'|'\w+': '{_PROXY}[^'\n]*')(?:, )?", ""),
    (r"(?<='), (?=\}\)?$)", ""),
)
_KEY_VALUES = _compiled((rf"\b{DUMMY}\b|\[redacted:env:{_KEY}\]", ""))

_ANYWHERE = _compiled(
    (_PROXY, "<proxy>"),
    (
        rf"/dev/\.tracestore\b|(?:{_TEMPORARY}|/dev/(?:fd|null)/tracestore/[^\s:]{{0,200}}?){_SESSION_FOLDER}",
        "<session>",
    ),
    (rf"(?<![^\s:='\"])/[^\s:]{{0,200}}?{_SESSION_FOLDER}(?=/launchers)", "<session>"),
    (r"/dev/(?:fd|null)/tracestore(?=<session>)|<session>/launchers:", ""),
    (rf"(?<![^\s:='\"])/[^\s:'\"]{{0,200}}?{_STARTUP_FOLDER}", "<startup>"),
    (r"(?<= at )0x[0-9a-fA-F]{6,16}\b|\b0x(?:0000)?(?:7f|7e|ff|aa|5[56])[0-9a-f]{10}\b|\b0xc000\w{6}\b", "<address>"),
    (r"/tmp(?:\.[A-Za-z0-9]{10}|[a-z0-9_]{8})(?!\w)", "/<temporary>"),
    (r"(/pytest-of-[^/\s]{1,64}/pytest-|/go-build)\d+", r"\1<temporary>"),
    (rf"({_TEMPORARY}/\S{{0,200}}?)[0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}", r"\1<temporary>"),
    (rf"({_TEMPORARY}/[\w.-]{{1,64}}?[-_.])(?P<random>[a-z0-9_]{{8}}|[A-Za-z0-9]{{6}})(?![\w.-])", _unless_a_word),
)

_ASSERTION = re.compile(r"^(?:E|>) |^[-+?] |(?i:assert|expected|received|actual)")
"""A line that says what a test found, so that its numbers all count."""

_DURATIONS = _compiled(
    (rf"(\b{_TIMED}[,;]? in ){_SPAN}(?: \(\d+:\d\d:\d\d\))?(?=[ =.!)]*$)", r"\1<duration>"),
    (r"^=+ (.* in <duration>) =+$", r"= \1 ="),  # pytest pads the line to a fixed width.
    (rf"^(\s*[✓✔✕✖√×] .*?) \(?{_SPAN}\)?$", r"\1"),  # noqa: RUF001  Some runners time only their slow tests.
    (rf"^(\s*(?:PASS|FAIL|--- (?:PASS|FAIL|SKIP):|\d+ passing|\d+ passed) .*?) ?\({_SPAN}\)$", r"\1"),
    (rf"^(\s*\d+ (?:passing|passed)) \({_SPAN}\)$", r"\1"),
    (rf"^((?:ok|FAIL) *\t\S+\t)(?:{_SPAN}|\(cached\))", r"\1<duration>"),
    (rf"^{_SPAN}(?= (?:call|setup|teardown) )", "<duration>"),
    (rf"^(real|user|sys)\s+(?:{_SPAN}|\d+\.\d+)$", r"\1 <duration>"),
    (rf"^(Time: {{2,}}|\s+Duration {{2,}}){_SPAN}(?:, estimated .*| \(.*\))?$", r"\1<duration>"),
    (r"^(\S? *duration_ms:? )\d+\.\d+$", r"\1<duration>"),
    (rf"((?i:\btook|\belapsed(?: time)?|\b(?:wall|total|execution) time)[:=]? *){_SPAN}", r"\1<duration>"),
)

_OF_PROCESSES = _compiled(
    (r"^(Wall time: )[\d.]+ seconds$", r"\1<duration>"),  # Codex says this of every command.
    (rf"(?<=/_logs/){_DAY}T[\d_]+Z", "<time>"),
    (r"(\b(?i:pid|ppid|pgid|process id)[:= ] ?|\(node:)\d+\b", r"\1<pid>"),
    (r"^(\[\d+\] )\d+$|^==\d+(?===)", r"\1<pid>"),
    (r"(: line \d+: ) *\d+(?= (?:Killed|Terminated|Aborted|Segmentation fault))", r"\1<pid>"),
)

# In each of these, the group `time` varies if it is near one of the runs.
_STAMPS = [
    re.compile(pattern)
    for pattern in (
        rf"\b(?P<time>{_WEEKDAY},? (?:{_MONTH} +\d\d?|\d\d? {_MONTH} \d{{4}}) {_CLOCK}(?: [AP]M)?(?: [A-Z]{{3,5}})?"
        rf"(?: \d{{4}})?{_ZONE})",
        rf"^(?:(?:Author|Commit)?Date: {{2,}}|\s*Start at +)(?P<time>{_STAMP})$",
        rf"^\[(?P<time>{_STAMP})\]",
        rf"^(?P<time>{_STAMP})(?=[ |:\[-]+(?:[\w.]+[ |:\[-]+)?{_LEVEL}\b)",
        rf"\b(?P<time>{_DAY}[T ]\d\d:\d\d:\d\d\.\d{{3,9}}{_ZONE})",
    )
]
_ANY_TIME = re.compile(rf"\b(?P<time>{_STAMP}|{_DAY}(?:[T ]\d\d:\d\d{_ZONE})?|1\d{{9}}(?:\.\d+|\d{{3}})?\b)")

_TELLS_TIME = re.compile(
    r"(?:^|[;&|(`\n] *)(?:date|stat|uptime)(?: |$|[;)`])|\bgit (?:log|show|blame|reflog)\b.*(?:--date|%[ac][dirDIs])"
    r"|\bgit blame\b|\b(?:now|today|ctime|asctime)\(\)"
)
_FILE_TIMES = _compiled((rf"^( ?(?:Access|Modify|Change|Birth): ){_STAMP}$", r"\1<time>"))
"""The times that `stat` prints. As in a listing, they are of when a file was copied or put back."""
_AGES = _compiled((r"\b\d+ (?:years?, \d+ )?(?:second|minute|hour|day|week|month|year)s? ago\b", "<time>"))

_LISTED = re.compile(
    r"(?P<mode>[-dlcbps][-rwxsStT]{9})[.+@]? +(?P<links>\d+) +(?P<owners>\S+(?: +\S+)?) +(?P<size>\d[\d.,]*[BKMGT]?) +"
    rf"(?:(?:{_MONTH} +\d\d?|\d\d? {_MONTH}) +(?:\d\d:\d\d|\d{{4}})|{_DAY} \d\d:\d\d(?::[\d.]+ [+-]\d{{4}})?)"
    r" (?P<name>.+)"
)
_TOTAL = re.compile(r"\btotal \d[\d.,]*[KMGT]?(?=\n[-dlcbps][-rwxsStT]{9}|\n?\Z(?<=total 0))")
_UNMAPPED = {"nobody": "root", "nogroup": "root", "65534": "0"}

_OF_THE_STORE = re.compile(
    r"(?:grep: |Binary file |\?\? |!! |\s*[\d.]+[KMG]?\s+|\s+|d\S{9} .* )?(?:[^\s:]*/)?\.tracestore"
    r"(?:/\S*(?::.*| matches)?)?"
)
_WALKS_FOLDERS = re.compile(
    r"(?i)(?<![a-z])(?:find|fd|rg|du|r?glob|listdir|scandir|iterdir|os\.walk)(?![a-z])"
    r"|\bgrep\b.* -(?:[a-z]*r|-recursive)|^grep"
)
_PATH = re.compile(
    r"(?:Binary file |grep: |\s*\d[\d.]*[KMG]?\s+)?"
    r"(\.{0,2}/[^:]*+|(?=[^\s:]*?(?:/|\.[A-Za-z]))[^\s:]++|[A-Z]\w*file|LICENSE|README|NOTICE|COPYING)(?::|$)"
)

_NEW_COMMIT = re.compile(r"\[(?:detached HEAD|[^\s\]]{1,200})(?: \(root-commit\))? ([0-9a-f]{7,40})\] ")
_HASH = re.compile(r"\b[0-9a-f]{7,64}\b")
_HASH_CHARS_MIN = 7

_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_JSON_STATUS = re.compile(r'"(?:exit_?code|exitCode|return_?code)": ?-?\d')
_JSON_MEASURE = re.compile(r'("(?:(?:duration|elapsed|wall_time)(?:_[a-z]+|Ms)?|pid)": ?)[\d.eE+-]+')


class OutputNormaliser:
    """Takes what varies out of the results of one run's uncaptured tools. `others` are the runs it is compared with."""

    def __init__(self, trace: Trace, uncaptured: UncapturedCalls, *others: Trace) -> None:
        self._trace, self._uncaptured, self._compared = trace, uncaptured, (trace, *others)

    @classmethod
    def of_pair(
        cls, recorded: Trace, trace: Trace, uncaptured: UncapturedCalls
    ) -> tuple["OutputNormaliser", "OutputNormaliser"]:
        """A normaliser for each of two runs. Each knows of the other run, so that equal texts stay equal."""
        return cls(recorded, uncaptured, trace), cls(trace, uncaptured, recorded)

    def removed(self, result: Plain, tool: str, command: str) -> Plain:
        """A command's result without what varies in it."""
        text = to_text(result)
        if type(result) is str and embedded_json(text) is None:
            return self._from_output(text, tool, command)

        def from_string(match: re.Match[str]) -> str:
            output = json.loads(match[0])
            steady = self._from_output(output, tool, command)
            if steady == output and "\n" not in output:
                return match[0]
            return json.dumps(printable(steady), ensure_ascii=False)

        # Beside an exit status these measure the command. Anywhere else a duration may be data.
        steady = _JSON_MEASURE.sub(r"\g<1>0", text) if _JSON_STATUS.search(text) else text
        steady = _JSON_STRING.sub(from_string, steady)
        if type(result) is str:
            return steady
        return result if steady == text else json.loads(steady)

    @cached_property
    def _commits(self) -> set[str]:
        """How the ids of the run's own commits start. Where its files were not watched, git's messages tell."""
        made = [commit[0] for event in self._trace.of_type(GitChanged) for commit in event.commits or ()]
        for _, result in self._uncaptured.carried(self._trace):
            made += _NEW_COMMIT.findall(result.turn.text)
        return {commit[:_HASH_CHARS_MIN] for commit in made}

    @cached_property
    def _clocks(self) -> Clocks:
        return Clocks(self._compared)

    @cached_property
    def _own_files(self) -> OwnFiles:
        return OwnFiles(self._compared)

    def _if_near(self, match: re.Match[str]) -> str:
        return match[0].replace(match["time"], "<time>") if self._clocks.may_have_shown(match["time"]) else match[0]

    def _line_rules(self, text: str, tool: str, command: str) -> _Rules:
        printed = prints(tool, command)
        if printed != "anything" and self._own_files.is_read_by(command, text):
            printed = "anything"
        if printed == "files":
            return _OF_PROCESSES
        rules, stamps = list(_OF_PROCESSES), _STAMPS
        if printed == "anything":
            rules += _DURATIONS
        if _TELLS_TIME.search(command):
            rules += _FILE_TIMES
            if "git " in command:
                rules += _AGES
            stamps = [*_STAMPS, _ANY_TIME]
        return [*rules, *((stamp, self._if_near) for stamp in stamps)]

    def _from_output(self, text: str, tool: str, command: str) -> str:
        # A command that the model wrote names the recording's commit in the replay too.
        commits = self._commits | {named[:_HASH_CHARS_MIN] for named in _HASH.findall(command)}
        text = _HASH.sub(lambda found: "<commit>" if found[0][:_HASH_CHARS_MIN] in commits else found[0], text)
        text = _NEW_COMMIT.sub(lambda found: found[0].replace(found[1], "<commit>"), text)
        text = re.sub(r"(?m)^Output: (?=\S)", "Output:\n", text)  # Gemini CLI's label shares the first line.
        if prints(tool, command) == "anything":
            text = _applied(_OUR_VARIABLES, text)
        if re.search(_KEY, command):
            text = _applied(_KEY_VALUES, text)
        text = _TOTAL.sub("total <blocks>", _applied(_ANYWHERE, text))
        rules = self._line_rules(text, tool, command)
        lines = [_steady_line(line, rules) for line in text.split("\n")]
        lines = [line for line in lines if not (".tracestore" in line and _OF_THE_STORE.fullmatch(line))]
        return "\n".join(_paths_sorted(lines) if _WALKS_FOLDERS.search(f"{tool} {command}") else lines)


def _applied(rules: _Rules, text: str) -> str:
    for pattern, replacement in rules:
        text = pattern.sub(replacement, text)
    return text


def _steady_line(line: str, rules: _Rules) -> str:
    if listed := _LISTED.fullmatch(line):
        # An overlay counts a folder's links and size in its own way, and a user namespace cannot name root.
        owners = [_UNMAPPED.get(owner, owner) for owner in listed["owners"].split()]
        counts = [] if line.startswith("d") else [listed["links"], listed["size"]]
        return " ".join([listed["mode"], *owners, *counts, "<time>", listed["name"]])
    if not any(map(str.isdigit, line)) or _ASSERTION.search(line):
        return line
    # Output that was printed as a Python value has its line ends spelled out.
    return "\\n".join(_applied(rules, piece) for piece in line.split("\\n"))


def _paths_sorted(lines: list[str]) -> list[str]:
    """The lines, with each stretch of those that start with a path sorted by it. One file's lines keep their order."""
    paths = [(found[1] if (found := _PATH.match(line)) else "", line) for line in lines]
    stretches = groupby(paths, lambda pair: bool(pair[0]))
    return [line for _, stretch in stretches for _, line in sorted(stretch, key=lambda pair: pair[0])]
