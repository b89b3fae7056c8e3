"""All Python that runs in a user's package. hwconfig runs it too, so there is one copy.

render/inline.py copies these definitions into the generated modules, and the templates supply the
data. So the code here follows a few rules:

- It needs only the standard library of Python 3.8.
- Of hwconfig, it imports only names from this folder and tables from data/.
- To keep importing a package fast, it imports any module that it calls, except `os` and `sys`,
  inside the function. Code that only the fit check uses need not, as it is loaded on demand.
- An import or a type that only annotations name is not copied, so it may stand at the top level.
- Top-level names are unique across the folder, and `global` is not used.
"""
