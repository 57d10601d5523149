"""A map of a synthetic flight against the scene that was flown."""

import cv2
import numpy as np

import sequoia_proc
from sequoia_proc.geometry.homography import transform_points
from sequoia_proc.io.crs import WGS84, reprojected
from sequoia_proc.io.raster import windows
from sequoia_proc.io.reading import open_raster
from sequoia_proc.synthetic.flight import SyntheticFlight, to_degrees, write_plots
from sequoia_proc.synthetic.route import panel_shot, survey_lines


def rough_flight(lines, per_line, seed=0, **settings):
    """2 m of GPS noise, a 20° compass error and ±10° of tilt."""
    poses = [*panel_shot(0), *survey_lines(60, lines, per_line, tilt_deg=10, seed=seed)]
    return SyntheticFlight(
        poses, **{"gps_noise_m": 2, "compass_error_deg": 20} | settings, seed=seed
    )


def true_ndvi(scene, east, north):
    red, nir = (scene.reflectance(band, east, north) for band in ("red", "nir"))
    return (nir - red) / (nir + red)


def pixels_to_scene(layer):
    ground = np.array([(-200, -200), (200, -200), (200, 200), (-200, 200)], float)
    on_map = reprojected(to_degrees(ground), WGS84, layer.place.crs)
    to_map = np.reshape([*layer.place.moved(0.5, 0.5).transform, 0, 0, 1], (3, 3))
    pixels = transform_points(np.linalg.inv(to_map), on_map)
    return np.vstack([np.linalg.lstsq(np.c_[pixels, np.ones(4)], ground)[0].T, (0, 0, 1)])


def map_errors(scene, path, side=96, reach_m=2.5, count=400):
    """Found by looking for blocks of the map in the scene: each one's internal error in px,
    after a shift, turn and scale of the whole map, and its position error in metres."""
    layer = open_raster(path)
    to_scene, reach = pixels_to_scene(layer), round(reach_m / layer.pixel_m)
    step = max(side, int(np.sqrt(np.prod(layer.shape) / count)))
    seen, true = [], []
    for rows, columns in windows(np.subtract(layer.shape, side), (step, step)):
        block = layer.read(
            np.s_[rows.start : rows.start + side, columns.start : columns.start + side]
        )[0]
        if not np.isfinite(block).all():
            continue
        x, y = (np.arange(-reach, side + reach) + part.start for part in (columns, rows))
        ground = transform_points(to_scene, np.stack(np.meshgrid(x, y), -1))
        # Without what is the same along a crop row, a block fits in one place only.
        around, block = (
            own - cv2.blur(own, (1, 15))
            for own in (true_ndvi(scene, *np.moveaxis(ground, -1, 0)), block)
        )
        fit = cv2.matchTemplate(around, block, cv2.TM_CCOEFF_NORMED)
        row, column = np.add(
            np.unravel_index(fit[1:-1, 1:-1].argmax(), np.subtract(fit.shape, 2)), 1
        )
        peak = [
            at + (a - c) / (2 * (a - 2 * b + c)) - reach
            for at, (a, b, c) in (
                (column, fit[row, column - 1 : column + 2]),
                (row, fit[row - 1 : row + 2, column]),
            )
        ]
        seen.append(complex(columns.start, rows.start))
        true.append(seen[-1] + complex(*peak))
    seen, true = np.array(seen), np.array(true)
    internal = np.abs(np.polyval(np.polyfit(seen, true, 1), seen) - true)
    return internal, np.abs(true - seen) * layer.pixel_m


def plot_errors(scene, path, folder, shifts=((0, 0),)):
    """Each wholly mapped plot's mean NDVI less its true one. The scene repeats at `shifts`."""
    corners = {
        f"{name} {shift}": own + np.multiply(shift, scene.side_m)
        for shift in shifts
        for name, own in scene.plot_corners(margin_m=2).items()
    }
    write_plots(folder / "plots.geojson", corners)
    errors = []
    for row in sequoia_proc.plots(path, folder / "plots.geojson", folder / "plots.csv").rows:
        if row["valid_share"] > 0.999:
            (west, south), _, (east, north), _ = corners[row["plot"]]
            grid = np.meshgrid(np.arange(west, east, 0.02), np.arange(south, north, 0.02))
            errors.append(row["mean"] - true_ndvi(scene, *grid).mean())
    return np.array(errors)
