"""Every writer makes recorded text inert, in every place of every block."""

import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from tracestore.cli.reports.conversation import entries_showing
from tracestore.cli.reports.document import (
    Code,
    Conclusion,
    Details,
    Doubts,
    Entry,
    Excerpt,
    Facts,
    Heading,
    Next,
    Notice,
    PageButton,
    PageLink,
    Paragraph,
    Passage,
    Quoted,
    RunLink,
    Table,
)
from tracestore.cli.reports.html import HtmlWriter
from tracestore.cli.reports.markdown import markdown
from tracestore.cli.reports.protocols import doubts
from tracestore.cli.reports.terminal import print_document
from tracestore.cli.reports.violations import unjudged_invariants
from tracestore.engine.verdicts.invariants.check import CheckReport, Unjudged
from tracestore.engine.verdicts.protocols.runs import Doubt

FORMS = ("output", "code", "patch")  # Prose has markup of its own, and its own tests.
MARKUP = "\"'><img src=evil> @evil [evil](evil) ![](evil) https://evil.invalid `` | ```\n# evil\n\x1b[2J\u202e"


def everywhere(text):
    """Each kind of block, with the text in each place that takes one, both marked as recorded and not."""
    row = [text, Quoted(text), Quoted(text), (Quoted(text, keeps_lines=True), "red"), RunLink(text)]
    row += [PageLink(text, "runs", {"agent": text}), PageButton(text, "runs", {})]
    return [
        Heading(row),
        Paragraph(*row),
        Notice(row, row),
        Conclusion(row, row),
        Doubts([Notice(row, row)] * 2, count_max=1),
        Facts({text: row}),
        Table([text, "n"], [[row, "1"]], title=text),
        Code([row]),
        Excerpt(row, [row]),
        Details("More", [Paragraph(row)]),
        Entry(text, 1, text, "bold", text * 40, note=text, parts=[Passage(text, form, text, text) for form in FORMS]),
        Next([text]),
    ]


def tags(html):
    found, parser = set(), HTMLParser()
    parser.handle_starttag = lambda name, attributes: found.update([name, *dict(attributes)])
    parser.feed(html)
    return found


def test_the_terminal(capsys):
    print_document(everywhere(MARKUP))
    printed = capsys.readouterr().out
    assert not set(printed) & set("\x1b\u202e") and r"\x1b[2J\u202e" in printed


def test_html():
    writer = HtmlWriter(lambda link: f"/{MARKUP}", sought="evil")
    page = writer.document(everywhere(MARKUP))
    assert tags(page) == tags(writer.document(everywhere("evil and harmless " * 3)))
    assert not set(page) & set("\x1b\u202e")


@pytest.mark.parametrize("whole", [True, False])
def test_markdown(whole):
    text = markdown(everywhere(MARKUP), whole=whole)
    page = MarkdownIt().enable("table").render(text)
    assert not tags(page) & {"img", "a", "h1"} and page.count("<td") == 2
    assert not re.search("@|://|\x1b|\u202e", re.sub(r"(?s)<code.*?</code>", "", page))


def test_a_terminal_and_a_comment_cut_what_a_page_and_a_report_show_whole(capsys):
    def document():
        return [Table(["name"], ([Quoted(f"{number}{'x' * 99}", 10)] for number in range(5)), rows_max=2)]

    print_document(document())
    for short in (capsys.readouterr().out, markdown(document(), whole=False)):
        assert short.count("(+90 characters)") == 2 and "… and 3 more, which --json lists." in short
    for whole in (markdown(document()), HtmlWriter(lambda link: None).document(document())):
        assert whole.count("x" * 99) == 5 and "more" not in whole


def test_a_long_document_is_printed_as_it_is_made(capsys):
    def document():
        yield from (Paragraph(str(number)) for number in range(2000))
        assert capsys.readouterr().out.startswith("0\n1\n")

    print_document(document())


def test_show_has_a_turn_that_the_user_repeats(store):
    with store.run() as run:
        messages = []
        for _ in range(2):
            messages = [*messages, {"role": "user", "content": "yes please"}]
            run.model_call("m", {"messages": messages}, {"choices": [{"message": {"content": "Sure?"}}]})
    assert [entry.label for entry in entries_showing(store.trace("last"), "yes please")] == ["user", "user"]


def test_a_page_and_a_report_have_every_doubt(capsys):
    document = [Doubts([Notice(f"reason {letter}") for letter in "abcde"], count_max=2)]
    print_document(document)
    for short in (capsys.readouterr().out, markdown(document, whole=False)):
        assert re.findall(r"reason (\w)", short) == ["a", "b"] and "… and 3 more reasons, which --json lists." in short
    for whole in (markdown(document), HtmlWriter(lambda link: None).document(document)):
        assert re.findall(r"reason (\w)", whole) == list("abcde") and "--json" not in whole


def test_a_protocols_page_has_every_doubt():
    unknown = [Doubt(f"reason {number}.") for number in range(30)]
    assert HtmlWriter(lambda link: None).document(doubts(unknown)).count("unknown: reason") == 30


def test_invariants_share_a_notice_only_if_they_could_not_judge_the_same_runs_for_the_same_reason():
    unknown = [("a", "one", "cut"), ("a", "two", "cut"), ("b", "three", "cut"), ("a", "four", "lost")]
    report = CheckReport([], unknown=[Unjudged(*one) for one in unknown])
    said = markdown(unjudged_invariants(report))
    assert re.findall(r"(`.*`) could not judge 1 run", said) == ["`one`, `two`", "`three`", "`four`"]
