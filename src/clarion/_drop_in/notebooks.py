"""``%load_ext clarion``: what ``clarion run`` does for a script, for the cells that follow."""

import ast
from typing import Any


def load_ipython_extension(shell: Any) -> None:
    """Run the cells that follow as ``clarion run`` runs a script.

    IPython calls this for ``%load_ext clarion``.

    Parameters
    ----------
    shell : IPython.InteractiveShell
        The shell whose cells are to be run so.

    Examples
    --------
    >>> import subprocess, sys
    >>> cell = "import numpy as np; print(np.arange(4).sum())"
    >>> command = [sys.executable, "-m", "IPython", "--quick", "--ext=clarion", "-c", cell]
    >>> subprocess.check_output(command, text=True).split()[-1]
    '6'
    """
    from clarion._drop_in import imports, placement
    from clarion._drop_in.rewriting import compile_with_hooks

    placement.start()
    imports.install()
    plain: Any = type(shell.compile)

    # An AST transformer would not do, since the compiled code must be given its constants.
    class Compiler(plain):  # type: ignore[misc]
        def __call__(self, source: Any, *arguments: Any, **options: Any) -> Any:
            def compiled(tree: Any) -> Any:
                return plain.__call__(self, tree, *arguments, **options)

            if isinstance(source, ast.Module | ast.Interactive | ast.Expression):
                return compile_with_hooks(source, compiled)
            return compiled(source)

    shell.compile.__class__ = Compiler


def unload_ipython_extension(shell: Any) -> None:
    r"""Run the cells that follow as plain Python again.

    IPython calls this for ``%unload_ext clarion``.

    Parameters
    ----------
    shell : IPython.InteractiveShell
        The shell that loaded the extension.

    Examples
    --------
    >>> import subprocess, sys
    >>> cell = "%unload_ext clarion\nimport numpy as np; print(np.arange(4).sum())"
    >>> command = [sys.executable, "-m", "IPython", "--quick", "--ext=clarion", "-c", cell]
    >>> subprocess.check_output(command, text=True).split()[-1]
    '6'
    """
    from clarion._drop_in import imports

    imports.uninstall()
    shell.compile.__class__ = type(shell.compile).__base__
