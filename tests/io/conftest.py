import json

import pytest


@pytest.fixture
def file(tmp_path):
    """Write text, bytes or JSON records to a file, and give its path."""

    def write(content, name="votes.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        if isinstance(content, list):
            lines = name.endswith(".jsonl")
            content = "\n".join(map(json.dumps, content)) if lines else json.dumps(content)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write
