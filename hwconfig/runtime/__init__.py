"""All Python that runs in a user's package. hwconfig runs it too, so there is one copy.

render/inline.py copies these definitions into the generated modules, and the templates supply the
data. So the code here follows a few rules:

- It needs only the standard library of Python 3.8.
- At the top level it imports only `os`, `sys` and names from its siblings, which keeps importing a
  package fast. Other imports stand inside functions.
- Types stand under `if TYPE_CHECKING:`, and are not copied.
- Top-level names are unique across the folder, and `global` is not used.
"""
