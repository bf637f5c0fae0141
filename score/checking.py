"""Runs in the task's kernel, where it adds no variable that a model could see."""

import subprocess
import sys
import tempfile

_drawn = []


def watch_figures():
    """A figure is closed once it is shown, so note each as it is drawn, for a cell or a file."""
    from matplotlib.figure import Figure

    if not hasattr(draw := Figure.draw, "is_watched"):

        def noting(figure, renderer):
            _drawn.extend(axes for axes in figure.axes if axes.has_data())
            return draw(figure, renderer)

        noting.is_watched = True
        Figure.draw = noting
    _drawn.clear()


def drawn_axes():
    assert _drawn, "Nothing was drawn."
    return _drawn[-1]


def is_blank(path):
    from matplotlib.image import imread

    pixels = imread(path)
    return pixels.min() == pixels.max()


def output_of(script, text):
    """What the script prints for a file that holds `text`."""
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        command = [sys.executable, script, file.name]
        ran = subprocess.run(command, input="", capture_output=True, text=True, timeout=20)
    assert ran.returncode == 0, ran.stderr.strip().rpartition("\n")[2]
    return ran.stdout.strip()


def fault(check, variables):
    """Why the check fails, or nothing."""
    helpers = {each.__name__: each for each in (drawn_axes, is_blank, output_of)}
    try:
        exec(check, variables | helpers)
    except Exception as error:
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    return ""
