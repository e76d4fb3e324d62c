"""Sends logs to standard error: readable on a terminal, and JSON anywhere else."""

import logging
import os
import sys

import structlog
from structlog.typing import Processor


def configure() -> None:
    """Sets up logging at the level in SHADOW_LOG_LEVEL. Libraries report warnings and errors only."""
    level = logging.getLevelNamesMapping().get(os.environ.get("SHADOW_LOG_LEVEL", "").upper(), logging.INFO)
    stamps: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        # A plain traceback: the rich kinds print local variables, which can hold keys and transcripts.
        structlog.processors.format_exc_info,
    ]
    render: Processor = (
        structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    structlog.configure(
        processors=[*stamps, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    libraries = logging.StreamHandler()
    libraries.setFormatter(structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=stamps))
    logging.basicConfig(level=logging.WARNING, handlers=[libraries], force=True)
    logging.captureWarnings(True)
