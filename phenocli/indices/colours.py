"""Exact colour statistics of a region's pixels, from histograms and sums of squares."""

from collections.abc import Iterator
from functools import reduce
from weakref import WeakKeyDictionary

import cv2
import numpy as np
from numpy.typing import NDArray

from phenocli.frames.pictures import Pixels
from phenocli.tables.schema import PERCENTILES
from phenocli.views.regions import Area

Tally = NDArray[np.float64]  # (channel, 257): a histogram, then the squared distance to the next

_CHUNK_BYTES = 3 * 2**16  # stays in the CPU's cache, and OpenCV's float32 counts it exactly
_LEVELS = np.arange(256.0)
_RUNS: WeakKeyDictionary[Area, dict[int, list[list[slice]]]] = WeakKeyDictionary()  # by frame width


def tally(frame: Pixels, area: Area) -> Tally:
    """Count every pixel of `area` in a full-size frame."""
    flat = np.ascontiguousarray(frame).reshape(-1).data
    chunks: Iterator[bytes | memoryview]
    if area.mask is None and area.size == frame.shape[1::-1]:
        chunks = (flat[start : start + _CHUNK_BYTES] for start in range(0, len(flat), _CHUNK_BYTES))
    else:
        chunks = (b"".join([flat[run] for run in runs]) for runs in _runs(area, frame.shape[1]))
    return reduce(np.add, map(_tally_chunk, chunks))


def first_channel_mean(frame: Pixels, area: Area) -> float:
    """Return the mean digital number of `area` in a full-size frame."""
    x, y, width, height = area.box
    return cv2.mean(frame[y : y + height, x : x + width], area.mask)[0]


def _tally_chunk(chunk: bytes | memoryview) -> Tally:
    counts = np.empty((3, 257))
    planes = cv2.split(np.frombuffer(chunk, np.uint8).reshape(1, -1, 3))
    for channel, plane in enumerate(planes):
        counts[channel, :256] = cv2.calcHist([plane], [0], None, [256], [0, 256]).ravel()
        counts[channel, 256] = round(cv2.norm(plane, planes[channel - 2], cv2.NORM_L2SQR))
    return counts


def _runs(area: Area, frame_width: int) -> list[list[slice]]:
    """Return, in chunks, the runs of a frame's bytes that lie inside. Copying beats masking."""
    if frame_width in (known := _RUNS.setdefault(area, {})):
        return known[frame_width]
    x, y, *_ = area.box
    inside = area.inside > 0
    rows, columns = np.nonzero(np.diff(inside, axis=1, prepend=False, append=False))
    runs = 3 * ((y + rows) * frame_width + x + columns).reshape(-1, 2)
    chunk_of = np.diff(runs).cumsum() // _CHUNK_BYTES
    chunks = np.split(runs, np.flatnonzero(np.diff(chunk_of)) + 1)
    known[frame_width] = [[slice(*run) for run in chunk.tolist()] for chunk in chunks]
    return known[frame_width]


def colour_statistics(tallies: Tally) -> NDArray[np.float64]:
    """Turn (regions, 3, 257) tallies into rows in the order of `schema.COLOURS`.

    The indices are ratios of the means (Sonnentag et al. 2012), and NaN for a black region.
    Deviations divide by n, and percentiles are interpolated. A flat channel has no correlation.
    """
    histograms, distances = tallies[..., :256], tallies[..., 256]
    cumulative = histograms.cumsum()  # through all of them, so that one search finds every rank
    count = histograms.sum(axis=2)
    mean = histograms @ _LEVELS / count
    variance = np.maximum(histograms @ _LEVELS**2 / count - mean**2, 0)
    following = [1, 2, 0]
    variance_of_difference = distances / count - (mean - mean[:, following]) ** 2
    covariance = (variance + variance[:, following] - variance_of_difference) / 2
    correlation = _ratio(covariance, np.sqrt(variance * variance[:, following]))

    position = (count[..., None] - 1) * np.array(PERCENTILES) / 100
    earlier = (cumulative[255::256].reshape(count.shape) - count)[..., None]
    below, above = (
        np.searchsorted(cumulative, earlier + rank, "right") % 256
        for rank in (np.floor(position), np.ceil(position))
    )
    percentiles = below + (above - below) * (position % 1)

    chromatic = _ratio(mean, mean.sum(axis=1, keepdims=True))[:, [1, 0, 2]]
    excess_green = mean @ np.array([-1.0, 2.0, -1.0])
    channels = np.dstack([mean, np.sqrt(variance), percentiles]).reshape(len(mean), -1)
    return np.column_stack([chromatic, excess_green, channels, correlation])


def _ratio(above: NDArray[np.float64], below: NDArray[np.float64]) -> NDArray[np.float64]:
    return above / np.where(below > 0, below, np.nan)
