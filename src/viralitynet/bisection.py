"""Isolate the items that make a batch fail."""

from collections.abc import Callable, Iterator, Sequence


def bisect_failures[Item, Result](
    process: Callable[[Sequence[Item]], Result],
    items: Sequence[Item],
    errors: tuple[type[BaseException], ...],
) -> Iterator[tuple[Sequence[Item], Result | BaseException]]:
    """Yield consecutive slices of `items`, each with its result, or single items with their error."""
    outcome: Result | BaseException
    try:
        outcome = process(items)
    except errors as error:
        outcome = error
    if isinstance(outcome, BaseException) and len(items) > 1:
        middle = len(items) // 2
        yield from bisect_failures(process, items[:middle], errors)
        yield from bisect_failures(process, items[middle:], errors)
    else:
        yield items, outcome
