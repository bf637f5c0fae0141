from truffle_magic.process.command import Command
from truffle_magic.process.output import Screen
from truffle_magic.process.spec import CommandSpec


def test_size_grows_only_once_the_screen_has_the_output(monkeypatch, tmp_path):
    """A view that looked between the two would keep the old screen."""
    sizes, write = [], Screen.write

    def noting(screen, data):
        sizes.append(command.size)
        write(screen, data)

    monkeypatch.setattr(Screen, "write", noting)
    script = "until [ -e go ]; do sleep 0.01; done; echo a"
    command = Command(CommandSpec(script, cwd=str(tmp_path)))
    (tmp_path / "go").touch()
    command.join()
    assert (sizes[0], command.size) == (0, 2)
