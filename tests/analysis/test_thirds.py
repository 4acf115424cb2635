import pytest
from known_grammars import song

from songbox.analysis.thirds import song_thirds


def test_thirds_diverge_where_their_syllables_differ():
    first, middle, _ = song_thirds([song("aaab" + "aabb" + "abbb")] * 500)
    assert first.frequencies == {"a": 0.75, "b": 0.25}
    assert (first.divergence_bits, middle.divergence_bits) == pytest.approx((0.2075, 0), abs=1e-3)
