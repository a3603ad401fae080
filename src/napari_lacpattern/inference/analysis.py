"""Running a model on a slide, one block at a time."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor, as_completed
from enum import IntEnum
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
from psygnal import Signal

from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.geometry import Box, Bytes, Mask, Rect
from napari_lacpattern.inference.cache import Block, SlideCache
from napari_lacpattern.inference.prediction import Prediction
from napari_lacpattern.inference.sampling import SAMPLE_BLOCKS
from napari_lacpattern.inference.tally import FIRST_PASS, Tally
from napari_lacpattern.models.kinds.dense import DenseNetwork
from napari_lacpattern.models.kinds.encoder import Encoder, Features
from napari_lacpattern.models.model import Model
from napari_lacpattern.models.network import Network, Votes
from napari_lacpattern.models.running.devices import cpu_count
from napari_lacpattern.progress import Progress, silent

if TYPE_CHECKING:
    from napari_lacpattern.slide.slide import Slide

Item = TypeVar("Item")
Result = TypeVar("Result")

# A wider view fills in evenly, as it takes long and may be the whole slide.
_CLOSE_VIEW_BLOCKS = 24
_DRAWN_AT_ONCE = 384  # Cells a side.


class Job(NamedTuple):
    network: int
    block: Block


class Stage(IntEnum):
    """A first pass gives a block its labels, and refining casts the other votes."""

    VIEW = 0
    SAMPLE = 1
    REFINING_VIEW = 2
    REST = 3
    REFINING_REST = 4


class Urgency(NamedTuple):
    """Smaller is sooner."""

    stage: Stage
    place: float

    @property
    def hidden(self) -> bool:
        return self.stage not in (Stage.VIEW, Stage.REFINING_VIEW)


class FeatureSource:
    """An encoder's features for the blocks of a slide, computed once."""

    def __init__(self, slide: Slide, encoder: Encoder, cache: SlideCache) -> None:
        self._slide, self.encoder = slide, encoder
        # Noise does not compress, and learning must read a whole slide's in about a second.
        self.store = cache.store("features", encoder.key, compress=False)

    @property
    def place_key(self) -> str:
        """Names the slide at its pixel size, on which positions in µm depend."""
        return f"{self._slide.identity}-{self._slide.require_mpp():.8g}"

    def __getitem__(self, block: Block) -> Features:
        features = self.store.get(block)
        if features is None:
            features = self.encoder.encode(self.pixels(block))
            self.store.put(features, block)
        return features

    def pixels(self, block: Block) -> Bytes:
        settings, device = self.encoder.settings, self.encoder.runner.device
        return _read(self._slide, settings.pixel_box(block), settings.mpp, device)


class Analysis:
    """Fills in `prediction`. A block that fails is counted as unread, and the others go on."""

    failed = Signal(str)

    def __init__(
        self, slide: Slide, model: Model, prediction: Prediction, *, orientations: int = 1
    ) -> None:
        self.slide, self.model, self.prediction = slide, model, prediction
        self.errors: list[str] = []
        self._orientations = orientations
        # The steps of a block follow one another, and each needs its pixels.
        self._read = lru_cache(2)(partial(_read, slide))
        for network, tally in zip(model.networks, prediction.tallies, strict=True):
            # Coming back to a block for its late votes would cost a GPU more than casting them.
            pays = network.runner.device == "cpu" and orientations == 1
            may = tally.lattice.may_stop_early and not prediction.cache.every_vote
            tally.stops_early = pays and may
        self._turns: dict[Job, threading.Lock] = {}
        self._features = {
            network: FeatureSource(slide, network.encoder, prediction.cache)
            for network in model.networks
            if isinstance(network, DenseNetwork) and orientations == 1
        }

    @property
    def is_done(self) -> bool:
        return not any(tally.waiting.any() for tally in self.prediction.tallies)

    def jobs(self) -> list[Job]:
        return [
            Job(index, (row, column))
            for index, tally in enumerate(self.prediction.tallies)
            for row, column in np.argwhere(tally.blocks_with(tally.waiting)).tolist()
        ]

    def jobs_over(self, cells: Mask) -> list[Job]:
        return [job for job in self.jobs() if cells[self.cells_under(job).slices].any()]

    def cells_under(self, job: Job) -> Box:
        tally = self.prediction.tallies[job.network]
        return tally.cells_under(job.block).clipped(self.prediction.grid.box)

    def sample(self, blocks: int = SAMPLE_BLOCKS) -> list[Job]:
        """The jobs whose first pass an even sample of so many blocks still lacks."""
        return [
            Job(index, (row, column))
            for index, tally in enumerate(self.prediction.tallies)
            for row, column in np.argwhere(
                _lack_first_pass(tally) & (self.prediction.turns[index] < blocks)
            ).tolist()
        ]

    def most_urgent(
        self, view: Rect | None, count: int, sample: int = 0
    ) -> list[tuple[Urgency, Job]]:
        """The first `count` jobs of each network. A large slide has thousands, hence the arrays.

        `sample` is the number of blocks that go before the view's refining.
        """
        found = []
        for index, tally in enumerate(self.prediction.tallies):
            side = tally.lattice.block * tally.lattice.cell_um
            rows, columns = np.nonzero(tally.blocks_with(tally.waiting))
            turn = self.prediction.turns[index][rows, columns]
            seen = view.cells(side).clipped(Box.of(tally.blocks)) if view else Box(0, 0, 0, 0)
            hidden = (rows < seen.top) | (rows >= seen.bottom)
            hidden |= (columns < seen.left) | (columns >= seen.right)
            is_first = _lack_first_pass(tally)[rows, columns]
            stage = np.select(
                [is_first & ~hidden, is_first & (turn < sample), ~hidden, is_first],
                [Stage.VIEW, Stage.SAMPLE, Stage.REFINING_VIEW, Stage.REST],
                Stage.REFINING_REST,
            )
            x, y = (view or self.slide.extent).centre
            place = np.hypot((columns + 0.5) * side - x, (rows + 0.5) * side - y)
            is_wide = seen.shape[0] * seen.shape[1] > _CLOSE_VIEW_BLOCKS
            place = np.where(is_first & (hidden | is_wide), turn, place)
            for i in np.lexsort((place, stage))[:count]:
                urgency = Urgency(Stage(stage[i]), float(place[i]))
                found.append((urgency, Job(index, (int(rows[i]), int(columns[i])))))
        return found

    def run(self, job: Job, *, in_steps: bool = False, draw: bool = True) -> None:
        """Run the block's pending sites or, `in_steps`, the next few of them."""
        network, tally = self.model.networks[job.network], self.prediction.tallies[job.network]
        with self._turns.setdefault(job, threading.Lock()):
            self._cast(network, tally, job.block, in_steps)
            if tally.stops_early and not in_steps:  # The early votes have shown which are needed.
                self._cast(network, tally, job.block, in_steps)
        if draw:
            self.prediction.redraw(self.cells_under(job))

    def finish(self, progress: Progress = silent, jobs: Collection[Job] | None = None) -> None:
        """Run everything that is pending, or just `jobs`, and return when that is done.

        The sample comes first, so a run that is cut short has seen all parts of the tissue.
        """
        if jobs is not None:
            self._run_all(jobs, [], progress)
        else:
            jobs = self.jobs()
            sample = self.sample(min(SAMPLE_BLOCKS, len(jobs) // 4))  # These are read twice.
            self._run_all(jobs, sample, progress)
            # Whether a late vote is needed may have hung on the early ones of the next block.
            self._run_all(self.jobs(), [], progress)
        self.prediction.keep_if_finished()

    def _run_all(self, jobs: Collection[Job], sample: list[Job], progress: Progress) -> None:
        if not jobs:
            return
        turns, changed = self.prediction.turns, list[Box]()
        steps = [(job, True) for job in sample] + [(job, False) for job in jobs]
        steps.sort(key=lambda step: (not step[1], turns[step[0].network][step[0].block]))

        def take(step: tuple[Job, bool]) -> None:
            self.run(step[0], in_steps=step[1], draw=False)
            changed.append(self.cells_under(step[0]))

        try:
            in_parallel(take, steps, "Analysing", progress)
        finally:
            in_parallel(self.prediction.redraw, _covering(changed), "Drawing", silent)

    def _cast(self, network: Network, tally: Tally, block: Block, in_steps: bool) -> None:
        with self.prediction.lock:
            held = tally.load(block)
            pending, needless = tally.pending_and_needless(block)
        if not pending.any():
            return
        sites = pending & ~needless
        if not tally.lattice.tiled:
            sites = np.ones_like(sites)
        elif in_steps:
            sites = _next_step(sites, network)
        try:
            votes = self._predict(network, block, sites) if sites.any() else 0
            self.prediction.put(tally, block, tally.total(held, sites | needless, votes))
        except Exception as error:  # A model is anybody's code.
            self.prediction.fail(tally, block)
            self._report(error)

    def _predict(self, network: Network, block: Block, sites: Mask) -> Votes:
        if isinstance(network, DenseNetwork) and network in self._features:
            features = self._features[network]
            return network.vote(features[block], (features.place_key, block))
        pixels = self._read(network.pixel_box(block), network.mpp, network.runner.device)
        turns = [_turned(network, pixels, sites, turn) for turn in range(self._orientations)]
        return np.asarray(np.mean(turns, axis=0).round(), np.uint16)

    def _report(self, error: Exception) -> None:
        is_ours = isinstance(error, UserError)
        message = (
            str(error) if is_ours else f"{self.model.name}: the model failed: {one_line(error)}"
        )
        if not self.errors:
            self.failed.emit(message)
        self.errors.append(message)


def worker_count() -> int:
    """At least two, so that reading overlaps the network. A GPU needs more readers to feed it."""
    return max(2, min(cpu_count(), 12))


def in_parallel(
    work: Callable[[Item], Result], items: Collection[Item], task: str, progress: Progress
) -> list[Result]:
    pool = ThreadPoolExecutor(worker_count())
    try:
        futures = [pool.submit(work, item) for item in items]
        progress(task, 0, len(futures))
        for done, future in enumerate(as_completed(futures), 1):
            future.result()
            progress(task, done, len(futures))
    finally:
        pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]


def _read(slide: Slide, box: Box, mpp: float, device: str) -> Bytes:
    """A GPU would wait for exact pixels, and its half precision moves the answers anyway."""
    return slide.read(box, mpp, mirror=True, roughly=device != "cpu")


def _covering(boxes: list[Box]) -> list[Box]:
    """Fewer and larger boxes that hold these, and do not overlap."""
    parts: dict[Box, list[Box]] = defaultdict(list)
    for box in boxes:
        for square in box.rect(1).cells(_DRAWN_AT_ONCE).tiles(1):
            parts[square].append(box.clipped(Box.of_block(square[:2], _DRAWN_AT_ONCE)))
    return [Box.around(each) for each in parts.values()]


def _lack_first_pass(tally: Tally) -> Mask:
    return tally.blocks_with(tally.waiting[FIRST_PASS] if tally.lattice.tiled else tally.waiting)


def _next_step(pending: Mask, network: Network) -> Mask:
    step = np.zeros_like(pending)
    step[FIRST_PASS] = pending[FIRST_PASS]
    if not step.any():
        most = network.tiles_a_core * cpu_count() if network.runner.device == "cpu" else None
        step.flat[np.flatnonzero(pending)[:most]] = True
    return step


def _turned(network: Network, pixels: Bytes, sites: Mask, turn: int) -> Votes:
    """Predict in one of the eight orientations, and turn the answer back."""
    flip = slice(None, None, -1 if turn >= 4 else 1)
    votes = network.predict(
        np.ascontiguousarray(np.rot90(pixels, turn)[flip]), np.rot90(sites, turn)[flip]
    )
    return np.rot90(votes[flip], -turn)
