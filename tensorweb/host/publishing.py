"""Which of a folder's files are served, built or mounted."""

from pathlib import Path


def _is_hidden(name: str) -> bool:
    return name.startswith(".") and name not in (".well-known", ".nojekyll")


def is_public(path: Path, folder: Path) -> bool:
    """Whether a path lies in the folder, links followed, and under no hidden name such as .git."""
    real, root = path.resolve(), folder.resolve()
    return real.is_relative_to(root) and not any(map(_is_hidden, real.relative_to(root).parts))


def belongs_to_tools(path: Path) -> bool:
    """Whether a file or folder is not the user's own work: hidden, an environment, or a cache."""
    named = _is_hidden(path.name) or path.name in ("__pycache__", "node_modules")
    return named or (path / "pyvenv.cfg").exists()
