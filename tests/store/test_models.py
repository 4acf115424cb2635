import shutil
from contextlib import closing

import pytest
from systems import require_linux

from songbox.demo import MODEL_PATH
from songbox.model import load_model
from songbox.model.series import SYLLABLE_FRAMES, HarmonicSeries
from songbox.store.models import ModelCopies, read_series


@pytest.fixture
def kept(tmp_path):
    """The copy of a model whose own file has gone."""
    model = load_model(shutil.copy(MODEL_PATH, own := tmp_path / "own.songbox"))
    with closing(ModelCopies(tmp_path)) as copies:
        copies.keep([model])
        copies.write()
        own.unlink()
        yield copies, model, tmp_path / f"models/{model.hash}.songbox"


def test_a_deleted_copy_is_written_again(kept):
    require_linux("an open file is deleted")
    copies, model, path = kept
    copies.keep_series(model.hash, series := {"a": HarmonicSeries((700,) * SYLLABLE_FRAMES, ())})
    for delete in (path.unlink, lambda: shutil.rmtree(path.parent)):
        delete()
        copies.write()
        assert load_model(path).hash == model.hash and not copies.fault
        assert read_series(path.parents[1], model.hash) == series


def test_an_overwritten_copy_is_a_fault_until_a_reload_writes_it_again(kept):
    copies, model, path = kept
    path.write_text("something else")
    copies.write()
    assert "was overwritten" in copies.fault
    copies.keep([model])
    copies.write()
    assert load_model(path).hash == model.hash and not copies.fault


def test_the_series_of_an_earlier_run_are_written_again_with_their_model(kept):
    require_linux("an open file is deleted")
    earlier, model, path = kept
    earlier.keep_series(model.hash, series := {"a": HarmonicSeries((700,) * SYLLABLE_FRAMES, ())})
    earlier.write()
    with closing(ModelCopies(path.parents[1])) as copies:
        copies.keep([model])
        copies.write()
        shutil.rmtree(path.parent)
        copies.write()
    assert read_series(path.parents[1], model.hash) == series
