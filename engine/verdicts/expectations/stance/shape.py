"""Whether a clause is built like a plain statement.

There is no end to the words that can cast doubt, so a list of them cannot fail closed. Here it is the other way round:
a word that we do not know may stand only where a noun does, as after "the" or a number.
"""

import re
from collections.abc import Container
from functools import lru_cache

from tracestore.engine.verdicts.expectations.stance import wording as en

_TOKEN = re.compile(rf"[{en.FACT}:|=]|\w+(?:[-.,:/@']\w+)*")

# Each word is a letter. `w` is one that we do not know, `V` a verb that we do, `F` the fact, `N` a name or a number,
# and `X` a word that has no place in a plain statement. The rest are in `wording.WORD_CLASSES`.
_NOUNS = re.compile(
    r"""
      D [wVNBF]{0,3} w                 # the cheapest direct flight
    | (?<=[NF]) [VB]? w{1,2}           # 14 open tickets
    | ^ [BC]* w{1,2} (?=[AVNF])        # Parcel 17 ..., Shipping is ...
    | (?<=V) w{1,2} (?=$|[RrNF])       # ... includes breakfast
    | (?<=r) [VB]? w{1,2}              # ... of barley
    | (?<=R) w{1,2} (?=[NF])           # ... at gate 12
    | ^ C w $                          # ... and sunny
    """,
    re.VERBOSE,
)
_ODD = re.compile(r"[wX]|Rr")


def is_plain(clause: str, names: Container[str]) -> bool:
    """Whether each word is known, or is one of `names`, or stands as a noun. A label may be anything."""
    shape = "".join(
        "N" if word in names and _class_of(word) == "w" else _class_of(word) for word in _TOKEN.findall(clause)
    )
    cells = shape.split(":")
    own = next((cell for cell in cells if "F" in cell), cells[-1])
    return not _ODD.search(_NOUNS.sub("N", own))


def has_strange_verb(clause: str, names: Container[str]) -> bool:
    """Whether something happened in the clause that we have no word for, as when a refund "evaporated"."""
    return any(_class_of(word) == "w" and word not in names for word in en.PAST.findall(clause))


@lru_cache(8192)
def _class_of(word: str) -> str:
    if word in (en.FACT, ":", "|", "="):
        return "F" if word == en.FACT else ":"
    if known := en.WORD_CLASSES.get(word):
        return known
    if word.endswith("'s"):
        return "D"
    if not word.replace("-", "").isalpha():
        return "N"
    if en.VERB.fullmatch(word) or en.ACT.fullmatch(word) or en.GERUND.fullmatch(word):
        return "V"
    return "X" if word.endswith("ly") and word not in ("july", "family", "italy", "supply") else "w"
