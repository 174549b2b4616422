"""What a run shows while it goes: a bar on a terminal, plain lines in a log."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar
from rich.table import Column

_LINE_SECONDS = (2.0, 60.0)


@dataclass(frozen=True)
class Progress:
    """`share` is the part of the work that is done, by cost."""

    finished: int
    failed: int
    total: int
    share: float
    seconds: float
    fleet: str

    def __str__(self) -> str:
        parts = [f"{self.finished:,}/{self.total:,} points"]
        if self.failed:
            parts.append(f"{self.failed:,} failed")
        if self.finished and self.seconds:
            rate = self.finished / self.seconds
            parts.append(f"{rate:,.0f}/s" if rate >= 100 else f"{rate:.3g}/s")
            if self.share and self.finished < self.total:
                parts.append(f"{duration(self.seconds * max(0, 1 / self.share - 1))} left")
        return ", ".join([*parts, self.fleet])


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e12))))


class Display:
    """A context that shows a run on standard error, or nowhere if it is `quiet`."""

    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(
            stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False
        )
        words = TextColumn("{task.description}", markup=False, table_column=Column())
        self._bar = Bar(BarColumn(20), words, console=self._console, auto_refresh=False)
        self._task = self._bar.add_task("", total=1)
        self._began = monotonic()
        self._line_at = 0.0

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def note(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def show(self, progress: Progress) -> None:
        now = monotonic()
        if self._console.is_interactive:
            self._bar.start()
            self._bar.update(self._task, completed=progress.share, description=str(progress))
            self._bar.refresh()
        elif now >= self._line_at or progress.finished == progress.total:
            self.note(f"{datetime.now():%Y-%m-%d %H:%M:%S}  {progress}")
            shortest, longest = _LINE_SECONDS
            self._line_at = now + min(longest, max(shortest, (now - self._began) / 5))
