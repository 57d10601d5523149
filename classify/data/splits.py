"""Which samples are held out, so that a score says how a model does on ground it has not seen."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from classify.constants import SplitKind
from sequoia_proc.arrays import Array
from sequoia_proc.errors import InputError

COARSEST_FIRST = ("field", "plot", "survey", "flight", "date")
IMAGE = "image"
_GAP_SHARE = 0.05
_ALWAYS_TRAINED = -1


@dataclass(frozen=True, eq=False)
class Split:
    """`fold` numbers each sample. In `too_close[k]` are those that fold k must not be trained on.

    `same_survey` lists the stages that only one group shows, whose scores are optimistic.
    """

    kind: SplitKind
    group_by: str
    groups: Array
    fold: Array
    too_close: Array
    same_survey: tuple[str, ...]

    @property
    def folds(self) -> int:
        return len(self.too_close)

    def held_out(self, fold: int) -> Array:
        return np.flatnonzero(self.fold == fold)

    def trained_on(self, *held: int) -> Array:
        return np.flatnonzero(~np.isin(self.fold, held) & ~self.too_close[list(held)].any(0))

    @property
    def optimism(self) -> str | None:
        if self.kind == "random":
            return "patches or photos of one flight are on both sides of a random split"
        if self.same_survey:
            return f"only one survey shows {', '.join(self.same_survey)}, so it is on both sides"
        if self.group_by == IMAGE:
            return "no field, plot or flight is known, so neighbouring images are on both sides"
        return None


def image_keys(table: pd.DataFrame) -> pd.Series:
    """The same for a frame and its simulated copies."""
    return table["flight"] + "/" + table["capture"]


def coarsest_group(table: pd.DataFrame) -> str:
    for column in filter(table.__contains__, COARSEST_FIRST):
        # A field or plot that is left blank somewhere is a fault to report, not to go round.
        cells = table[column][table[column] != ""]
        if cells.nunique() > 1 and (len(cells) == len(table) or column in ("field", "plot")):
            # Without tags a loose image's flight is its folder, which may be just its stage.
            is_stage_folder = (
                column == "flight" and table.groupby("stage")[column].nunique().max() == 1
            )
            if not (is_stage_folder and table["date"].nunique() > table["stage"].nunique()):
                return column
    return IMAGE


def group_names(table: pd.DataFrame, group_by: str | None) -> tuple[str, pd.Series]:
    """The column asked for or else the coarsest, and each sample's group in it."""
    column = group_by or coarsest_group(table)
    return column, image_keys(table) if column == IMAGE else table[column].astype(str).fillna("")


def make_split(
    table: pd.DataFrame,
    kind: SplitKind,
    group_by: str | None,
    folds: int,
    seed: int,
    *,
    cover: bool,
) -> Split:
    """At most `folds` folds. With `cover`, few enough for each to hold every stage."""
    column, names = group_names(table, group_by)
    if (names == "").any():
        path = table["path"][names == ""].iloc[0]
        raise InputError(f"{path} has no {column}. Fill in that column, or choose another --group.")
    groups, stages = names.to_numpy(str), table["stage"].to_numpy(str)
    counts = names.groupby(table["stage"]).nunique()
    lonely = tuple(counts.index[counts == 1]) if kind == "group" else ()
    shared = np.flatnonzero(~np.isin(stages, lonely))
    if kind == "group" and shared.size:
        folds = min(folds, int(counts[counts > 1].min()) if cover else len(set(groups[shared])))
        if folds < len(set(groups[shared])):  # they are dealt out by stage
            folds = min(folds, int(np.unique(stages[shared], return_counts=True)[1].max()))
    fold, too_close = np.full(len(table), _ALWAYS_TRAINED), np.zeros((folds, len(table)), bool)
    if kind == "random":
        patches = pd.factorize(
            image_keys(table)
            + table["row"].astype(str).fillna("")
            + ","
            + table["col"].astype(str).fillna("")
        )[0]
        fold = np.random.default_rng(seed).permutation(patches.max() + 1)[patches] % folds
    elif folds == len(set(groups[shared])):
        order = np.random.default_rng(seed).permutation(folds)
        fold[shared] = order[np.unique(groups[shared], return_inverse=True)[1]]
    elif shared.size:
        from sklearn.model_selection import StratifiedGroupKFold

        dealer = StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
        # It warns of stages with few samples.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            for number, (_, held) in enumerate(
                dealer.split(shared, stages[shared], groups[shared])
            ):
                fold[shared[held]] = number
    for stage in lonely:
        rows = np.flatnonzero(stages == stage)
        fold[rows], too_close[:, rows] = _stretches(table.iloc[rows], folds)
    if not (fold == 0).any():
        raise InputError("There are too few images to hold any out. Add at least 3 of each stage.")
    return Split(kind, "patch" if kind == "random" else column, groups, fold, too_close, lonely)


def _stretches(survey: pd.DataFrame, folds: int) -> tuple[Array, Array]:
    """Consecutive stretches of one survey, each kept apart from its neighbours by a gap."""
    natural = image_keys(survey).str.replace(r"\d+", lambda m: m[0].zfill(9), regex=True)
    along = survey["time"] + natural
    if along.nunique() < 3:  # a map, or a frame or two: go by rows of patches
        along += survey["top"].fillna(0).map("{:09.0f}".format)
    steps, place = np.unique(along.to_numpy(str), return_inverse=True)
    if len(steps) < 3:
        return np.full(len(survey), _ALWAYS_TRAINED), np.zeros((folds, len(survey)), bool)
    fold = place * min(folds, len(steps)) // len(steps)
    gap = max(1, round(_GAP_SHARE * len(steps)))
    too_close = np.zeros((folds, len(survey)), bool)
    for number in np.unique(fold).tolist():
        held = place[fold == number]
        near = (place >= held.min() - gap) & (place <= held.max() + gap)
        too_close[number] = near & ~near.all()
    return fold, too_close
