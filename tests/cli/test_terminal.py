import pytest

from songbox.cli.terminal import quoted


@pytest.mark.parametrize(
    ("system", "name", "expected"),
    [
        ("linux", "my song/red12", "'my song/red12'"),
        ("win32", r"C:\song\red12", r"C:\song\red12"),
        ("win32", r"C:\my song\red12", r'"C:\my song\red12"'),
        ("win32", "red&blue", '"red&blue"'),
    ],
)
def test_a_name_is_quoted_for_the_systems_own_shell(monkeypatch, system, name, expected):
    monkeypatch.setattr("sys.platform", system)
    assert quoted(name) == expected
