"""The forms that arguments of public functions may take."""

import os

StrPath = str | os.PathLike[str]
