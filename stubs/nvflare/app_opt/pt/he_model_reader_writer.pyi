from logging import Logger
from typing import Any

from nvflare.apis.fl_context import FLContext

class HEPTModelReaderWriter:
    logger: Logger
    def __init__(self) -> None: ...
    def extract_model(
        self, network: Any, multi_processes: bool, model_vars: dict[str, Any], fl_ctx: FLContext
    ) -> dict[str, Any]: ...
    def apply_model(
        self, network: Any, multi_processes: bool, model_params: dict[str, Any], fl_ctx: FLContext, options: Any = None
    ) -> list[Any]: ...
