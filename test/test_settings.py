import pytest

from gp_explorer.errors import SettingsError
from gp_explorer.settings import build_settings
from gp_explorer.slam.settings import SlamSettings


def test_nested_values_take_their_declared_types():
    settings = build_settings(SlamSettings, {"field.deviation": 4, "lever_arm": [1, 0]})
    assert repr((settings.field.deviation, settings.lever_arm)) == "(4.0, (1.0, 0.0))"


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("particels", 10, "did you mean particles"),
        ("particles", 10.5, "particles must be a whole number"),
        ("particles", True, "particles must be a whole number"),
        ("particles", 10**6, "particles must be at most"),
        ("field.noise", float("nan"), "field.noise must be a finite number"),
        ("field.kernel", "rbf", "field.kernel must be one of"),
        ("lever_arm", [0.1], r"lever_arm must be \[x, y\]"),
    ],
)
def test_a_bad_value_is_refused_by_name(name, value, message):
    with pytest.raises(SettingsError, match=message):
        build_settings(SlamSettings, {name: value})
