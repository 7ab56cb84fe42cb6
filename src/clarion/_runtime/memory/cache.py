"""Released buffers, kept for reuse."""

from collections import OrderedDict, defaultdict
from collections.abc import Hashable
from typing import Generic, TypeVar

_Item = TypeVar("_Item")


class Cache(Generic[_Item]):
    """Items by key, evicted oldest first. The caller must hold a lock."""

    def __init__(self) -> None:
        self.nbytes = 0
        self._by_key: dict[Hashable, dict[_Item, None]] = defaultdict(dict)
        self._by_age: OrderedDict[_Item, tuple[Hashable, int]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._by_age)

    def add(self, key: Hashable, item: _Item, nbytes: int) -> None:
        self._by_age[item] = (key, nbytes)
        self._by_key[key][item] = None
        self.nbytes += nbytes

    def take(self, key: Hashable) -> _Item | None:
        """Remove and return the newest item with this key, if there is one."""
        items = self._by_key.get(key)
        while items:
            item, _ = items.popitem()
            # A finalizer that ran in the middle of `shrink` may find an item half evicted.
            if entry := self._by_age.pop(item, None):
                self.nbytes -= entry[1]
                return item
        return None

    def with_key(self, key: Hashable) -> list[_Item]:
        """The items with this key, oldest first."""
        return list(self._by_key.get(key, ()))

    def remove(self, item: _Item) -> _Item | None:
        if (entry := self._by_age.pop(item, None)) is None:
            return None
        self._by_key[entry[0]].pop(item, None)
        self.nbytes -= entry[1]
        return item

    def shrink(self, most: int) -> list[_Item]:
        """Evict items until at most ``most`` bytes are left, and return them."""
        removed = []
        while self._by_age and self.nbytes > most:
            item, (key, nbytes) = self._by_age.popitem(last=False)
            self.nbytes -= nbytes
            self._by_key[key].pop(item, None)
            removed.append(item)
        return removed
