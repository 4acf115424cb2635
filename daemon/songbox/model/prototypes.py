"""Defines what is typical of each class, by which the recogniser tells that a syllable is of none of them."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

MAX_FLOAT = float(np.finfo(np.float32).max)


class Prototypes(Struct, frozen=True):
    """The mean of each class's syllables, in a space where the members of a class vary equally in every way.

    A syllable's vector holds the network's mean embedding in each of its thirds. Its distance from a class is
    the squared length of `vector @ whitening - means[class]`, times `scales[class]`. The matrices are
    little-endian float32, row by row.
    """

    whitening: bytes
    means: bytes
    scales: list[float]
    """A distance of 1 is as likely to be the class as not. A class with the scale 0 accepts any syllable."""

    def __post_init__(self) -> None:
        if not self.scales or len(self.whitening) != 4 * self.size**2:
            raise ValueError("the prototypes differ in size")
        are_finite = all(np.isfinite(matrix).all() for matrix in self.matrices())
        if not are_finite or not all(0 <= scale <= MAX_FLOAT for scale in self.scales):
            raise ValueError("the prototypes are not finite, or have a negative scale")

    @property
    def size(self) -> int:
        return len(self.means) // (4 * len(self.scales))

    def matrices(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return the whitening and the means."""
        return (
            np.frombuffer(self.whitening, "<f4").reshape(self.size, self.size),
            np.frombuffer(self.means, "<f4").reshape(len(self.scales), self.size),
        )
