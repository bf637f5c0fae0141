"""What Colab adds to a kernel and to its requests, as far as that is public.

This is an imitation. The facts are from google/colab/ in googlecolab/colabtools at 3c07d77, and
each is marked with its file. Its page and its interrupt are not public, so Jupyter's stand in.
"""


def request_metadata(cell_id):
    """_history.py reads the id there."""
    return {"colab": {"cell_id": cell_id}}


# _shell.py overrides `system`, so `!cmd` never reaches IPython's. _system_commands.py starts bash
# with Popen, and at a KeyboardInterrupt sends it SIGINT and waits on.
OWN_SHELL_ESCAPE = """
def _system_as_in_colab(command):
    import signal, subprocess, time
    process = subprocess.Popen(command, shell=True, executable="/bin/bash")
    while True:
        try:
            if process.poll() is not None:
                return
            time.sleep(0.01)
        except KeyboardInterrupt:
            time.sleep(0.05)  # So that the two signals are not merged into one.
            process.send_signal(signal.SIGINT)
get_ipython().system = _system_as_in_colab
"""
