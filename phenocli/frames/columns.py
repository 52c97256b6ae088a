"""The columns of a manifest that phenocli itself writes."""

IDENTITY = ("path", "camera", "time_local")
SUN_EVENTS = ("dawn", "sunrise", "sunset", "dusk")
SUN = ("time_utc", "time_source", "sun_elevation", *SUN_EVENTS, "light")
VERDICT = ("keep", "reason")
LATER_REASONS = "later_reasons"
EXPOSURE_FEATURES = (
    "clip_low",
    "clip_high",
    "l_mean",
    "dynrng",
    "entropy",
    "gray_skew",
    "lap_var",
    "sobel_mean",
    "rms_contrast",
    "sat_mean",
    "colorfulness",
    "brisque",
)
EXPOSURE = (*EXPOSURE_FEATURES, "exposure_score")
PREDICTION = ("predicted", "confidence")
UNFAMILIAR = "unfamiliar"
OTHERWISE = "otherwise"  # names the class that stands for no phase

PERCENTILES = (5, 10, 25, 50, 75, 90, 95)
_CHANNEL_STATISTICS = ("mean", "std", *(f"{percent}_qtl" for percent in PERCENTILES))
COLOURS = (
    *("gcc", "rcc", "bcc", "exg"),
    *(f"{channel}_{name}" for channel in "rgb" for name in _CHANNEL_STATISTICS),
    *("r_g_correl", "g_b_correl", "b_r_correl"),
)
REGION_GREENNESS = (*COLOURS, "mask_index")
FRAME_GREENNESS = ("frame_brightness", "camera_exposure", "awbflag")
# `run` lists here the stages whose results are from earlier settings, and could not be redone.
STALE = "stale"
EXPOSURE_STAGE, GREENNESS_STAGE, PREDICT_STAGE = "exposure", "greenness", "predict"

KNOWN = frozenset(
    (
        *(*IDENTITY, *SUN, *VERDICT, LATER_REASONS, STALE, "label"),
        *(*EXPOSURE, *REGION_GREENNESS, *FRAME_GREENNESS, *PREDICTION, UNFAMILIAR, OTHERWISE),
    )
)
TIMES = ("time_local", "time_utc", *SUN_EVENTS)
NUMBERS = ("sun_elevation", *EXPOSURE, "gcc", "confidence")
NAMES = ("path", "camera", "label", "predicted", OTHERWISE)
# A filter fills this column for every frame that it could judge.
FILTER_RESULTS = ("light", "exposure_score")


def is_stale(cells: dict[str, str], stage: str) -> bool:
    return stage in cells.get(STALE, "").lower()
