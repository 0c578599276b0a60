"""The tokens that Google's, Azure's and AWS's libraries fetch before they ask a model.

A fetch is a reading that holds no token. Its requests are neither captured nor gaps. Where nothing can go live it is
not made at all, and the library gets a stand-in. That is done here and not in HTTP, since by the time of a replay the
user's login may have run out, or be on another machine.
"""

import inspect
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from typing import Any

from tracestore.capture import connections
from tracestore.capture.seams import Clearance, Replacement, capturing, seam, seam_subclasses
from tracestore.dialects.neutral import dig
from tracestore.recording.readings import read
from tracestore.recording.scope import Scope

NAME = "sign_in"
STAND_IN = "tracestore-stand-in"

_LIFE_S = 24 * 3600
_SECRET_FIELDS = ("token", "secret_key", "SecretAccessKey", "SessionToken")
_STS_OPERATIONS = ("AssumeRole", "AssumeRoleWithSAML", "AssumeRoleWithWebIdentity", "GetSessionToken")

Fetch = partial[Any]
"""The library's function, with its arguments."""
StandIn = Callable[[Fetch, Any], Any]
"""Gives what a fetch would, from what the log has kept of it."""


class _SignIn:
    """One fetch. Without a `stand_in` it only looks for credentials, and is not logged."""

    def __init__(self, here: Scope, fetch: Fetch, stand_in: StandIn | None, keep: Callable[[Any], Any]) -> None:
        self._here, self._fetch, self._stand_in, self._keep = here, fetch, stand_in, keep
        self._args = {"by": f"{fetch.func.__module__}.{fetch.func.__qualname__}"}
        reach = connections.reach_of(here.run) if here.run.is_replay else None
        self._is_needed = reach is None or reach.models
        self._may_be_needed = reach is None or bool(reach.models or reach.tools or reach.hosts)

    def run(self) -> Any:
        if self._may_be_needed:
            try:
                with Clearance(self._here):
                    return self._fetched(self._fetch())
            except Exception as error:
                self._failed(error)
        return self._stood_in()

    async def run_async(self) -> Any:
        if self._may_be_needed:
            try:
                with Clearance(self._here):
                    return self._fetched(await self._fetch())
            except Exception as error:
                self._failed(error)
        return await got if inspect.isawaitable(got := self._stood_in()) else got

    def _fetched(self, got: Any) -> Any:
        if (redactor := self._here.run.journal.redactor) is not None:
            for holder in (got, dig(got, "Credentials"), *self._fetch.args[:1]):
                fields = holder._asdict() if hasattr(holder, "_asdict") else getattr(holder, "__dict__", holder)
                for secret in (dig(fields, name) for name in _SECRET_FIELDS):
                    if isinstance(secret, str):
                        redactor.learn(secret)
        self._log(self._keep(got))
        return got

    def _failed(self, error: Exception) -> None:
        if self._is_needed:
            self._log(_without_objects(error))
            raise error

    def _log(self, kept: Any) -> None:
        if self._stand_in is not None:
            read(self._here, NAME, self._args, lambda: kept, replayed=False)

    def _stood_in(self) -> Any:
        if self._stand_in is None:
            return self._fetch()
        if isinstance(kept := read(self._here, NAME, self._args, lambda: None), Exception):
            raise kept
        return self._stand_in(self._fetch, kept)


def _without_objects(error: Exception) -> Exception:
    """A copy of an error to log. Its objects may lead to the request, and so to the user's secret."""

    def plain(value: Any) -> Any:
        return value if isinstance(value, str | int | dict) else None

    copy = Exception.__new__(type(error)) if not isinstance(error, OSError) else OSError.__new__(type(error))
    copy.args = tuple(str(one) if isinstance(one, Exception) else plain(one) for one in error.args)
    vars(copy).update({name: plain(value) for name, value in vars(error).items()})
    return copy


def _hook(
    owner: Any,
    name: str,
    stand_in: StandIn | None = None,
    keep: Callable[[Any], Any] = lambda got: None,
    applies: Callable[[Fetch], bool] = lambda fetch: True,
) -> None:
    """Take a function as a fetch, with its overrides in subclasses. Libraries differ by version in which they have."""

    def plan(original: Any, *args: Any, **options: Any) -> Replacement:
        here, fetch = capturing(), partial(original, *args, **options)
        # A program that one of the agent's tools started is not the agent, and must not sign in as the user.
        if here is None or here.is_cleared or connections.tools_runs or not applies(fetch):
            return None
        sign_in = _SignIn(here, fetch, stand_in, keep)
        return sign_in.run_async if inspect.iscoroutinefunction(original) else sign_in.run

    if hasattr(owner, name):
        seam(owner, name)(plan)
        if isinstance(owner, type):
            seam_subclasses(owner, name)(plan)


def _expiry() -> datetime:
    return datetime.fromtimestamp(time.time() + _LIFE_S, UTC)


def adapt_google(auth: Any) -> None:
    def default(fetch: Fetch, project: Any) -> Any:
        credentials, found = fetch()
        return credentials, project or found

    def of_this_machine(fetch: Fetch, kept: Any) -> Any:
        return import_module("google.oauth2.credentials").Credentials(None), STAND_IN

    _hook(auth, "default", default, keep=lambda got: got[1])
    _hook(auth._default, "_get_gce_credentials", of_this_machine)


def adapt_google_credentials(module: Any) -> None:
    def refresh(fetch: Fetch, kept: Any) -> None:
        fetch.args[0].token, fetch.args[0].expiry = STAND_IN, _expiry().replace(tzinfo=None)

    _hook(module.Credentials, "refresh", refresh)
    if bounded := getattr(module, "CredentialsWithRegionalAccessBoundary", None):
        _hook(bounded, "_lookup_regional_access_boundary", lambda fetch, kept: None)


def adapt_google_federation(module: Any) -> None:
    _hook(module.Credentials, "get_project_id", lambda fetch, project: project or STAND_IN, keep=lambda got: got)


def adapt_azure(identity: Any) -> None:
    def token(kind: str, fetch: Fetch, kept: Any) -> Any:
        return getattr(sys.modules["azure.core.credentials"], kind)(STAND_IN, int(_expiry().timestamp()))

    for name in identity.__all__:
        _hook(getattr(identity, name), "get_token", partial(token, "AccessToken"))
        _hook(getattr(identity, name), "get_token_info", partial(token, "AccessTokenInfo"))


def adapt_aws(module: Any) -> None:
    """A profile's role, web identity or SSO has a fetcher. For any other, `replay` sets keys in the environment."""

    def keys(fetch: Fetch, kept: Any) -> Any:
        return dict.fromkeys(("access_key", "secret_key", "token"), STAND_IN) | {"expiry_time": _expiry().isoformat()}

    _hook(module.CachedCredentialFetcher, "fetch_credentials", keys)
    _hook(module.CredentialResolver, "load_credentials")
    _hook(module.RefreshableCredentials, "_protected_refresh", applies=_has_no_fetcher)


def _has_no_fetcher(fetch: Fetch) -> bool:
    return fetch.args[0].method in ("iam-role", "container-role", "login")


def adapt_aws_client(module: Any) -> None:
    """A role that the agent's own code assumes."""

    def assumed(fetch: Fetch, kept: Any) -> Any:
        keys = dict.fromkeys(("AccessKeyId", "SecretAccessKey", "SessionToken"), STAND_IN)
        return {**(kept or {}), "Credentials": keys | {"Expiration": _expiry()}}

    def keep(got: Any) -> Any:
        return {name: value for name, value in got.items() if name not in ("Credentials", "ResponseMetadata")}

    def is_for_keys(fetch: Fetch) -> bool:
        return any(one in _STS_OPERATIONS for one in fetch.args[1:2]) and type(fetch.args[0]).__name__ == "STS"

    _hook(module.BaseClient, "_make_api_call", assumed, keep, is_for_keys)
