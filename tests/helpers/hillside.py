"""A variety trial on a hillside, through a season, as finished frames or as photos.

It shares no geometry with the product: cameras, terrain and the map projection are its own.
Ground coordinates are metres east and north of `ORIGIN`, along the grid of `CRS`.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import rasterio
from PIL import ExifTags, Image
from pyproj import Transformer
from scipy.spatial.transform import Rotation

from sequoia_proc import Provenance, Raster, write_raster

CRS, ORIGIN = "EPSG:32632", np.array([680_000.0, 5_360_000.0])  # 1.8° of grid convergence
TO_DEGREES = Transformer.from_crs(CRS, "EPSG:4326", always_xy=True).transform
SOWING = datetime(2025, 4, 1, 10)
PLOT_M, PITCH_M = np.array([1.5, 6.0]), np.array([2.0, 7.5])
_SIDE_M = 160
_COLOURS = np.array([(0.45, 0.36, 0.27), (0.16, 0.42, 0.13), (0.68, 0.6, 0.25)], "f4")


@dataclass(frozen=True)
class Trial:
    """With no `landmarks`, the ground around it is as bare as its alleys, and new every day."""

    seed: int = 0
    columns: int = 20
    rows: int = 6
    turn_deg: float = 12.0
    relief_m: float = 15.0
    landmarks: bool = True
    failed: tuple = ()
    texel_m: float = 0.06

    def height(self, east, north):
        """A slope with a shoulder, `relief_m` from foot to top over 90 m."""
        shoulder = np.tanh((0.8 * east + 0.6 * north) / 30) / 1.8
        return self.relief_m * (shoulder + 0.06 * np.sin(east / 14) * np.cos(north / 17))

    def to_ground(self, across, along):
        """From metres along the first row, and on from it, starting at the first cell's corner."""
        local = np.stack([across, along], -1) - PITCH_M * (self.columns, self.rows) / 2
        return local @ self._turn

    @property
    def _turn(self):
        cos, sin = np.cos(np.radians(self.turn_deg)), np.sin(np.radians(self.turn_deg))
        return np.array([(cos, sin), (-sin, cos)])

    def outlines(self, inset_m=0.25):
        """(plot, corner, east and north), row by row."""
        box = (PLOT_M / 2 - inset_m) * [(-1, -1), (1, -1), (1, 1), (-1, 1)]
        cells = np.array([(c, r) for r in range(self.rows) for c in range(self.columns)])
        return self.to_ground(*np.moveaxis((cells[:, None] + 0.5) * PITCH_M + box, -1, 0))

    def write_outlines(self, path, to_map=lambda ground: ground + ORIGIN):
        rings = [to_map(ring[[0, 1, 2, 3, 0]]).tolist() for ring in self.outlines()]
        shapes = [{"type": "Polygon", "coordinates": [ring]} for ring in rings]
        features = [{"type": "Feature", "properties": {}, "geometry": s} for s in shapes]
        crs = {"type": "name", "properties": {"name": CRS}}
        Path(path).write_text(
            json.dumps({"type": "FeatureCollection", "crs": crs, "features": features})
        )
        return path

    def growth(self, day):
        """Each plot's cover and ripeness, from 0 to 1."""
        rng = np.random.default_rng([self.seed, 1])
        up, down, most = rng.normal((35, 100, 0.9), (4, 6, 0.05), (self.rows * self.columns, 3)).T
        most[list(self.failed)] = 0
        cover = most.clip(0, 1) / (1 + np.exp((up - day) / 6))
        return cover, 1 / (1 + np.exp((down - day) / 6))

    def _noise(self, key, grain_m):
        size = round(_SIDE_M / self.texel_m)
        cells = min(size, round(_SIDE_M / grain_m))
        coarse = np.random.default_rng([self.seed, *key]).standard_normal((cells, cells), "f4")
        return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)

    @cached_property
    def _lasting(self):
        axis = (np.arange(round(_SIDE_M / self.texel_m), dtype="f4") + 0.5) * self.texel_m
        east, north = np.meshgrid(axis - _SIDE_M / 2, axis - _SIDE_M / 2)
        counts = self.columns, self.rows
        x, y = (
            (east * float(way[0]) + north * float(way[1])) / float(pitch) + count / 2
            for way, pitch, count in zip(self._turn, PITCH_M, counts, strict=True)
        )
        inside = (x > 0) & (x < self.columns) & (y > 0) & (y < self.rows)
        inside &= (abs(x % 1 - 0.5) < 0.375) & (abs(y % 1 - 0.5) < 0.4)
        plot = np.where(inside, np.floor(y) * self.columns + np.floor(x), -1).astype(np.int16)
        is_around = (abs(x - self.columns / 2) > self.columns / 2 + 2) | (
            abs(y - self.rows / 2) > self.rows / 2 + 0.5
        )
        grass = (0.3 + 0.25 * self._noise([2], 4) + 0.12 * self._noise([3], 0.7)).clip(0, 1)
        return plot, grass * is_around * self.landmarks, self._noise([4], 0.5) * self.landmarks

    def canopy(self, day):
        """Cover, ripeness and a texture, with north downwards."""
        plot, grass, soil = self._lasting
        cover, ripeness = (np.append(v, 0).astype("f4")[plot] for v in self.growth(day))
        today = self._noise([5, day], 0.25) + self._noise([6, day], 0.9)
        cover = ((cover + grass) * (1 + 0.08 * today)).clip(0, 1)
        return cv2.GaussianBlur(cover, (0, 0), 0.8), ripeness, today + 0.4 * soil * (1 - cover)

    def ndvi(self, day):
        cover, ripeness, texture = self.canopy(day)
        return 0.15 + cover * (0.72 - 0.58 * ripeness) + 0.015 * texture

    def colours(self, day):
        cover, ripeness, texture = (plane[..., None] for plane in self.canopy(day))
        soil, green, ripe = _COLOURS
        return (soil + cover * (green - soil + ripeness * (ripe - green))) * (1 + 0.1 * texture)

    def sample(self, texture, east, north):
        x, y = (((a + _SIDE_M / 2) / self.texel_m - 0.5).astype("f4") for a in (east, north))
        return cv2.remap(texture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

    def plot_means(self, texture):
        rings = self.outlines()[:, :, None]
        u, v = (a.reshape(-1, 1) for a in np.meshgrid(*[(np.arange(40) + 0.5) / 40] * 2))
        points = rings[:, 0] + u * (rings[:, 1] - rings[:, 0]) + v * (rings[:, 3] - rings[:, 0])
        return self.sample(texture, points[..., 0], points[..., 1]).mean(1)

    def write_map(self, path, day, shift=(0, 0), pixel_m=0.1, side_m=80, colour=False):
        """As another program would, with the ground `shift` metres from where it is."""
        axis = (np.arange(round(side_m / pixel_m)) + 0.5) * pixel_m - side_m / 2
        texture = self.colours(day) * 255 if colour else self.ndvi(day)
        pixels = self.sample(texture, *np.meshgrid(axis, -axis)).reshape(len(axis), len(axis), -1)
        west, north = ORIGIN + shift + (-side_m / 2, side_m / 2)
        grid = {"crs": CRS, "transform": rasterio.Affine(pixel_m, 0, west, 0, -pixel_m, north)}
        kind = "uint8" if colour else "float32"
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with rasterio.open(path, "w", "GTiff", *pixels.shape, dtype=kind, **grid) as file:
            file.write(np.moveaxis(pixels, -1, 0).astype(kind))
            file.descriptions = file.descriptions if colour else ["ndvi"]
        return Path(path)


@dataclass(frozen=True)
class Visit:
    """A flight at one altitude, with a GPS that is `bias_m` off all day. The lens is `barrel` off
    what its tags say, and each frame's NDVI is off by about `frame_error`."""

    trial: Trial
    day: int
    lines: int = 6
    per_line: int = 8
    size: tuple = (640, 480)
    height_m: float = 45.0
    bias_m: float = 3.0
    barrel: float = 0.005
    frame_error: float = 0.005

    @property
    def focal(self):
        return 0.84 * self.size[0]

    def shots(self):
        """Each one's number, true position and rotation, and its tags."""
        rng = np.random.default_rng([self.trial.seed, 7, self.day])
        way = rng.uniform(0, 2 * np.pi)
        bias = self.bias_m * np.array([np.cos(way), np.sin(way), rng.normal()])
        for number, (line, step) in enumerate(np.ndindex(self.lines, self.per_line)):
            along = (step - (self.per_line - 1) / 2) * (-1) ** line
            at = np.array([0.28 * (line - (self.lines - 1) / 2), 0.2 * along, 1]) * self.height_m
            at += rng.normal(0, 0.4, 3)
            angles = rng.normal((180 * (line % 2), 0, 0), 3)
            body = Rotation.from_euler("ZXY", angles * (-1, 1, 1), degrees=True).as_matrix()
            fix = at + bias + rng.normal(0, 0.5, 3)
            longitude, latitude = TO_DEGREES(*fix[:2] + ORIGIN)
            moment = SOWING + timedelta(self.day, 2 * number)
            tags = {"latitude": latitude, "longitude": longitude, "gps_altitude_m": 400 + fix[2]}
            tags |= {"yaw_deg": angles[0] + 7, "pitch_deg": 0.0, "roll_deg": 0.0}
            yield number, at, body * (1, -1, -1), moment, tags

    def _view(self, at, turn):
        """East and north of the ground at each pixel, and the rays' slant towards the sun."""
        step = self.size[0] // 80
        x, y = np.meshgrid(
            *((np.arange(-1, n // step + 1) + 0.5) * step - n / 2 for n in self.size)
        )
        off_axis = (x * x + y * y) / self.focal**2
        stretch = (1 + self.barrel * off_axis) / self.focal
        rays = np.dstack([x * stretch, y * stretch, np.ones_like(x)]) @ turn.T
        run, ground = rays[..., :2] / -rays[..., 2:], np.zeros_like(x)
        for _ in range(25):
            east, north = np.moveaxis(at[:2] + run * (at[2] - ground)[..., None], -1, 0)
            ground = self.trial.height(east, north)
        planes = east, north, run @ (0.5, -0.87), off_axis
        return [
            cv2.resize(p.astype("f4"), None, fx=step, fy=step)[step:-step, step:-step]
            for p in planes
        ]

    def write_frames(self, folder):
        """NDVI, with a view-angle effect, a cloud that the calibration misses, and noise."""
        texture = np.arctanh(self.trial.ndvi(self.day))

        def write(shot):
            number, at, turn, moment, tags = shot
            rng = np.random.default_rng([self.trial.seed, 8, self.day, number])
            east, north, sunward, _ = self._view(at, turn)
            cloud = 0.05 * np.exp(-0.5 * ((number - self.day % 23 - 8) / 1.5) ** 2)
            error = 0.05 * sunward + 0.03 * sunward**2 + cloud + rng.normal(0, self.frame_error)
            error += 0.01 * rng.standard_normal(east.shape, "f4")
            known = Provenance(
                **tags,
                serial="HILL",
                flight=f"{moment:%Y-%m-%d}",
                date=f"{moment:%Y-%m-%d}",
                time=moment.isoformat(timespec="milliseconds"),
                capture=f"{number:04d}",
                height_m=self.height_m,
                focal_px=self.focal,
                axis_col=(self.size[0] - 1) / 2,
                axis_row=(self.size[1] - 1) / 2,
                calibration="panel+sun",
                scale="reflectance",
            )
            ndvi = np.tanh(self.trial.sample(texture, east, north) + error).astype("f4")
            write_raster(
                Path(folder, known.flight, f"{number:04d}.tif"),
                Raster(ndvi[None], ("ndvi",), known),
            )

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(write, self.shots()))
        return Path(folder)

    def write_photos(self, folder):
        """JPEGs with automatic exposure and fall-off, whose EXIF has the focal length 4 % off."""
        texture = self.trial.colours(self.day)
        Path(folder).mkdir(parents=True, exist_ok=True)
        for number, at, turn, moment, tags in self.shots():
            east, north, _, off_axis = self._view(at, turn)
            gain = np.random.default_rng(number).uniform(0.85, 1.15) * 255 * (1 - 0.3 * off_axis)
            pixels = self.trial.sample(texture, east, north) * gain[..., None]
            exif, base = Image.Exif(), ExifTags.Base
            exif.update({base.Make: "Any", base.Model: "Camera"})
            exif[ExifTags.IFD.Exif] = {
                base.DateTimeOriginal: f"{moment:%Y:%m:%d %H:%M:%S}",
                base.FocalLengthIn35mmFilm: round(1.04 * 43.27 * self.focal / np.hypot(*self.size)),
            }
            north, east = (
                (degrees // 1, degrees * 60 % 60 // 1, round(degrees * 3600 % 60, 5))
                for degrees in (tags["latitude"], tags["longitude"])
            )
            gps = "N", north, "E", east, b"\0", round(tags["gps_altitude_m"], 2)
            exif[ExifTags.IFD.GPSInfo] = dict(enumerate(gps, 1))
            image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
            image.save(Path(folder, f"{self.day}_{number:04d}.jpg"), exif=exif, quality=90)
        return Path(folder)


def displacements(trial, texture, path, reach_m=9.0, within_m=24.0):
    """True places over the trial, and where a map shows each of them, as complex numbers.

    The day's own texture does not repeat, so each block of the map fits the ground in one place.
    """
    with rasterio.open(path) as file:
        plane, pixel_m, grid = (
            file.read(1 + (file.count > 1)).astype("f4"),
            file.res[0],
            file.transform,
        )
    texture = np.ascontiguousarray(texture[..., 1]) if texture.ndim > 2 else texture
    half, reach = round(3 / pixel_m), round(reach_m / pixel_m)
    steps, true, seen = np.arange(-half - reach, half + reach + 1) * pixel_m, [], []
    for place in np.stack(np.meshgrid(*[np.linspace(-within_m, within_m, 5)] * 2), -1).reshape(
        -1, 2
    ):
        column, row = np.floor(~grid @ tuple(place + ORIGIN)).astype(int)
        centre = np.array(grid @ (column + 0.5, row + 0.5)) - ORIGIN
        block = plane[row - half : row + half + 1, column - half : column + half + 1]
        around = trial.sample(texture, *np.meshgrid(centre[0] + steps, centre[1] - steps))
        fine = [p - cv2.GaussianBlur(p, (0, 0), 0.25 / pixel_m) for p in (around, block)]
        fit = cv2.matchTemplate(
            *(np.tanh(p / np.median(abs(p))) for p in fine), cv2.TM_CCOEFF_NORMED
        )
        y, x = np.add(np.unravel_index(fit[1:-1, 1:-1].argmax(), np.subtract(fit.shape, 2)), 1)
        right, down = (
            at + (a - c) / (2 * (a - 2 * b + c)) - reach
            for at, (a, b, c) in ((x, fit[y, x - 1 : x + 2]), (y, fit[y - 1 : y + 2, x]))
        )
        seen.append(complex(*centre))
        true.append(seen[-1] + pixel_m * complex(right, -down))
    return np.array(true), np.array(seen)


def ground_to_map(true, seen):
    """The shift, turn and scale from the ground to a map, as someone would draw plots on it."""
    line = np.polyfit(true, seen, 1)

    def to_map(ground):
        moved = np.polyval(line, ground @ (1, 1j))
        return np.stack([moved.real, moved.imag], -1) + ORIGIN

    return to_map


def season_errors(trial, days, folder, **visit):
    """Map a season. For each date: how it was aligned, its places' distances from the first
    date's in metres, and each plot's error of NDVI and its stated standard error."""
    import sequoia_proc

    for day in days:
        Visit(trial, day, **visit).write_frames(Path(folder, "ndvi"))
    maps = sequoia_proc.mosaic(Path(folder, "ndvi"), Path(folder, "maps")).maps
    found, first = [], None
    for day, made in zip(days, maps, strict=True):
        texture = trial.ndvi(day)
        true, seen = displacements(trial, texture, made.path)
        if first is None:
            first = true, seen
            trial.write_outlines(Path(folder, "plots.geojson"), ground_to_map(true, seen))
        rows = sequoia_proc.plots(
            made.path, Path(folder, "plots.geojson"), Path(folder, "p.csv")
        ).rows
        moved = np.polyval(np.polyfit(*first, 1), true) - np.polyval(
            np.polyfit(*first, 1), first[0]
        )
        found.append(
            {
                "status": made.summary["alignment"]["status"],
                "apart_m": abs(seen - first[1] - moved),
                "errors": [row["mean"] for row in rows] - trial.plot_means(texture),
                "stated": np.array([row["standard_error"] for row in rows]),
            }
        )
    return found
