"""Who may see the viewer: those who have its token, which is the first part of every path.

It is in no cookie, since a browser would send that to every other port of the machine too. Pages link to each other
by relative addresses, so none holds it.
"""

import hmac
import secrets
from http import HTTPStatus

from tracestore import Store
from tracestore.engine.support.http_guard import Refusal
from tracestore.engine.support.signing import signature

# Below those that systems hand out for outgoing connections.
_PORTS = range(20_000, 30_000)


class Access:
    """The token and the usual port of one user's viewer of one store. Both are the same after a restart."""

    def __init__(self, store: Store) -> None:
        place = ascii(str((store.archive or store.path).resolve()))
        self._token = signature("viewer token", place, create=True) or secrets.token_hex(16)
        self.port = _PORTS[int(signature("viewer port", place, create=False) or "0", 16) % len(_PORTS)]
        self.root = f"/{self._token}"
        self._tickets: dict[str, str] = {}

    def ticket(self, page: str) -> str:
        """A path that leads to a page once. It is for a browser's command line, which other users can read."""
        self._tickets[path := f"/open-{secrets.token_hex(16)}"] = page
        return path

    def redirection(self, path: str) -> str | None:
        """Where a ticket leads, or the token without its closing slash."""
        page = "" if _is_same(path, self.root) else self._tickets.pop(path, None)
        return None if page is None else f"{self.root}/{page}"

    def page_name(self, path: str) -> str:
        """What follows the token in a path. Raises `Refusal` if it does not start with the token."""
        given, _, name = path.removeprefix("/").partition("/")
        if not _is_same(given, self._token):
            raise Refusal(
                HTTPStatus.FORBIDDEN, "this address lacks the token. Open the one that `tracestore view` printed"
            )
        return name


def _is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())
