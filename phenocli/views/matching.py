"""Matching two pictures of one scene: where the second has what the first shows.

Tiles of fine detail, which light and colour hardly change, are cross-correlated one by one, so a
swaying branch has one vote among many. That finds a small move in a few milliseconds. SIFT (Lowe
2004) finds a large one, which the tiles then confirm and refine.

Lengths are in pixels of the thumbnail. The constants were chosen on the dukehw, pointreyes and
katkam frames.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import Any, NamedTuple, Self, cast

import cv2
import numpy as np
import simplejpeg
from numpy.typing import ArrayLike, NDArray

from phenocli.frames.pictures import Picture, Pixels, Size, largest_shrink, resize
from phenocli.numeric import Floats, Indices

Plane = NDArray[np.float32]
Spectra = NDArray[np.complex64]

THUMBNAIL_PX = 432  # the longer side: a third of a PhenoCam frame
_JPEG_QUALITY = 80
_TILE_PX = 48
_TILES_ALONG = 13  # the longer side
_REACH_PX = 12  # the largest shift of a tile that is looked for
_BANNER_SHARES = 0.11, 0.05  # of the height, left out at the top and at the bottom
_NOISE_LEVELS = 2.0  # grey levels of JPEG noise, which must not pass for detail
_MIN_CONTRAST = 0.2  # mean size of the detail in a tile; sky and fog have less
_MIN_PEAK = 4.5  # in standard deviations of a tile's correlation surface
_MIN_LEAD, _PEAK_RADIUS_PX = 1.2, 3  # over the best fit that is further from the peak than this
_TOLERANCE_PX = 1.0  # of a tile that agrees with a fit
MIN_TILES = 8
_SMALL_PX = 288  # in a smaller picture tiles overlap so much that more of them agree by chance
_MIN_HOMOGRAPHY_TILES = 20
_MAX_ROUNDS = 4
_FOCAL_LENGTHS = np.array([0.6, 0.75, 0.9, 1.15, 1.7])  # in frame widths: lenses of 80° to 33°
_TURNS_DEG, _ZOOMS = np.arange(-10, 11, 2.5), 1.045 ** np.arange(-4, 5)

# Fourier transforms of tiles, as matrices. At this size that is quicker than an FFT, and only
# the shifts within reach are transformed back. Across, half the frequencies stand for all.
_OFFSETS, _HALF = np.arange(-_REACH_PX, _REACH_PX + 1), _TILE_PX // 2 + 1
_WAVES = np.fft.fft(np.eye(_TILE_PX)).astype(np.complex64)
_FORWARD = _WAVES * np.hanning(_TILE_PX + 2)[1:-1].astype(np.float32) ** 0.25
_FORWARD_ACROSS = _FORWARD[:_HALF].T.copy().view(np.float32)
_TWICE = np.array([1, *[2] * (_HALF - 2), 1], np.float32)
_BACK = _WAVES[_OFFSETS].conj()
_BACK_ACROSS = (_WAVES[_OFFSETS, :_HALF] * _TWICE).view(np.float32).T


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """A small JPEG of a whole frame, and that frame's size."""

    jpeg: bytes
    size: Size

    @classmethod
    def of(cls, picture: Picture) -> Self:
        return cls(small_jpeg(picture, THUMBNAIL_PX), picture.size)

    @cached_property
    def rgb(self) -> Pixels:
        return cast(Pixels, simplejpeg.decode_jpeg(self.jpeg))

    @cached_property
    def detail(self) -> Plane:
        return _detail(self.rgb)

    @cached_property
    def spectra(self) -> Spectra:
        return _tile_spectra(self.detail)

    @cached_property
    def keypoints(self) -> tuple[Floats, Any]:
        """SIFT's points and their descriptors."""
        grey = cv2.createCLAHE(3, (4, 4)).apply(cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY))
        sift = cv2.SIFT.create(1000, contrastThreshold=0.02)
        points, descriptors = sift.detectAndCompute(grey, (self.detail != 0).astype(np.uint8))
        return np.array([point.pt for point in points]), descriptors

    @cached_property
    def tiles(self) -> int:
        """Count the tiles with detail enough to be matched, as `Match.tiles` does."""
        if min(self.detail.shape) < 2 * _TILE_PX:
            return 0
        x, y = _tile_corners(self.detail.shape).T
        contrast = cv2.blur(np.abs(self.detail), (_TILE_PX, _TILE_PX), anchor=(0, 0))[y, x]
        return int(np.sum((contrast > _MIN_CONTRAST) & (y > y[0]) & (y < y[-1])))

    @property
    def to_frame(self) -> Floats:
        return scaling(_size(self.detail), self.size)


class Match(NamedTuple):
    matrix: Floats  # a homography, from pixels of the old frame to those of the new one
    tiles: int  # that agree with it, without the top and bottom rows, where a banner may lie
    extent: Floats  # four points of the new frame around those tiles


def small_jpeg(picture: Picture, long_side_px: int) -> bytes:
    """Return a frame as a JPEG of at most this size."""
    spare = max(max(picture.size) / long_side_px, 1)
    size = max(round(picture.size[0] / spare), 1), max(round(picture.size[1] / spare), 1)
    small = np.ascontiguousarray(resize(picture.pixels(largest_shrink(spare)), size))
    return cast(bytes, simplejpeg.encode_jpeg(small, _JPEG_QUALITY, colorsubsampling="420"))


def scaling(old: Size, new: Size) -> Floats:
    """Return the homography that resizes a picture. Pixel centres have whole coordinates."""
    x, y = new[0] / old[0], new[1] / old[1]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def shifting(right: float, down: float) -> Floats:
    return np.array([[1, 0, right], [0, 1, down], [0, 0, 1]], np.float64)


def transform(matrix: NDArray[Any], points: ArrayLike) -> Floats:
    """Apply a homography to (n, 2) points."""
    column = np.asarray(points, np.float64).reshape(-1, 1, 2)
    return cast(Floats, cv2.perspectiveTransform(column, matrix)[:, 0])


def match_nearby(old: Thumbnail, new: Thumbnail) -> Match | None:
    """Find a move of up to 3 % of the width, whatever the sizes of the frames."""
    return _refine(old, new, scaling(_size(old.detail), _size(new.detail)))


def match_anywhere(old: Thumbnail, new: Thumbnail) -> Match | None:
    """Find any pan or turn, and a zoom of up to three times. It takes ten times as long."""
    best = None
    for guess_from in _guess_by_keypoints, _guess_by_search:
        guess = guess_from(old, new)
        match = None if guess is None else _refine(old, new, guess)
        if match and (not best or match.tiles > best.tiles):
            best = match
        if best and best.tiles >= 2 * MIN_TILES:
            break
    return best


def _guess_by_keypoints(old: Thumbnail, new: Thumbnail) -> Floats | None:
    (old_points, old_descriptors), (new_points, new_descriptors) = old.keypoints, new.keypoints
    if min(len(old_points), len(new_points)) < MIN_TILES:
        return None
    pairs = cv2.BFMatcher().knnMatch(old_descriptors, new_descriptors, 2)
    distinct = [best for best, second in pairs if best.distance < 0.85 * second.distance]
    partners = {m.trainIdx: m.queryIdx for m in sorted(distinct, key=lambda m: -m.distance)}
    if len(partners) < 3:
        return None
    before, after = old_points[list(partners.values())], new_points[list(partners)]
    guess, agreeing = _fit(before, after, _size(old.detail), tolerance_px=3)
    return guess if agreeing.sum() >= 3 and 1 / 3 < np.hypot(*guess[0, :2]) < 3 else None


def _guess_by_search(old: Thumbnail, new: Thumbnail) -> Floats | None:
    """Correlate the whole pictures at many turns and zooms. Keypoints do not outlast leaf-out."""
    width, height = half = old.rgb.shape[1] // 2, old.rgb.shape[0] // 2
    first, second = (_detail(resize(one.rgb, half)) for one in (old, new))
    padded = cv2.getOptimalDFTSize(width + width // 4), cv2.getOptimalDFTSize(height + height // 4)
    spectrum = cv2.dft(cv2.warpAffine(first, np.eye(2, 3), padded))
    best, guess = 0.0, None
    for turn_deg, zoom in product(_TURNS_DEG, _ZOOMS):
        undo = cv2.getRotationMatrix2D((width / 2, height / 2), turn_deg, zoom)
        other = cv2.dft(cv2.warpAffine(second, undo, padded))
        surface = cv2.idft(cv2.mulSpectrums(other, spectrum, 0, conjB=True))
        _, peak, _, place = cv2.minMaxLoc(surface)
        if (strength := peak / max(cv2.norm(surface), 1e-9)) > best:
            shift = (np.add(place, np.divide(padded, 2)) % padded) - np.divide(padded, 2)
            best, guess = strength, np.linalg.inv(np.vstack([undo, [0, 0, 1]])) @ shifting(*shift)
    if guess is None:
        return None
    return scaling(half, _size(new.detail)) @ guess @ scaling(_size(old.detail), half)


def _refine(old: Thumbnail, new: Thumbnail, matrix: Floats) -> Match | None:
    """Improve a homography between two thumbnails, or return None if too few tiles bear it out."""
    if min(old.detail.shape) < 2 * _TILE_PX:
        return None
    size, centres = _size(old.detail), _tile_corners(old.detail.shape) + (_TILE_PX - 1) / 2
    is_inner = (centres[:, 1] > centres[0, 1]) & (centres[:, 1] < centres[-1, 1])
    for _ in range(_MAX_ROUNDS):
        if new.detail.shape == old.detail.shape and np.array_equal(matrix, np.eye(3)):
            spectra = new.spectra
        else:
            flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
            spectra = _tile_spectra(
                cast(Plane, cv2.warpPerspective(new.detail, matrix, size, flags=flags))
            )
        shifts, is_clear = _tile_shifts(old.spectra, spectra)
        if is_clear.sum() < MIN_TILES:
            return None
        before, earlier = centres[is_clear], transform(matrix, centres)
        resizing = scaling(size, _size(new.detail))
        after = transform(np.linalg.inv(resizing) @ matrix, before + shifts[is_clear])
        fitted, agreeing = _fit(before, after, size, _TOLERANCE_PX)
        if agreeing.sum() < MIN_TILES / 2:
            return None
        matrix = resizing @ fitted
        if np.abs(transform(matrix, centres) - earlier).max() < 1.5:  # longer shifts are biased
            break
    tiles = int(is_inner[is_clear][agreeing].sum())
    if tiles < MIN_TILES * max(_SMALL_PX / max(size), 1) ** 2:
        return None
    points, to_frame = before[agreeing], new.to_frame @ matrix
    diagonals = points @ np.array([[1, 1, -1, -1], [1, -1, 1, -1]])
    extent = transform(to_frame, points[diagonals.argmax(axis=0)])
    return Match(to_frame @ np.linalg.inv(old.to_frame), tiles, extent)


def _detail(rgb: Pixels) -> Plane:
    """Return the fine detail at an even contrast, so that shade counts as much as the skyline."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    detail = grey - cv2.GaussianBlur(grey, (9, 9), 2)
    detail /= cv2.blur(np.abs(detail), (9, 9)) + _NOISE_LEVELS
    top, bottom = (round(len(detail) * share) for share in _BANNER_SHARES)
    detail[:top] = detail[len(detail) - bottom :] = 0
    return cast(Plane, detail)


def _size(plane: Plane) -> Size:
    return plane.shape[1], plane.shape[0]


def _tile_starts(shape: tuple[int, ...]) -> list[Indices]:
    """Return the tops and the lefts of overlapping tiles that cover a plane."""
    counts = (max(_TILES_ALONG * side // max(shape), 3) for side in shape)
    return [
        np.linspace(0, side - _TILE_PX, count).round().astype(int)
        for side, count in zip(shape, counts, strict=True)
    ]


@cache
def _tile_corners(shape: tuple[int, ...]) -> Indices:
    """Return (x, y) of the tiles, row by row."""
    return np.stack(np.meshgrid(*_tile_starts(shape)[::-1]), axis=-1).reshape(-1, 2)


def _tile_spectra(detail: Plane) -> Spectra:
    """Return the tapered tiles' spectra, by (row of tiles, frequency down, column, across)."""
    rows, columns = (starts[:, None] + np.arange(_TILE_PX) for starts in _tile_starts(detail.shape))
    across = detail.take(columns, axis=1).reshape(-1, _TILE_PX) @ _FORWARD_ACROSS
    bands = across.view(np.complex64).reshape(len(detail), -1)[rows]
    return cast(Spectra, (_FORWARD @ bands).reshape(len(rows), _TILE_PX, len(columns), -1))


def _tile_shifts(old: Spectra, new: Spectra) -> tuple[Floats, NDArray[np.bool_]]:
    """Return each tile's (right, down), and whether its correlation has one clear peak."""
    cross, offsets = new * old.conj(), _OFFSETS
    rows, _, columns, _ = cross.shape
    bands = _BACK @ cross.reshape(rows, _TILE_PX, -1)
    both = bands.view(np.float32).reshape(-1, len(_BACK_ACROSS)) @ _BACK_ACROSS
    by_tile = both.reshape(rows, len(offsets), columns, -1).swapaxes(1, 2)
    surfaces, tile = by_tile.reshape(rows * columns, len(offsets), -1), np.arange(rows * columns)
    cross[:, 0, :, 0] = 0  # the mean; the rest gives the whole surface's spread, by Parseval
    spread = np.sqrt(np.square(cross.view(np.float32)).sum(axis=1) @ _TWICE.repeat(2)).ravel()
    best = surfaces[:, 1:-1, 1:-1].reshape(len(tile), -1).argmax(axis=1)
    y, x = np.add(np.divmod(best, len(offsets) - 2), 1)
    peak = surfaces[tile, y, x]
    right = offsets[x] + _vertex(surfaces[tile, y, x - 1], peak, surfaces[tile, y, x + 1])
    down = offsets[y] + _vertex(surfaces[tile, y - 1, x], peak, surfaces[tile, y + 1, x])
    # A straight skyline or a row of posts fits in many places.
    near_y, near_x = (abs(offsets - offsets[n, None]) <= _PEAK_RADIUS_PX for n in (y, x))
    rival = np.where(near_y[:, :, None] & near_x[:, None, :], 0, surfaces).max(axis=(1, 2))
    is_clear = (peak > _MIN_PEAK * spread) & (peak > _MIN_LEAD * rival)
    return np.column_stack([right, down]), is_clear


def _vertex(before: Floats, peak: Floats, after: Floats) -> Floats:
    """Place a peak between pixels, by the parabola through three of them."""
    return np.clip((after - before) / np.maximum(2 * (2 * peak - before - after), 1e-9), -1, 1)


def _fit(
    before: NDArray[Any], after: Floats, size: Size, tolerance_px: float
) -> tuple[Floats, NDArray[np.bool_]]:
    """Fit a move of the camera to points of two pictures of `size`, and tell which agree with it.

    A free homography goes wild outside a strip or corner of matched points. So it comes last, after
    a shift, turn and zoom, and after those behind each of some usual lenses.
    """

    def misses(matrix: Floats) -> Floats:
        return cast(Floats, np.hypot(*(transform(matrix, before) - after).T) / tolerance_px)

    def misfit(matrix: Floats) -> float:
        return float(np.mean(np.minimum(misses(matrix), 1) ** 2))

    def similarity_after(first: Floats) -> Floats:
        points = transform(first, before)
        rigid, _ = cv2.estimateAffinePartial2D(points, after, ransacReprojThreshold=tolerance_px)
        return first if rigid is None else cast(Floats, np.vstack([rigid, [0, 0, 1]]) @ first)

    plain, centre = similarity_after(np.eye(3)), np.divide(size, 2)
    fits = [plain]
    right, down = centre - transform(np.linalg.pinv(plain), centre)[0]
    for focal_px in max(size) * _FOCAL_LENGTHS if np.hypot(right, down) > _REACH_PX / 2 else ():
        lens = shifting(*centre) @ np.diag([focal_px, focal_px, 1])
        swing, _ = cv2.Rodrigues(np.arctan(np.array([-down, right, 0]) / focal_px))
        fits.append(similarity_after(lens @ swing @ np.linalg.inv(lens)))
    matrix = min(fits, key=misfit)
    spread = np.sqrt(abs(np.linalg.det(np.cov(before.T)))) / (size[0] * size[1] / 12)
    if len(before) >= _MIN_HOMOGRAPHY_TILES and spread > 0.3 and misfit(matrix) > 0.02:
        free, _ = cv2.findHomography(before, after, cv2.RANSAC, tolerance_px, maxIters=200)
        if free is not None and misfit(cast(Floats, free)) < 0.6 * misfit(matrix):
            matrix = cast(Floats, free)
    return matrix, misses(matrix) <= 1
