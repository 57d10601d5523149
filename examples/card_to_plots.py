"""A camera's card to a map of each flight and a table of plots.

python card_to_plots.py CARD BOUNDARIES
"""

import sys

import sequoia_proc

card, boundaries = sys.argv[1:]
with sequoia_proc.show_progress():
    frames = sequoia_proc.ndvi(card)  # the panel's values come from panel.toml on the card
    maps = sequoia_proc.mosaic(frames.output)
    table = sequoia_proc.plots(maps.output, boundaries)
print(*frames.left_out, *maps.left_out, *maps.notes, *table.notes, sep="\n")
for row in table.rows:
    if row["pixels"]:
        print(f"{row['date']} {row['plot']}: NDVI {row['mean']:.2f}, cover {row['cover']:.0%}")
