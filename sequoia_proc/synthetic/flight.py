"""A scene photographed along a route, under changing light."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from uuid import NAMESPACE_OID, uuid5

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.cameras.frame import Position
from sequoia_proc.geometry.attitude import camera_to_ground
from sequoia_proc.io.files import write_json
from sequoia_proc.io.raster import Raster
from sequoia_proc.runs.batch import run_all
from sequoia_proc.synthetic.camera import BAND_DESIGNS, Exposure, SyntheticCamera
from sequoia_proc.synthetic.route import Pose
from sequoia_proc.synthetic.scene import Scene

PANEL_REFLECTANCE = {"green": 0.72, "red": 0.73, "red_edge": 0.71, "nir": 0.68}
PANEL_REGION = (580, 440, 90, 90)
ORIGIN = Position(38.75, 139.8, 12.0)
_METRES_PER_DEGREE = (86_930.4, 111_010.7)  # on the WGS 84 ellipsoid there
_PANEL_HALF_SIDE_M = 0.11
_CASE_REFLECTANCE = 0.05
_DAYLIGHT = {"green": 70.0, "red": 66.0, "red_edge": 58.0, "nir": 52.0}
_SENSOR_READS = 0.8  # of the true light, so that values without a panel are only relative
_SUN = np.array([0.4, -0.2, 0.894])  # east, north and up
_SENSOR_YAW_DEG = 70.0
_RECORD_STEP_S = 0.2
_BOOT_LEAD_S = 200.0


def to_degrees(places: Array) -> Array:
    """Metres east and north of the origin as longitude and latitude."""
    return np.asarray(places / _METRES_PER_DEGREE + (ORIGIN.longitude, ORIGIN.latitude))


def write_plots(path: Path, corners: Mapping[str, Array]) -> None:
    """Outlines, given in metres from the origin, as GeoJSON."""
    features = [
        {
            "type": "Feature",
            "properties": {"plot": name},
            "geometry": {
                "type": "Polygon",
                "coordinates": [to_degrees(np.vstack([ring, ring[:1]])).tolist()],
            },
        }
        for name, ring in corners.items()
    ]
    write_json(path, {"type": "FeatureCollection", "features": features})


def steady_light(seconds: Array) -> Array:
    return np.ones_like(seconds)


def passing_cloud(
    at_s: float, depth: float = 0.4, width_s: float = 3.0
) -> Callable[[Array], Array]:
    """Light that dips by `depth` around one moment."""
    return lambda seconds: 1 - depth * np.exp(-0.5 * ((seconds - at_s) / width_s) ** 2)


@dataclass(frozen=True)
class SyntheticFlight:
    """`drift_per_hour` is how fast the camera's sensitivity changes as it warms.

    `direct_share` of the light comes straight from the sun, so that the sunshine sensor, which is
    `mounting_deg` off level on the drone, reads more when it leans that way. `relief_m` is the
    height of mounds on the ground, and `grey_target` the reflectance of a second panel.
    """

    poses: Sequence[Pose]
    scene: Scene = field(default_factory=Scene)
    camera: SyntheticCamera = field(default_factory=SyntheticCamera)
    start: datetime = datetime(2024, 7, 9, 1, 30)
    light: Callable[[Array], Array] = steady_light
    drift_per_hour: float = 0.0
    gps_from_s: float = -np.inf
    gps_noise_m: float = 0.3
    gps_bias_m: tuple[float, float] = (0.0, 0.0)
    compass_error_deg: float = 0.0
    tag_panels: bool = True
    grey_target: float | None = None
    direct_share: float = 0.0
    mounting_deg: tuple[float, float] = (0.0, 0.0)
    relief_m: float = 0.0
    stray_light: float = 0.0
    seed: int = 0

    def capture_name(self, index: int) -> str:
        return f"IMG_{self._clock(self.poses[index]):%y%m%d_%H%M%S}_{index:04d}"

    def file_name(self, index: int, band: str) -> str:
        return f"{self.capture_name(index)}_{BAND_DESIGNS[band].suffix}.TIF"

    def write(self, folder: Path) -> Path:
        """Write every band of every pose into `folder`."""
        _ = self.scene.bands  # built once, before the workers want it
        frames = [(index, band) for index in range(len(self.poses)) for band in BAND_DESIGNS]
        run_all(lambda frame: self._write_frame(folder, *frame), frames, "Synthetic frames")
        return folder

    def ground_under(self, index: int, raster: Raster) -> tuple[Array, Array]:
        """The true east and north of each pixel of a raster made from this capture."""
        known = raster.provenance
        rows, columns = np.indices(raster.pixels.shape[1:], np.float32)
        x, y = columns - np.float32(known.axis_col), rows - np.float32(known.axis_row)
        rays = np.dstack([x, y, np.full_like(x, known.focal_px)]) @ self.camera.upright
        return self._ground(self.poses[index], "nir", rays)

    def truth(self, index: int, band: str, raster: Raster) -> Array:
        return self.scene.reflectance(band, *self.ground_under(index, raster))

    def _ground(self, pose: Pose, band: str, rays: Array) -> tuple[Array, Array]:
        place = pose.to_ground @ self.camera.upright @ BAND_DESIGNS[band].place_m
        east, north, up = place + np.array([pose.east_m, pose.north_m, pose.height_m])
        way = rays @ (pose.to_ground @ self.camera.band_to_rig(band)).T
        ground = np.zeros(())
        for _ in range(12 if self.relief_m else 1):
            reach = (up - ground) / np.maximum(-way[..., 2], 0.05)
            x, y = east + reach * way[..., 0], north + reach * way[..., 1]
            if relief := self.relief_m:
                ground = relief * (np.sin(2 * x / relief) * np.cos(1.5 * y / relief) + 1) / 2
        return x, y

    def _seen(self, pose: Pose, band: str) -> Array:
        nodes = self._ground(pose, band, self.camera.mesh_rays(band))
        east, north = map(self.camera.enlarge, nodes)
        if not pose.shows_panel:
            return self.scene.reflectance(band, east, north)
        seen = self.scene.reflectance(band, 12 * east + 5, 12 * north + 5)  # stands in for grass
        from_centre = np.maximum(np.abs(east), np.abs(north))
        seen[from_centre < 1.4 * _PANEL_HALF_SIDE_M] = _CASE_REFLECTANCE
        seen[from_centre < _PANEL_HALF_SIDE_M] = PANEL_REFLECTANCE[band] * pose.panel_shade
        if self.grey_target:
            beside = np.maximum(np.abs(east - 0.32), np.abs(north))
            seen[beside < 1.4 * _PANEL_HALF_SIDE_M] = _CASE_REFLECTANCE
            seen[beside < _PANEL_HALF_SIDE_M] = self.grey_target
        return seen

    def _write_frame(self, folder: Path, index: int, band: str) -> None:
        pose = self.poses[index]
        rng = np.random.default_rng([self.seed, index, BAND_DESIGNS[band].wavelength_nm])
        light = _DAYLIGHT[band] * float(self.light(np.array(pose.time_s)))
        sensitivity = 1 + self.drift_per_hour * pose.time_s / 3600
        radiance = (self._seen(pose, band) + self.stray_light) * np.float32(
            light * sensitivity / np.pi
        )
        exposed = self.camera.expose(band, radiance, pose.exposure, rng)
        path = folder / self.file_name(index, band)
        self.camera.write(path, band, exposed, self._exposure(index), self._sunshine(pose, band))

    def _sunshine(self, pose: Pose, band: str) -> str:
        pause_s = min([pose.time_s - p.time_s for p in self.poses if p.time_s < pose.time_s] or [0])
        count = int(np.clip(pause_s / _RECORD_STEP_S + 2, 10, 50))  # all since the last capture
        ticks = int(pose.time_s // _RECORD_STEP_S) + np.arange(1 - count, 1)
        seconds = ticks * _RECORD_STEP_S
        noise = 1 + 0.002 * np.sin(ticks * 2.1 + BAND_DESIGNS[band].wavelength_nm)
        light = _SENSOR_READS * _DAYLIGHT[band] * self.light(seconds) * noise * pose.sensor_shade
        angles, facing = self._sensor_attitude(seconds)
        light *= 1 + self.direct_share * (np.maximum(facing, 0) / _SUN[2] - 1)
        return self.camera.sunshine_text(band, _BOOT_LEAD_S + seconds, light, angles)

    def _sensor_attitude(self, seconds: Array) -> tuple[Array, Array]:
        """The angles that the sensor records, and the cosine between it and the sun."""
        times = [pose.time_s for pose in self.poses]
        flown = np.array([(p.yaw_deg, p.pitch_deg, p.roll_deg) for p in self.poses])
        angles = np.stack([np.interp(seconds, times, column) for column in flown.T], -1)
        normal = -camera_to_ground(0, *self.mounting_deg)[:, 2] * (1, -1, -1)
        facing = [camera_to_ground(*attitude) @ normal @ _SUN for attitude in angles]
        return angles + np.array([_SENSOR_YAW_DEG, 0, 0]), np.array(facing)

    def _clock(self, pose: Pose) -> datetime:
        if pose.time_s < self.gps_from_s:
            return datetime(1970, 1, 1) + timedelta(seconds=_BOOT_LEAD_S + pose.time_s)
        return self.start + timedelta(seconds=pose.time_s)

    def _exposure(self, index: int) -> Exposure:
        pose = self.poses[index]
        error = np.random.default_rng([self.seed, index]).normal(
            (*self.gps_bias_m, 0), self.gps_noise_m
        )
        east, north, up = np.add((pose.east_m, pose.north_m, pose.height_m), error).tolist()
        longitude, latitude = to_degrees(np.array([east, north])).tolist()
        position = Position(latitude, longitude, (ORIGIN.altitude_m or 0) + up)
        sortie = f"{self.camera.serial} {self.start} {self.seed}"
        return Exposure(
            capture_id=uuid5(NAMESPACE_OID, f"{sortie} {index}").hex.upper(),
            run_id=uuid5(NAMESPACE_OID, f"{sortie} {pose.shows_panel and index}").hex.upper(),
            time=self._clock(pose),
            uptime_s=_BOOT_LEAD_S + pose.time_s,
            position=position if pose.time_s >= self.gps_from_s else None,
            attitude_deg=(pose.yaw_deg + self.compass_error_deg, pose.pitch_deg, pose.roll_deg),
            is_panel=pose.shows_panel and self.tag_panels,
        )
