"""What the address of a list of runs asks for: which runs, in what order, and the command that finds the same."""

from functools import cached_property
from itertools import islice

from tracestore import InputError, Selection, engine
from tracestore.cli.viewer.queries import ask
from tracestore.cli.viewer.site import Asked, Site
from tracestore.engine.analysis import run_list
from tracestore.engine.verdicts.filters import in_bin, with_outcome
from tracestore.engine.verdicts.judgement import Judgement
from tracestore.engine.verdicts.rules import Basis
from tracestore.index.search import ALL, Counts, Search
from tracestore.traces.stream import BUNDLE

_JUDGED_AT_ONCE = 50


class RunFilter:
    def __init__(self, site: Site, asked: Asked) -> None:
        self._site, self._asked = site, asked
        self._conditions = run_list.conditions(site.store, asked)
        self._uses_verdicts = "outcome" in asked or "reason" in asked
        roles, tools = ([asked[name]] if name in asked else [] for name in ("role", "tool"))
        is_wide = roles in ([], [ALL]) and not tools
        search = Search(asked.get("text", ""), roles, tools, "regex" in asked, "case" in asked, metadata=is_wide)
        self.search = search if search.text else None

    @cached_property
    def hit_counts(self) -> Counts:
        return self.search.counts(self._named.remembered_sql) if self.search else Counts({}, set())

    @cached_property
    def selection(self) -> Selection:
        """The runs that pass every filter, the cheapest first."""
        asked, store, rules = self._asked, self._site.store, self._site.rules
        found = self._named.among(self.hit_counts.by_run) if self.search else self._named
        if "containing" in asked:
            found = found.containing(asked["containing"])
        if self._uses_verdicts:
            found = with_outcome(Judgement(store, found, rules), asked.get("outcome"), asked.get("reason"))
        if "invariant" in asked:
            # The name is only looked for, and never loaded, since one that stood for a file would let a URL run code.
            checked = Judgement(store, found).check(rules.only(Basis.INVARIANTS))
            if found and asked["invariant"] not in checked.invariants:
                raise InputError(f"there is no invariant {asked['invariant']!r}")
            found = found.among(one.run_id for one in checked.violations if one.invariant == asked["invariant"])
        if "bin" in asked:
            model = engine.coverage_model(self._whole, given=rules.spec.model)
            found = in_bin(found, model, asked["bin"]).selection
        return found

    @cached_property
    def _whole(self) -> Selection:
        asked = self._asked
        origins = [asked["origin"]] if "origin" in asked else []
        if not (self.search or self._uses_verdicts or "invariant" in asked or "bin" in asked):
            origins.append(BUNDLE)  # As the command `runs` does.
        return self._site.store.selection(campaign=asked.get("campaign"), agent=asked.get("agent"), origins=origins)

    @cached_property
    def _named(self) -> Selection:
        """The runs that pass the filters which the index can answer."""
        found = self._whole.where(" AND ".join(self._conditions))
        if "where" not in self._asked:
            return found
        meeting = ask(self._site, f"SELECT run_id FROM runs WHERE (\n{self._asked['where']}\n)")
        return found.among(str(row[0]) for row in meeting.rows)

    def in_order(self) -> list[str]:
        return self._sorted(self.selection)

    def _sorted(self, selection: Selection) -> list[str]:
        return run_list.in_order(self._site.store, selection, self._site.rules, self._asked.get("sort"))

    def failed_after(self, run_id: str, *, backwards: bool = False) -> str | None:
        """The list's next failed run. `run_id` need not be in the list, since a label may just have taken it out."""
        store = self._site.store
        ordered = self._sorted(store.selected([*self.selection, run_id]))[:: -1 if backwards else 1]
        later = iter(ordered[ordered.index(run_id) + 1 :] if run_id in ordered else ordered)
        while some := list(islice(later, _JUDGED_AT_ONCE)):
            for verdict in Judgement(store, some, self._site.rules).verdicts.values():
                if verdict.passed is False:
                    return verdict.run_id
        return None

    def command(self) -> str:
        asked, site, search = self._asked, self._site, self.search
        options = {name: asked.get(name) for name in ("campaign", "agent", "origin", "containing", "outcome", "reason")}
        options |= {"where": self._where(), "violates": asked.get("invariant"), "bin": asked.get("bin")}
        judges = self._uses_verdicts or not search  # `search` refuses a rule that no filter uses.
        if not judges and ("invariant" in asked or "bin" in asked):
            options["spec"] = site.named.spec
        if not search:
            return site.command("runs", judges=judges, **options, sort=asked.get("sort"))
        given = {"--regex": search.regex, "--match-case": search.match_case, "--metadata": search.metadata}
        flags = [flag for flag, is_given in given.items() if is_given]
        options |= {"role": asked.get("role"), "tool": asked.get("tool")}
        if search.text.startswith("-"):  # It would read as an option.
            return site.command("search", *flags, "--", search.text, judges=judges, **options)
        return site.command("search", search.text, *flags, judges=judges, **options)

    def _where(self) -> str:
        where = self._asked.get("where", "")
        if not (where and self._conditions):
            return where or " AND ".join(self._conditions)
        return " AND ".join([*self._conditions, f"({where}\n)" if "--" in where else f"({where})"])
