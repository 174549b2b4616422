"""Keep every seat supplied with blocks, and pass their results to the writer.

The driver places each block itself. Only so can it tell which point took a worker down, and keep a
block from a worker whose walltime would cut it short.
"""

import asyncio
import math
import queue
from collections.abc import Callable
from dataclasses import replace
from time import monotonic, sleep
from typing import Any
from uuid import uuid4

from distributed import Future, KilledWorker

from ucmdist.engine.evaluator import Evaluator
from ucmdist.engine.failures import Tally
from ucmdist.engine.fleet import Fleet, Loss, Reason, Seat
from ucmdist.engine.flights import Flight, Flights
from ucmdist.engine.parcel import Handover
from ucmdist.engine.planner import Block, Planner
from ucmdist.engine.progress import Display, Progress, duration
from ucmdist.engine.task import Batch, Job, compute_block
from ucmdist.errors import RunError
from ucmdist.modelling import Cause, Results, Status
from ucmdist.store.plan import RunPlan
from ucmdist.store.writer import Writer

_BLOCKS_PER_SECOND = 64
_TICK = 0.1
_PIECES = 16
_THINNING = 4


def block_seconds(threads: int) -> float:
    """Blocks lengthen with the fleet, so that their rate stays one that the driver can bear."""
    return max(1.0, threads / _BLOCKS_PER_SECOND)


class Driver:
    """`deadline` is the end of the driver's own time, on the monotonic clock."""

    def __init__(
        self,
        plan: RunPlan,
        planner: Planner,
        fleet: Fleet,
        writer: Writer,
        display: Display,
        deadline: float,
    ) -> None:
        self._plan, self._planner, self._fleet = plan, planner, fleet
        self._writer, self._deadline = writer, deadline
        self._tally = Tally(plan.grid, planner, display)
        self._handover = Handover(fleet.handover)
        self._name = f"ucmdist-{uuid4().hex}"
        self._seats: set[Seat] = set()
        self._threads = 1
        self._flights = Flights()
        self._arrivals: queue.SimpleQueue[Flight] = queue.SimpleQueue()
        self._began = self._working_since = math.inf
        self._winding_down = False

    def run(self, on_tick: Callable[[Progress], None]) -> None:
        """Until all points are finished, or no more can be before the deadline."""
        client = self._fleet.client
        job = Job(Evaluator(self._plan))
        self._began = monotonic()
        try:
            client.register_plugin(job, name=self._name)
        except Exception as error:
            raise RunError(f"The workers need the same ucmdist installed: {error}") from error
        try:
            while self._has_work():
                self._tick()
                on_tick(self._progress())
                self._receive(until=monotonic() + _TICK * (1 + len(self._seats) / 200))
            on_tick(self._progress())
        finally:
            for flight in self._flights:
                self._flights.land(flight)
            self._fleet.dismiss(self._name)
        self._check_progress()

    def _has_work(self) -> bool:
        startable = self._planner.waiting and not self._winding_down
        unsettled = self._flights.seats or self._flights.lost
        return bool(startable or unsettled) and monotonic() < self._deadline

    def _check_progress(self) -> None:
        worked = monotonic() - self._working_since
        if not self._tally.finished and worked > (self._deadline - self._began) / 2:
            raise RunError(
                f"No point ended in the {duration(worked)} that the driver's walltime left. "
                "Raise `walltime` under [driver] in the profile."
            )

    def _progress(self) -> Progress:
        tally, planner = self._tally, self._planner
        seconds = max(0.0, monotonic() - self._working_since)
        fleet = self._fleet.describe()
        return Progress(
            tally.finished, tally.failed, planner.total, planner.share_done, seconds, fleet
        )

    def _tick(self) -> None:
        self._writer.check()
        self._tally.check()
        self._seats = set(self._fleet.seats())
        self._threads = max(1, sum(seat.threads for seat in self._seats))
        for seat in self._flights.seats - self._seats:
            for flight in list(self._flights.on(seat)):
                if not flight.arrival.done():
                    self._flights.lose(flight)
        for flight in list(self._flights.lost):
            if loss := self._fleet.loss(flight.seat):
                self._flights.forget(flight)
                self._account_for(flight, loss)
        for seat in self._seats:
            self._supply(seat)
        self._fleet.follow(self._flights.seats, 0 if self._winding_down else self._planner.waiting)

    def _receive(self, until: float) -> None:
        while self._has_work() and (left := until - monotonic()) > 0:
            if self._writer.behind:  # The results can wait where they are, and memory stays flat.
                sleep(0.002)
                continue
            try:
                flight = self._arrivals.get(timeout=left)
            except queue.Empty:
                return
            if flight not in self._flights:
                continue
            if flight.arrival.cancelled():
                raise RunError("The Dask cluster has closed, or has cancelled the run's tasks.")
            error = flight.arrival.exception()
            if isinstance(error, KilledWorker):
                self._flights.lose(flight)
                continue
            self._flights.land(flight)
            if error:
                raise RunError(f"A worker cannot run the model: {error}") from error
            self._keep(flight)
            if flight.seat in self._seats:
                self._supply(flight.seat)

    def _keep(self, flight: Flight) -> None:
        block, batch, reached = flight.block, flight.arrival.result(), 0
        self._writer.rest_on(batch.dependencies)
        for results in self._handover.unpack(batch.parcel, flight.file):
            points = block.points[reached : reached + len(results)]
            self._writer.put(points, results)
            self._tally.add(points, results)
            reached += len(results)
        self._planner.record(block[:reached], batch.seconds)
        self._planner.give_back(block[reached:])

    def _supply(self, seat: Seat) -> None:
        seconds = block_seconds(self._threads)
        while self._has_room(seat, seconds) and (
            block := self._planner.take(seconds, self._threads, len(self._flights.in_job_of(seat)))
        ):
            ahead = self._flights.on(seat)
            now, expected = monotonic(), self._planner.expected(block)
            end = now + 1.2 * sum(map(self._planner.expected, (block, *(f.block for f in ahead))))
            # An estimate may be wrong, so a fresh seat tries even what seems too long for it.
            fresh = not ahead and seat.deadline - now >= 0.9 * seat.lifetime
            self._winding_down = now + expected > self._deadline and self._tally.finished > 0
            if (
                (block.suspect and ahead)
                or self._winding_down
                or (end > seat.deadline and not fresh)
            ):
                self._planner.give_back(block)
                return
            self._send(block, seat, fresh, budget=min(2 * seconds, (seat.deadline - now) / 2))

    def _has_room(self, seat: Seat, seconds: float) -> bool:
        ahead = [flight.block for flight in self._flights.on(seat)]
        if any(block.suspect for block in ahead):
            return False
        # A second block hides the round trip, but must not sit behind a long one, or at the end.
        free = len(ahead) < seat.threads or (
            len(ahead) < 2 * seat.threads
            and self._planner.waiting > self._threads
            and 0 < self._planner.expected(ahead[-1]) <= 2 * seconds
        )
        crowd = self._flights.in_job_of(seat)
        return free and all(len(crowd) < flight.block.largest_crowd for flight in crowd)

    def _send(self, block: Block, seat: Seat, fresh: bool, budget: float) -> None:
        client: Any = self._fleet.client
        file = self._handover.lend()
        future = client.submit(
            compute_block,
            *(self._name, block.for_sending(), budget, seat.memory, file),
            key=f"block-{uuid4().hex}",
            workers=[seat.address] if seat.address else None,
        )
        # Fetched on the client's loop: a blocking fetch would hang if the worker died meanwhile.
        arrival = asyncio.run_coroutine_threadsafe(_fetch(future), client.loop.asyncio_loop)
        flight = Flight(block, seat, future, arrival, monotonic(), fresh, file)
        self._flights.add(flight)
        self._working_since = min(self._working_since, flight.sent)
        arrival.add_done_callback(lambda _: self._arrivals.put(flight))

    def _account_for(self, flight: Flight, loss: Loss) -> None:
        block = flight.block
        if loss.reason is Reason.CRASH:
            crowd = min(loss.workers, block.largest_crowd)
            if block.suspect and len(block) == crowd == 1:
                self._fail(block, Cause(loss.detail, f"its worker {loss.detail}, twice"))
                return
            if crowd > 1:
                block = replace(block, largest_crowd=math.ceil(crowd / _THINNING))
            size = math.ceil(len(block) / _PIECES)
            for first in reversed(range(0, len(block), size)):
                self._planner.give_back(replace(block[first : first + size], suspect=True))
        elif loss.reason is Reason.WALLTIME and len(block) == 1:
            ran = flight.seat.deadline - flight.sent
            if flight.fresh:
                message = f"it does not end within the workers' walltime of {loss.detail}"
                self._fail(block, Cause("walltime", message))
            else:
                self._planner.give_back(replace(block, at_least=ran))
        else:
            self._planner.give_back(block)

    def _fail(self, block: Block, cause: Cause) -> None:
        results = Results.pending(self._plan.sweep.model, 1, self._plan.lengths)
        results.reject(0, Status.FAILED, cause)
        self._writer.put(block.points, results)
        self._tally.add(block.points, results)


async def _fetch(future: "Future[Batch]") -> Any:
    return await future
