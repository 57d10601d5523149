"""The rice study as published, from raw frames to its tables, on a small synthetic season.

    python rice_study.py [EPOCHS]

Every date is flown at 30 m, and some ripening dates also at 60 m and 100 m. For your own season,
put its frames in `season` and its dates in `stages.csv`, and leave out the first step.
"""

import sys
from pathlib import Path

import classify
import sequoia_proc
from sequoia_proc.synthetic.season import StudySeason

HEIGHTS = (60, 100)
PAPER = {"labels": "stages.csv", "recipe": "paper", "split": "random"}
PAPER["epochs"] = int(sys.argv[1]) if sys.argv[1:] else None

season = StudySeason()
season.write(Path("season"))
season.write_labels(Path("stages.csv"))

with sequoia_proc.show_progress():
    sequoia_proc.ndvi("season", panel_reflectance={"red": 0.73, "nir": 0.68})
    sequoia_proc.simulate_altitude(to=HEIGHTS, flown_at=30, keep_size=True)
    sequoia_proc.tile("ndvi", "real-30m", flown_at=30, sample=30)
    for height in HEIGHTS:
        sequoia_proc.tile("ndvi", f"real-{height}m", flown_at=height, sample=30)
        sequoia_proc.tile(f"ndvi-{height}m", f"simulated-{height}m", sample=30)

    # The CNN against its two baselines, at 30 m.
    for network in ("mean", "flat", "cnn"):
        study = classify.altitude_study(
            {"30m": "real-30m"}, network, network=network, seeds=1, **PAPER
        )
        print(f"{network}: {study.table['accuracy'].item():.3f}")

    # Simulated frames alone, and with real ones on the dates that have them.
    for height in HEIGHTS:
        real, simulated = f"real-{height}m", f"simulated-{height}m"
        sets = {"simulated": simulated, "mixed": [real, simulated], "real": real}
        study = classify.altitude_study(
            sets, f"study-{height}m", test_only=["real"], seeds=1, **PAPER
        )
        print(f"{height} m", study.table.iloc[:, :3].to_string(index=False), sep="\n")
