from array import array

from ._hwdispatch import saxpy

y = array("f", [1, 1, 1])
saxpy(2, array("f", [1, 2, 3]), y)
print(saxpy.__module__, y.tolist())
