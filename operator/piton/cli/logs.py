"""The operator's log: one line for each record, whatever text a job's author has put in it."""

import json
import logging

from piton.api.base import format_time
from piton.api.settings import Settings
from piton.api.text import plain


class TextFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)-7s %(name)s: %(message)s")

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return plain(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        """A traceback may quote a user too. It is indented, so that it cannot forge a record."""
        return "\n  ".join(map(plain, super().format(record).split("\n")))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": format_time(record.created, "milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{key: vars(record)[key] for key in ("job", "attempt") if key in vars(record)},
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def start_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if settings.log_format == "json" else TextFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for ours in ("piton", "RM"):
        logging.getLogger(ours).setLevel(settings.log_level.upper())
