import pytest

from adapter.cli.main import main


@pytest.fixture
def file(tmp_path):
    return tmp_path / "vitalgate.toml"


@pytest.fixture
def command(file, monkeypatch, capsys):
    """Runs a command in this process, on `file`. Gives what it printed."""
    monkeypatch.delenv("CREDENTIALS_DIRECTORY", raising=False)

    def run(*words, config=None, expect=0):
        if config is not None:
            file.write_bytes(config if isinstance(config, bytes) else config.encode())
        monkeypatch.setattr("sys.argv", ["vitalgate", *map(str, words), "-c", str(file)])
        with pytest.raises(SystemExit) as ended:
            main()
        output = "".join(capsys.readouterr())
        assert ended.value.code == expect, output
        return output

    return run
