"""The code and files that an earlier attempt at a point used: its checkpoint rests on them."""

import json
import sys
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

from ucmdist.modelling.observing.contents import ABSENT, PRESENT, digest, file_state, presence
from ucmdist.modelling.observing.paths import WrittenFiles, is_users
from ucmdist.modelling.observing.recorder import (
    LISTING,
    UNSTEADY,
    UPDATED,
    WRITTEN,
    WRITTEN_MANY,
    Recorder,
    agree,
    entries,
)


@cache
def installed_code(module: str) -> str:
    """A digest of the installed package that a module is in; empty for the user's own code.

    A store knows such a model by its version, which stays if its results do. But the meaning of
    a saved state may change all the same.
    """
    file = getattr(sys.modules.get(module.partition(".")[0]), "__file__", None)
    if not file or is_users(file):
        return ""
    files = Path(file).parent.rglob("*.py") if Path(file).name == "__init__.py" else [Path(file)]
    try:
        return digest(b"".join(each.read_bytes() for each in sorted(files)))
    except OSError:
        return ""


def report_so_far(recorder: Recorder) -> dict[str, str]:
    with recorder.lock:
        return recorder.report()


def take_over(recorder: Recorder, report: Mapping[str, str], ignored: Path) -> bool:
    """Count what another attempt has used as used by this one, unless any of it has changed.

    Args:
        recorder: That of this attempt.
        report: That of the other attempt's recorder.
        ignored: A folder whose files may come and go in a listing.
    """
    use: Callable[[str], None]
    written, uses = WrittenFiles(), []
    for path, state in report.items():
        if state in (WRITTEN, WRITTEN_MANY):
            written.add(path, many=state == WRITTEN_MANY)
    for name, state in report.items():
        if state in (WRITTEN, WRITTEN_MANY):
            use, same = recorder.write, True
        elif state == UPDATED:
            continue
        elif LISTING in name:
            odd = _come_or_gone(name, json.loads(state))
            use = recorder.list
            same = all(path.is_relative_to(ignored) or written.resembles(str(path)) for path in odd)
        elif state in (ABSENT, PRESENT):
            use, same = recorder.probe, agree(state, presence(name))
        else:
            use, same = recorder.read, state == file_state(name)
        if not same:
            return False
        uses.append((use, name))
    with recorder.lock:
        for use, name in uses:
            use(name)
    return True


def _come_or_gone(listing: str, earlier: list[str]) -> list[Path]:
    """Entries that came or went even while the other attempt was looking do not count."""
    unsteady = {each.removeprefix(UNSTEADY) for each in earlier if each.startswith(UNSTEADY)}
    steady = {each for each in earlier if not each.startswith(UNSTEADY)}
    folder = listing.partition(LISTING)[0] or "/"
    return [Path(folder, each) for each in (entries(listing) ^ steady) - unsteady]
