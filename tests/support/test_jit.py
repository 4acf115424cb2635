"""Compiling with numba."""

from numba.core.caching import CacheImpl

from songbox.support.jit import jit


def test_an_account_that_can_write_no_cache_still_gets_the_function(monkeypatch):
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])  # as when each of their folders is read-only
    function = lambda: None  # noqa: E731
    assert jit(function).py_func is function
