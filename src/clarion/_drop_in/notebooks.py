"""``%load_ext clarion``: what ``clarion run`` does for a script, for the cells that follow."""

import ast
from typing import Any


def load_ipython_extension(shell: Any) -> None:
    """Run the cells that follow as ``clarion run`` runs a script. IPython calls this."""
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
    """Compile later cells as plain Python again. IPython calls this."""
    from clarion._drop_in import imports

    imports.uninstall()
    shell.compile.__class__ = type(shell.compile).__base__
