"""The `autograd-mini` command: its parser, and errors as single lines.

Results go to stdout; progress and remarks go to stderr.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from . import audit, pictures, training

USER_ERRORS = (
    ValueError,
    OSError,
    ArithmeticError,
    ImportError,
    LookupError,
    MemoryError,
    RuntimeError,
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def _show_examples(parser: argparse.ArgumentParser, examples: Sequence[str]) -> None:
    parser.epilog = "examples:" + "".join(f"\n  autograd-mini {example}" for example in examples)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter


def _parser() -> argparse.ArgumentParser:
    about = "Train, check, draw and derive small neural networks."
    parser = _Parser("autograd-mini", description=about)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    first_examples = []

    def command(name: str, help_text: str, examples: Sequence[str]) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=help_text, description=help_text)
        _show_examples(subparser, examples)
        first_examples.append(examples[0])
        return subparser

    for module in (audit, pictures, training):
        module.add_commands(command)
    _show_examples(parser, first_examples)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # δ and ∂ are in no legacy code page
    options = _parser().parse_args(arguments)
    try:
        status = options.run(options)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as under `| head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("autograd-mini: interrupted", file=sys.stderr)
        return 130
    except USER_ERRORS as error:
        message = str(error) or type(error).__name__
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        print(f"autograd-mini: {' '.join(message.split())}", file=sys.stderr)
        return 1
