"""A command that refuses to choose between two values of one option."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption

from demur.cli.console import fail


class StrictCommand(TyperCommand):
    """Typer would keep the last value without a word, so `--label a --label b` would audit only b."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, parameters = self.make_parser(ctx).parse_args(args=list(args))
        for option, count in Counter(parameters).items():
            if count > 1 and isinstance(option, TyperOption) and not option.multiple and not option.is_flag:
                fail(f"{option.opts[0]} is given {count} times, but takes one value. Give it once.")
        return super().parse_args(ctx, args)
