"""Put a campaign's runs under its policy."""

import time
from pathlib import Path

from tracestore.engine.campaigns.jobs import Assignment
from tracestore.engine.running.oversight.authority import Authority, start_under
from tracestore.engine.running.oversight.policy_files import from_plain, load_policy
from tracestore.engine.running.session import Oversight, SessionSetup
from tracestore.events import RunStarted


class TrialPolicy:
    """An assignment's policy, loaded once, in the forms that an agent in this process and a command need."""

    def __init__(self, store: Path, assignment: Assignment) -> None:
        self._store, self._agent, self._setting = store, assignment.agent, assignment.setting
        file = self._setting.policy_file
        self._policy = load_policy(file) if file else from_plain(self._setting.policy)
        # Nobody would decide on each of a shrink's many attempts, so none waits for a person.
        self._time_s = 0.0 if assignment.reuse else self._setting.deadline_s

    def start(self, start: RunStarted) -> RunStarted:
        return start_under(start, self._policy)

    def authority(self) -> Authority:
        """The source for a run that begins now, in this process."""
        return Authority(self._policy, self._store, self._agent, None, ends_at=time.time() + self._time_s)

    def apply_to(self, setup: SessionSetup) -> None:
        """Govern a command that begins now."""
        setup.may_hold_calls = True
        setup.oversight = Oversight(
            self._setting.policy, self._agent, None, self._setting.policy_file, time.time() + self._time_s
        )
