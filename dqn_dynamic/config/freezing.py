"""Freezing a user's code, and the hashes by which it counts in a trial's identity.

The hashes are coarse on purpose. They may retrain a trial needlessly, but never keep a stale one.
"""

import ast
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import decode_source
from pathlib import Path

from dqn_dynamic.archive import digest
from dqn_dynamic.component import Config
from dqn_dynamic.config.files import read_text
from dqn_dynamic.config.notebook import notebook_source
from dqn_dynamic.config.options import Code
from dqn_dynamic.errors import BadInput
from dqn_dynamic.training.rehearsal import rehearse
from dqn_dynamic.usercode.sources import (
    DATA,
    FOLDER,
    LISTED,
    MODEL,
    VARIABLE,
    Source,
    data_source,
    file_hash,
    is_local,
    variable_source,
)

_VARIABLE = re.compile(r"""(?:getenv\(|environ\.get\(|environ\[)'(\w+)'(?!\] = )""")


def freeze(code: Sequence[Code], earlier: Sequence[Source] = ()) -> list[Source]:
    """Reads the files and notebook functions in `code`, and adds them to the `earlier` ones.

    Where one takes the place of an earlier file, the modules and data that were found for that are
    dropped, so that the next rehearsal reads them as they are now.
    """
    added: list[Source] = []
    for given in dict.fromkeys(code):
        source = notebook_source(given) if callable(given) else _listed_file(Path(given), added)
        if source.kind == LISTED and any(source.name == s.name for s in added if s.kind == LISTED):
            raise BadInput(f"Two files of code are named {source.name}. Rename one.")
        added.append(source)
    names = {source.name for source in added if source.kind == LISTED}
    paths = {source.path for source in added}
    # A data file that the user listed has LISTED as its alias.
    kept = [source for source in earlier if source.path not in paths or source.kind != DATA]
    if any(source.kind == LISTED and source.name in names for source in kept):
        kept = [s for s in kept if s.alias == LISTED or (s.kind == LISTED and s.name not in names)]
    sources = [*kept, *added]
    if sources and not any(source.kind == FOLDER for source in sources):
        sources.append(Source(str(Path.cwd()), kind=FOLDER))
    return sources


def with_all_it_uses(sources: list[Source], configs: Sequence[Config]) -> list[Source]:
    """Rehearses the code under `configs`, and adds the modules, files and variables it uses."""
    sources = rehearse(sources, configs, _mentioned_files(sources, configs))
    code = "\n".join(ast.unparse(_parsed(source)) for source in sources if source.is_python)
    frozen = {source.path for source in sources if source.kind == VARIABLE}
    names = set(_VARIABLE.findall(code)) - frozen - {"HOME"}  # Ray's workers have their own.
    return sources + [variable_source(name) for name in sorted(names)]


def changed_files(sources: Sequence[Source]) -> list[str]:
    """The paths of the frozen files that are still there, but with other content."""
    changed = []
    for source in sources:
        path = Path(source.path)
        if source.kind in (FOLDER, VARIABLE) or not path.is_file():
            continue
        with suppress(OSError, UnicodeError, SyntaxError):
            if source.is_python and decode_source(path.read_bytes()) == source.text:
                continue
        if source.is_python or file_hash(path) != source.sha256:
            changed.append(source.path)
    return changed


def scoring_hash(sources: Sequence[Source]) -> str:
    """Of all that is frozen, less comments and docstrings."""
    return _hash({source: _parsed(source) if source.is_python else None for source in sources})


def training_hash(rule_file: Source, sources: Sequence[Source], scorers: set[str]) -> str:
    """Of all that is frozen, less what plainly cannot reach the rules in `rule_file`.

    That is the measures and opponents named in `scorers`, the files that only they read, and the
    listed files that neither import a frozen module nor are imported by one.
    """
    trees = {source: _parsed(source) for source in sources if source.is_python}
    whole = {source: list(tree.body) for source, tree in trees.items()}
    unused = set(scorers)
    while True:
        for source, tree in trees.items():
            tree.body = [node for node in whole[source] if not _defines(node, unused)]
        words = {word for tree in trees.values() for word in _words(tree)}
        if not (named := unused if words & {"eval", "exec", "globals"} else unused & words):
            break
        unused = unused - named

    modules = {source: set((source.alias or source.name).split(".")) for source in trees}
    imports = {source: _words(tree, only_modules=True) for source, tree in trees.items()}

    def stands_alone(source: Source) -> bool:
        others = [other for other in trees if other != source]
        return not any(imports[source] & modules[o] or imports[o] & modules[source] for o in others)

    return _hash(
        {
            source: trees.get(source)
            for source in sources
            if not source.only_scores
            and (source.kind != LISTED or source == rule_file or not stands_alone(source))
        }
    )


def _hash(trees: dict[Source, ast.Module | None]) -> str:
    """Paths count from the first listed file, so that moving the project changes nothing."""
    home = next(Path(source.path).parent for source in trees if source.kind == LISTED)
    parts = []
    for source, tree in trees.items():
        if tree:
            parts.append([source.alias or source.name, ast.unparse(tree)])
        elif source.kind == DATA:
            parts.append([os.path.relpath(source.path, home), source.sha256])
        elif source.kind in (MODEL, VARIABLE):
            parts.append([source.alias or source.path, source.sha256])
    listed = [source.name for source in trees if source.kind == LISTED]  # They run in this order.
    return digest([listed, sorted(parts)])[:8]


def _listed_file(path: Path, others: Sequence[Source]) -> Source:
    path = path.expanduser()
    if path.suffix != ".py" and path.is_file():
        return data_source(path.absolute(), others)._replace(alias=LISTED)
    source = Source(str(path.resolve()), read_text(path, decode_source))
    _parsed(source)
    return source


def _parsed(source: Source) -> ast.Module:
    """Without its docstrings."""
    try:
        tree = ast.parse(source.text, source.path)
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None) or 1
        raise BadInput(f"{source.path}, line {line}: {getattr(error, 'msg', error)}.") from None
    for node in ast.walk(tree):
        has_docstring = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
        if has_docstring and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    return tree


def _defines(node: ast.stmt, names: set[str]) -> bool:
    """A second decorator, or a call in a default, runs on import and could change anything."""
    if not isinstance(node, ast.FunctionDef) or node.name not in names:
        return False
    defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
    has_calls = any(isinstance(part, ast.Call) for value in defaults for part in ast.walk(value))
    return len(node.decorator_list) == 1 and not has_calls


def _words(tree: ast.Module, only_modules: bool = False) -> set[str]:
    """Each word of the code, or only those in its imports and texts, which may name a module."""
    parts: list[ast.AST] = [tree]
    if only_modules:
        kinds = ast.Import | ast.ImportFrom | ast.Constant
        parts = [node for node in ast.walk(tree) if isinstance(node, kinds)]
    return {word for part in parts for word in re.findall(r"\w+", ast.unparse(part))}


def _mentioned_files(sources: Sequence[Source], configs: Sequence[Config]) -> list[Source]:
    """Those named by a text in the code or by a setting, which a short rehearsal may not open."""
    listed = [source for source in sources if source.kind == LISTED]
    texts = [v for config in configs for own in config.own.settings.values() for v in own.values()]
    for source in listed:
        texts += [n.value for n in ast.walk(_parsed(source)) if isinstance(n, ast.Constant)]
    folders = {Path(source.path).parent for source in listed}
    folders |= {Path(source.path) for source in sources if source.kind == FOLDER}
    paths = {
        os.path.normpath(folder / text): not Path(text).is_absolute()
        for text in texts
        for folder in folders
        if isinstance(text, str) and os.path.isfile(folder / text)  # noqa: PTH113
    }
    mentioned: list[Source] = []
    for path in sorted(filter(is_local, paths.keys() - {source.path for source in sources})):
        mentioned.append(data_source(Path(path), [*sources, *mentioned], is_copied=paths[path]))
    return mentioned
