"""Stages by zone of a field, from where each photo was taken or each patch lies."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from classify.data.samples import Samples
from classify.data.stages import Stages
from classify.model.predictions import summarised
from sequoia_proc.arrays import Array
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.io.crs import WGS84
from sequoia_proc.io.outlines import Boundaries
from sequoia_proc.io.raster import LIMITS, NOT_ALIGNED
from sequoia_proc.mapping.footprints import Footprint, footprints

ZONE, ZONES_NAME = "zone", "zones.csv"


@dataclass(frozen=True, eq=False)
class Zones:
    """Sample `rows[i]` lies in zone `numbers[i]`. Zones may overlap; the smallest comes last."""

    outlines: Boundaries
    degrees: Array
    unaligned: Array
    rows: Array
    numbers: Array

    @classmethod
    def of(cls, samples: Samples, outlines: Boundaries) -> Zones:
        import shapely

        (degrees, unaligned), first = _positions(samples), samples.table["path"].iloc[0]
        if np.isnan(degrees).all():
            raise InputError(f"--zones: {first} has no GPS position. Use the camera's own files.")
        shapes = outlines.in_crs(WGS84)
        rows, numbers = shapely.STRtree(shapes).query(shapely.points(degrees), "intersects")
        if not rows.size:
            raise InputError(
                f"{first} and the other images lie outside every zone of {outlines.path}. Check "
                "that it shows this field, and its coordinate system."
            )
        order = np.argsort(-shapely.area(shapes)[numbers], kind="stable")
        return cls(outlines, degrees, unaligned, rows[order], numbers[order])

    @property
    def _names(self) -> Array:
        return np.asarray(np.array(self.outlines.names(), object)[self.numbers])

    def marked(self, samples: Samples) -> Samples:
        """The samples with their own positions and their smallest zone."""
        zone = np.full(len(samples), "", object)
        zone[self.rows] = self._names
        longitude, latitude = self.degrees.T
        table = samples.table.assign(zone=zone, longitude=longitude, latitude=latitude)
        notes = [*samples.notes, *self.outlines.notes]
        if self.unaligned.any():
            marked = (table["limits"] + f", {NOT_ALIGNED}").str.removeprefix(", ")
            table["limits"] = table["limits"].mask(self.unaligned, marked)
            notes.append(f"{table['flight'][self.unaligned].iloc[0]}: {LIMITS[NOT_ALIGNED]}")
        if outside := int((zone == "").sum()):
            unplaced = int(np.isnan(longitude).sum())
            notes.append(f"{outside:,} sample(s) are in no zone; {unplaced:,} have no position.")
        return replace(samples, table=table, notes=notes)

    def summary(self, predictions: pd.DataFrame, stages: Stages, why: pd.Series) -> pd.DataFrame:
        """A row for each zone and date, with the zone's own attributes. Unseen zones count 0."""
        inside = predictions.iloc[self.rows].reset_index(drop=True)
        why = why.iloc[self.rows].reset_index(drop=True)
        found = summarised(inside, stages, ZONE, [pd.Series(self._names), inside["date"]], why)
        found = found.drop(columns="level").rename(columns={"name": ZONE}).sort_values("date")
        attributes = self.outlines.table(ZONE, list(found.columns))
        listed = pd.DataFrame(
            [{ZONE: name, **row} for name, row in attributes.items()], dtype=object
        )
        return listed.merge(found, "left", ZONE).fillna({"count": 0}).astype({"count": int})


def _positions(samples: Samples) -> tuple[Array, Array]:
    """Longitude and latitude: of the camera for a photo, and of its own centre for a patch.

    Also whether each is of a frame whose flight's map could not be aligned.
    """
    table = samples.table
    degrees = table[["longitude", "latitude"]].to_numpy(float, copy=True)
    patches = table[table["top"].notna()].groupby("path").groups
    unaligned = np.zeros(len(table), bool)
    if patches:
        try:
            opened = [samples.source_of(rows[0]) for rows in patches.values()]
        except FrameError as error:
            raise InputError(
                f"--zones needs the rasters that the patches came from. {error}"
            ) from error
        for source, ground in footprints(opened).items():
            rows = patches[str(source.path)]
            centres = (
                table.loc[rows, ["left", "top"]].to_numpy(float)
                + (samples.source_side(rows[0]) - 1) / 2
            )
            degrees[rows] = ground.degrees(centres) if isinstance(ground, Footprint) else np.nan
            unaligned[rows] = isinstance(ground, Footprint) and ground.alignment == NOT_ALIGNED
    return degrees, unaligned & ~table["limits"].str.contains(NOT_ALIGNED).to_numpy()
