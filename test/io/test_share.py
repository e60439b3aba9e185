from gp_explorer.io.share import home_folder


def test_files_are_kept_under_ros_home_and_an_empty_one_counts_as_unset(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("ROS_HOME", "")
    assert home_folder("calibrations", "/") == tmp_path / ".ros/gp_explorer/calibrations"
    monkeypatch.setenv("ROS_HOME", "~/other")
    assert home_folder("maps", "/a/b") == tmp_path / "other/gp_explorer/maps/a/b"
