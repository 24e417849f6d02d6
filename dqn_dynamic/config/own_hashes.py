"""Which of a user's lines can change training, and which a measure."""

import ast

from dqn_dynamic.archive import digest
from dqn_dynamic.config.freezing import imported_by, names_in, parsed
from dqn_dynamic.usercode.loading import Source


def training_hash(source: Source, sources: list[Source], scoring: set[str]) -> str:
    """All but what only the `scoring` functions use, so that a new measure retrains nothing."""
    statements = parsed(source).body
    theirs = _needed(statements, [each for each in statements if _binds(each) & scoring])
    ours = _needed(statements, [each for each in statements if each not in theirs])
    lines = source.text.split("\n")
    for statement in (each for each in theirs if each not in ours):
        first, last = _span(statement)
        while first and lines[first - 1].startswith("#"):
            first -= 1
        if not any(first < _span(each)[1] and _span(each)[0] < last for each in ours):  # by a `;`
            lines[first:last] = [""] * (last - first)
    return digest([[line for line in lines if line.strip()], _imports(ours, source, sources)])[:8]


def scoring_hash(source: Source, sources: list[Source], name: str) -> str:
    """Only what it uses, so that an edited rule leaves the other arms' results alone."""
    statements = parsed(source).body
    used = _needed(statements, [s for s in statements if name in _binds(s) or _has_effects(s)])
    lines = source.text.split("\n")
    return digest([[lines[slice(*_span(s))] for s in used], _imports(used, source, sources)])[:8]


def _needed(statements: list[ast.stmt], roots: list[ast.stmt]) -> list[ast.stmt]:
    found = list(roots)
    for statement in found:
        names = names_in(statement)
        if names & {"globals", "eval", "exec"}:
            return statements
        found += [each for each in statements if _binds(each) & names and each not in found]
    return [each for each in statements if each in found]


def _binds(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names} - {"*"}
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    is_plain = all(isinstance(target, ast.Name) for target in targets)
    return {name for target in targets for name in names_in(target)} if is_plain else set()


def _has_effects(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return not _binds(statement) and not is_docstring


def _span(statement: ast.stmt) -> tuple[int, int]:
    starts = [each.lineno for each in (statement, *getattr(statement, "decorator_list", ()))]
    return min(starts) - 1, statement.end_lineno or statement.lineno


def _imports(statements: list[ast.stmt], source: Source, sources: list[Source]) -> list[str]:
    """The whole text of each listed file that those statements lead to."""
    by_name = {each.name: each for each in sources}
    reached = sorted({name for each in statements for name in imported_by(each)} & by_name.keys())
    for name in reached:
        reached += sorted(imported_by(parsed(by_name[name])) & by_name.keys() - set(reached))
    return [by_name[name].text for name in reached]
