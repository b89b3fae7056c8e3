from array import array

from . import _hwdispatch, total

print(total(array("f", range(1000))), "by", _hwdispatch.total.__module__)
