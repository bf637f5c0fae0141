"""The request that is running the current cell."""

from typing import Any, Literal

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.compat.ipykernel import kernel_of
from truffle_magic.notebook.cells import VS_CODE_CELL
from truffle_magic.notebook.executions import cell_id_of


class Origin:
    """Made while the cell is the current one. A terminal has no kernel, and so no request."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self.kernel = kernel_of(shell)
        self.request: dict[str, Any] = self.kernel.get_parent("shell") if self.kernel else {}

    @property
    def id(self) -> str | None:
        return str(self.request["header"]["msg_id"]) if self.request else None

    @property
    def cell_id(self) -> str | None:
        return cell_id_of(self.request)

    @property
    def other_front_end(self) -> Literal["Colab", "VS Code"] | None:
        """One that has neither JupyterLab's commands nor our companion."""
        metadata = self.request.get("metadata") or {}
        if str(metadata.get("cellId")).startswith(VS_CODE_CELL):
            return "VS Code"
        return "Colab" if "colab" in metadata else None

    @property
    def has_a_user(self) -> bool:
        """False under nbconvert, papermill and nbval."""
        if self.kernel:
            return bool(self.request.get("content", {}).get("allow_stdin"))
        return bool(getattr(self._shell, "pt_app", None))
