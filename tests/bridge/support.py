SAVES_SLOWLY = """
import pathlib, time
try:
    print("ready", flush=True)
    time.sleep(300)
except KeyboardInterrupt:
    time.sleep(1)  # Longer than an agent gets to cancel.
    pathlib.Path("checkpoint").write_text("saved")
"""


def bridge_threads(kernel):
    names = kernel.value("[each.name for each in __import__('threading').enumerate()]")
    return [name for name in names if name in ("truffle-acp", "truffle-tools", "truffle-share")]
