from pathlib import Path

import psutil
import pytest

from el_keras import _memory


@pytest.mark.parametrize(
    ("groups", "limits", "expected"),
    [
        ("0::/slurm/job/step", {"slurm/job/step/memory.max": "max", "slurm/job/memory.max": 4096}, 4096),
        ("0::/a", {"a/memory.max": 8192, "b/memory.max": 1024}, 8192),
        ("3:cpu:/b\n2:memory,pids:/a\n0::/", {"memory/a/memory.limit_in_bytes": 2048}, 2048),
        ("2:memory:/of/the/host", {"memory/memory.limit_in_bytes": 1024}, 1024),
        (None, {}, psutil.virtual_memory().total),
    ],
    ids=range(5),
)
def test_the_limit_is_the_least_of_the_own_control_group_and_those_above(
    groups, limits, expected, monkeypatch
):
    files = {
        "/proc/self/cgroup": groups,
        **{f"/sys/fs/cgroup/{name}": f"{limits[name]}\n" for name in limits},
    }

    def read_text(path):
        if (text := files.get(path.as_posix())) is None:
            raise FileNotFoundError(path)
        return text

    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_text", read_text)
        found = _memory.available()
    assert found == expected
