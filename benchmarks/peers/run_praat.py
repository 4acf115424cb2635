"""Prints, as JSON, Praat's pitch at the centre of each row of audio in a .npy file.

python run_praat.py ROWS.npy
"""

import json
import sys

import numpy as np
import parselmouth

RATE = 32_000


def pitch_hz(row):
    contour = parselmouth.Sound(row, RATE).to_pitch_ac(0.001, 400, pitch_ceiling=10_000)
    return contour.get_value_at_time(len(row) / RATE / 2)


print(json.dumps([pitch_hz(row) for row in np.load(sys.argv[1])]))
