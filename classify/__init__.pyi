from .jobs.evaluate import evaluate as evaluate
from .jobs.predict import predict as predict
from .jobs.study import altitude_study as altitude_study
from .jobs.train import train as train
