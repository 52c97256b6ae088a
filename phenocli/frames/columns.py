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

KNOWN = frozenset((*IDENTITY, *SUN, *VERDICT, LATER_REASONS, *EXPOSURE, *PREDICTION, "label"))
TIMES = ("time_local", "time_utc", *SUN_EVENTS)
NUMBERS = ("sun_elevation", *EXPOSURE, "confidence")
NAMES = ("path", "camera", "label", "predicted")
# A filter fills this column for every frame that it could judge.
FILTER_RESULTS = ("light", "exposure_score")
