"""Archives and their claims, for people."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from tracestore.cli.reports.terminal import Part, say, table
from tracestore.cli.reports.text import counted, fold, inert, short
from tracestore.values import to_text

if TYPE_CHECKING:
    from tracestore.engine import ArchiveVerification, Preview
    from tracestore.engine.exchange.claims.verification import ClaimVerdict

_PROBLEMS_MAX = 10  # Of each kind.
_STATUSES = {"holds": ("holds", "green"), "differs": ("DIFFERS", "bold red"), "unchecked": ("not checked", "yellow")}


def gist(kind: str, result: Any) -> str:
    """A claim's result in a line. It may be anything, since it comes from a stranger's file."""
    try:
        if kind == "summary":
            passes = ", ".join(f"pass^{k} {value:.3f}" for k, value in result["pass_hat_k"].items())
            return fold(
                f"{result['successes']:,} of {counted(result['runs'], 'run')} succeeded" + f"; {passes}" * bool(passes),
                120,
            )
        if kind == "check":
            doubt = ", and some could not be judged" * bool(result["unknown"])
            return f"{counted(len(result['violations']), 'violation')} in {counted(result['runs'], 'run')}{doubt}"
        if kind == "coverage":
            return f"{result['hit']:,} of {counted(result['total'], 'bin')}"
        if len(result) != 1:
            return counted(len(result), "row")
        return fold(", ".join(f"{name} {to_text(value)}" for name, value in result[0].items()), 120)
    except (AttributeError, LookupError, TypeError, ValueError):
        return fold(to_text(result), 120)


def print_preview(preview: "Preview") -> None:
    rows: list[list[Part]] = [
        [
            one.kind,
            f"{one.values:,}",
            f"{one.runs:,}",
            inert(one.example or ""),
            f"{short(one.run_id)} {inert(one.event)}",
        ]
        for one in preview.findings
    ]
    if rows:
        table(["looks like", "values", "runs", "such as", "in"], rows, [1, 2])
        say()
        say("To replace them: ", (" ".join(f"--redact-kind {one.kind}" for one in preview.findings), "cyan"))
    else:
        say(f"Nothing in {counted(preview.runs - preview.unscreened, 'run')} looks secret or personal.")
    say(("Names, addresses and free text cannot be told by their shape. Read the runs, and use --redact.", "dim"))


def print_verification(result: "ArchiveVerification") -> None:
    for claim in result.claims:
        _print_claim(claim, result.runs)
    if result.claims and (others := result.runs - result.selected):
        say((f"The author did not select {others:,} of the {result.runs:,} runs. Only a query sees those.", "yellow"))
    shown = Counter[str]()
    for problem in result.problems:
        shown[problem.kind] += 1
        if shown[problem.kind] <= _PROBLEMS_MAX:
            say((f"{problem.kind} {fold(problem.name, 80)}: ", "red"), fold(problem.cause, 400))
    for reason in result.unknown:
        say((fold(reason[0].upper() + reason[1:], 400) + ".", "yellow"))
    if result.problems:
        say((f"The archive is not what its manifest says: {counted(len(result.problems), 'problem')}.", "bold red"))
        return
    say((f"All {counted(result.runs, 'run')} and {counted(result.events, 'event')} match the manifest.", "bold green"))
    if result.redaction:
        say(f"The author redacted {counted(result.redaction.events, 'event')} while archiving.")
    say(f"SHA-256 {result.digest}")
    say(_provenance(result))


def _print_claim(claim: "ClaimVerdict", runs: int) -> None:
    """What it asks is never cut short, since the part that misleads could be the last."""
    fields = {"kind": claim.kind, **claim.asks}
    if claim.runs is not None:
        fields["can see" if claim.kind == "sql" else "over"] = f"{claim.runs:,} of the archive's {counted(runs, 'run')}"
    say((fold(claim.name, 60), "bold"), ": ", _STATUSES[claim.status])
    for name, value in (fields | {"claimed": gist(claim.kind, claim.claimed)}).items():
        text = inert(", ".join(value) if isinstance(value, list) else value, lines=True)
        say((label := f"  {name:<12}", "dim"), text.replace("\n", "\n" + " " * len(label)))
    say()


def _provenance(result: "ArchiveVerification") -> str:
    signature = result.signature
    if signature.status == "trusted":
        return f"Signed by {inert(str(signature.signer))}, with the key {signature.key}."
    if signature.status == "valid":
        return f"Signed with the key {signature.key}. Anyone can make a key: check whose it is with --signers FILE."
    return (
        "It is not signed. So this shows only that it agrees with itself: whoever changed it could have rewritten the "
        "manifest to match. Compare the SHA-256 with one that the author published."
    )
