"""Plant errors in the physics, one at a time, in a copy with no real data. Each must fail a test.

python tests/benchmarks/planted_errors.py
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
TESTS = ["test_check_values.py", "test_formulas.py", "stages", "cameras"]
ERRORS = {
    "two sunshine fields swapped": ("cameras/sequoia.py", '("gain", "<u2"), ("ms", "<u2")', '("ms", "<u2"), ("gain", "<u2")'),
    "the other sunshine channel": ("cameras/sequoia.py", '["counts"][:, 0]', '["counts"][:, 1]'),
    "aperture not squared": ("cameras/sequoia.py", '("FNumber") ** 2', '("FNumber")'),
    "ISO left out": ("cameras/sequoia.py", 'tags.positive("ISOSpeedRatings")', "100"),
    "vignetting's axes swapped": ("radiometry/sensor.py", "x_powers, y_powers, coef", "y_powers, x_powers, coef"),
    "fisheye angle in radians": ("geometry/lens.py", " * (2 / np.pi)\n", "\n"),
    "tangential terms swapped": ("geometry/lens.py", "k1, k2, p1, p2, k3 =", "k1, k2, p2, p1, k3 ="),
    "rig angles in reverse order": ("geometry/lens.py", "x @ y @ z", "z @ y @ x"),
    "roll the other way": ("geometry/attitude.py", "(-1, 1, 1)", "(-1, 1, -1)"),
    "π left out of reflectance": ("radiometry/calibration.py", "np.pi / light", "1 / light"),
    "no Fresnel loss at a slant": ("radiometry/light.py", "transmission(on_sensor)", "transmission(on_sensor**0)"),
}  # fmt: skip

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        command = [
            sys.executable,
            "-B",
            "-m",
            "pytest",
            "-xqn0",
            *(f"tests/sequoia_proc/{t}" for t in TESTS),
        ]
        assert not subprocess.run(command, cwd=copy, capture_output=True).returncode
        for name, (file, right, wrong) in ERRORS.items():
            path = copy / "sequoia_proc" / file
            sound = path.read_text(encoding="utf-8")
            assert sound.count(right) == 1, name
            path.write_text(sound.replace(right, wrong), encoding="utf-8")
            failed = subprocess.run(command, cwd=copy, capture_output=True).returncode == 1
            print(f"{name}: {'caught' if failed else 'MISSED'}", flush=True)
            path.write_text(sound, encoding="utf-8")
