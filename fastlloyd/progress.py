"""Progress bars on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(shown: bool, name: str, total: int | None) -> Iterator[Callable[[], object]]:
    """Gives the function that advances the bar by one."""
    if not shown:
        yield lambda: None
        return
    from tqdm import tqdm

    with tqdm(desc=name, total=total, leave=False) as bar:
        yield bar.update
