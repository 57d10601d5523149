from .cameras import read_frame as read_frame
from .cameras import read_pixels as read_pixels
from .errors import CalibrationError as CalibrationError
from .errors import FrameError as FrameError
from .errors import InputError as InputError
from .errors import OutputError as OutputError
from .indices import INDICES as INDICES
from .indices import compute_index as compute_index
from .io.raster import Raster as Raster
from .io.reading import read_raster as read_raster
from .io.writing import write_raster as write_raster
from .jobs.demo import demo as demo
from .jobs.inspection import inspect as inspect
from .jobs.mosaic import mosaic as mosaic
from .jobs.plots import plots as plots
from .jobs.process import index as index
from .jobs.process import ndvi as ndvi
from .jobs.process import reflectance as reflectance
from .jobs.simulate import simulate_altitude as simulate_altitude
from .jobs.tile import tile as tile
from .patches.store import read_patches as read_patches
from .runs.progress import show_progress as show_progress

__version__: str
