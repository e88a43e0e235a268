"""Memory in which a stray access crashes, or leaves a mark."""

import ctypes
import enum
import mmap

_PAGE = mmap.PAGESIZE
_MARK = b"\xff"  # A NaN in most float types, so reading it shows too.
_libc = ctypes.CDLL(None, use_errno=True)


class Placement(enum.Enum):
    AT_THE_START = enum.auto()  # Right after a page that cannot be touched.
    AT_THE_END = enum.auto()  # Right before one.
    MISALIGNED = enum.auto()  # One element into a page.


class GuardedMemory:
    def __init__(
        self, data: bytes, element_bytes: int, placement: Placement, read_only: bool
    ) -> None:
        room = -(-(len(data) + element_bytes) // _PAGE) * _PAGE
        lead = {
            Placement.AT_THE_START: 0,
            Placement.AT_THE_END: room - len(data),
            Placement.MISALIGNED: element_bytes,
        }[placement]
        self._pages = mmap.mmap(-1, room + 2 * _PAGE)
        self._pages.write(_MARK * len(self._pages))
        self._start, self._end = _PAGE + lead, _PAGE + lead + len(data)
        self._pages[self._start : self._end] = data
        self._base = ctypes.addressof(ctypes.c_char.from_buffer(self._pages))
        self.address = self._base + self._start
        self._protect(0, _PAGE, 0)
        self._protect(_PAGE + room, _PAGE, 0)
        if read_only:
            self._protect(_PAGE, room, mmap.PROT_READ)

    def _protect(self, offset: int, size: int, access: int) -> None:
        address = ctypes.c_void_p(self._base + offset)
        if _libc.mprotect(address, ctypes.c_size_t(size), access):
            raise OSError(ctypes.get_errno(), "mprotect")

    def is_intact_around(self) -> bool:
        around = self._pages[_PAGE : self._start] + self._pages[self._end : -_PAGE]
        return not around.strip(_MARK)


_allocations: dict[int, GuardedMemory] = {}
_POINTER, _SIZE = ctypes.c_void_p, ctypes.c_size_t


def _allocate(_data: int, _device: int, size: int, alignment: int) -> int:
    contents = _MARK * (size + -size % alignment)
    memory = GuardedMemory(contents, 0, Placement.AT_THE_END, read_only=False)
    _allocations[memory.address] = memory
    return memory.address


def _release(_data: int, _device: int, address: int, _size: int) -> None:
    del _allocations[address]


_CALLBACKS = [
    ctypes.CFUNCTYPE(_POINTER, _POINTER, _POINTER, _SIZE, _SIZE)(_allocate),
    ctypes.CFUNCTYPE(None, _POINTER, _POINTER, _POINTER, _SIZE)(_release),
]
# A tc_allocator, whose memory ends at a guard page.
ALLOCATOR = (_POINTER * 4)(
    4 * ctypes.sizeof(_POINTER), *(ctypes.cast(x, _POINTER) for x in _CALLBACKS)
)
