"""The kinds of model. All but the default are published baselines."""

from typing import Literal

Arrangement = Literal["default", "thresholds", "narrow", "wide"]
