"""Why a new view begins, as `view_reason` and a date's `reason` spell it, and what mends it."""

from phenocli.errors import setting

CAMERA_MOVED, COLOUR_CHANGE = "camera_moved", "colour_change"
OUT_OF_VIEW, NO_MATCH = "out_of_view", "no_match"
UNUSABLE = OUT_OF_VIEW, NO_MATCH  # what is measured in such a view is not the region

CAUSES = {
    CAMERA_MOVED: "the camera moved, and the region does not follow it",
    COLOUR_CHANGE: "the camera's colours changed",
    OUT_OF_VIEW: "under half of the region is in the picture",
    NO_MATCH: "the scene is not the one that the region was drawn on",
}
REMEDIES = {
    CAMERA_MOVED: (
        f"Name the frame that the region was drawn on with {setting('roi_frame')}, or draw it with "
        "phenocli regions. A ROI list needs a new row from that day."
    ),
    COLOUR_CHANGE: "Set the camera's white balance as it was, and never to automatic.",
    OUT_OF_VIEW: "Aim the camera as before, or draw a region that both views show.",
    NO_MATCH: "Aim the camera as before, or treat the later frames as another camera.",
}
