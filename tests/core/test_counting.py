import json
from pathlib import Path

from jndkit.core.progress import PROGRESS_FILE, counted


def test_work_goes_on_while_the_progress_file_cannot_be_replaced(tmp_path, monkeypatch):
    def as_on_windows(source, target):
        raise PermissionError("the file is open in another process")

    file = tmp_path / "progress.json"
    monkeypatch.setenv(PROGRESS_FILE, str(file))
    rays = counted("abcd", "Scoring", 4, "ray", shown=True)
    assert next(rays) == "a"
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", as_on_windows)
        assert next(rays) == "b"
    assert json.loads(file.read_text()) == ["Scoring, ray 1 of 4", 0.25]
    assert next(rays) == "c"
    assert json.loads(file.read_text()) == ["Scoring, ray 3 of 4", 0.75]
    assert list(tmp_path.iterdir()) == [file]
