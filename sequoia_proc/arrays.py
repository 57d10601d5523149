"""The array type of signatures. Shapes and units are given where each function is documented."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
