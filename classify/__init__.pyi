from .common import InputError as InputError
from .common import __version__ as __version__
from .common import show_progress as show_progress
from .jobs.evaluate import evaluate as evaluate
from .jobs.predict import predict as predict
from .jobs.study import altitude_study as altitude_study
from .jobs.train import train as train
