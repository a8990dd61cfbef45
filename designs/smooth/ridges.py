"""The linear forms through which expressions are not linear.

The regressors of a generalised linear model are (1, x) w(b . x). While the one form b . x is held,
they are affine in x. A sum of their squares is then convex, and is largest on an edge of a box.
"""

from __future__ import annotations

from collections.abc import Sequence

import sympy as sp

Form = tuple[sp.Expr, ...]  # The coefficient of each symbol.


def ridge_forms(expressions: Sequence[sp.Expr], symbols: Sequence[sp.Symbol]) -> set[Form]:
    """Linear forms in the symbols. Along any line that holds them all, each expression is affine.

    >>> x, y, z = sp.symbols("x y z")
    >>> ridge_forms([z * sp.exp(2 * x + 4 * y + 1), x + sp.sin(x + 2 * y)], [x, y, z])
    {(1, 2, 0)}
    """
    finder = _FormFinder(symbols)
    for expression in expressions:
        finder.varies(expression)
    return finder.forms


class _FormFinder:
    def __init__(self, symbols: Sequence[sp.Symbol]) -> None:
        self._symbols = symbols
        self.forms: set[Form] = set()

    def varies(self, node: sp.Expr) -> bool:
        """Hold enough forms to make the node affine, and tell whether it may still vary."""
        if node.is_Symbol or not node.has(*self._symbols):
            return node in self._symbols
        if isinstance(node, sp.Add):
            return sum(map(self.varies, node.args)) > 0
        if isinstance(node, sp.Mul):
            varying = [part for part in node.args if self.varies(part)]
            for part in varying[:-1]:
                self._hold(part)
            return bool(varying)
        for part in node.args:
            self._hold(part)
        return False

    def _hold(self, node: sp.Expr) -> None:
        """Hold enough forms to make the node constant."""
        parts = [part for part in sp.Add.make_args(node) if part.has(*self._symbols)]
        linear = [part for part in parts if self._is_linear(part)]
        slopes = [sp.Add(*linear).diff(symbol) for symbol in self._symbols]
        used = [slope for slope in slopes if slope != 0]
        if len(used) == 1:
            self.forms.add(tuple(sp.Integer(int(slope != 0)) for slope in slopes))
        elif used:
            # Only a number is divided out, since a parameter or a level may be 0.
            size = used[0].as_coeff_Mul()[0]
            self.forms.add(tuple(slope / size for slope in slopes))
        for part in parts:
            for argument in () if part in linear else part.args:
                self._hold(argument)

    def _is_linear(self, node: sp.Expr) -> bool:
        if node.is_Symbol or not node.has(*self._symbols):
            return True
        if isinstance(node, sp.Mul):
            varying = [part for part in node.args if part.has(*self._symbols)]
            return len(varying) == 1 and self._is_linear(varying[0])
        return isinstance(node, sp.Add) and all(map(self._is_linear, node.args))
