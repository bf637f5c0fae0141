"""How much a tool may return and a cell may do."""

from dataclasses import dataclass

KB = 1024
MB = 1024 * KB


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Each field is also a setting of the same name, as in ``%config Truffle.max_requests = 9``."""

    max_result_lines: int = 2_000
    max_result_bytes: int = 50 * KB
    max_log_bytes: int = 16 * MB
    max_log_tail_bytes: int = 1 * MB
    max_input_bytes: int = 8 * 10**9
    max_ls_entries: int = 500
    max_find_paths: int = 1_000
    max_grep_matches: int = 100
    max_grep_line_chars: int = 500
    max_walk_entries: int = 1_000_000
    max_edit_bytes: int = 50 * MB
    max_image_bytes: int = 3 * MB
    max_requests: int = 50
    max_tokens: int | None = None
    max_cost: float | None = None
    max_seconds: float | None = None
    max_retries: int = 4
    stall_timeout: float = 300.0
    max_agent_depth: int = 2
    max_parallel_agents: int = 4
    grace: float = 30.0
