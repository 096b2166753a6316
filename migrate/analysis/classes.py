"""The class hierarchy of a file, and the class that each method belongs to."""

from collections import defaultdict

import libcst as cst

from .names import Names
from .syntax import Tree

Function = cst.FunctionDef | cst.Lambda


class Classes:
    def __init__(self, tree: Tree, names: Names) -> None:
        self._tree = tree
        self._names = names
        self._methods: dict[cst.ClassDef, list[cst.FunctionDef]] = defaultdict(list)
        for function in tree.all(cst.FunctionDef):
            if owner := self.owner(function):
                self._methods[owner].append(function)
        self._lineages = {each: self._find_lineage(each) for each in tree.all(cst.ClassDef)}
        self._subclasses: dict[cst.ClassDef, list[cst.ClassDef]] = defaultdict(list)
        for subclass, lineage in self._lineages.items():
            for ancestor in lineage:
                self._subclasses[ancestor].append(subclass)

    def named(self, node: cst.BaseExpression) -> list[cst.ClassDef]:
        if isinstance(node, cst.Name) and not self._names.imported(node):
            return self._names.binders(node, cst.ClassDef)
        return [b.node for b in self._names.definers(node) if isinstance(b.node, cst.ClassDef)]

    def lineage(self, definition: cst.ClassDef) -> list[cst.ClassDef]:
        """The class and its ancestors in this file."""
        return self._lineages[definition]

    def subclasses(self, definition: cst.ClassDef) -> list[cst.ClassDef]:
        """The class and its descendants in this file."""
        return self._subclasses[definition]

    def relatives(self, definition: cst.ClassDef) -> list[cst.ClassDef]:
        """Every class whose code may run on the `self` of this class's methods."""
        return list(
            dict.fromkeys(
                a for subclass in self.subclasses(definition) for a in self.lineage(subclass)
            )
        )

    def outside_bases(self, definition: cst.ClassDef) -> list[cst.BaseExpression]:
        return [
            base.value
            for ancestor in self.lineage(definition)
            for base in ancestor.bases
            if not self.named(base.value)
        ]

    def methods(self, definition: cst.ClassDef, *names: str) -> list[cst.FunctionDef]:
        """The methods with one of the names, or all if none is given. Inherited ones count too.

        So do methods that a subclass overrides, since `super()` may still call them.
        """
        return [
            method
            for ancestor in self.lineage(definition)
            for method in self._methods[ancestor]
            if not names or method.name.value in names
        ]

    def owner(self, node: cst.CSTNode) -> cst.ClassDef | None:
        """The class whose body directly contains the node, with no function in between."""
        for ancestor in self._tree.ancestors(node):
            if isinstance(ancestor, cst.ClassDef | Function):
                return ancestor if isinstance(ancestor, cst.ClassDef) else None
        return None

    def around(self, node: cst.CSTNode) -> cst.ClassDef | None:
        return next((n for n in self._tree.ancestors(node) if isinstance(n, cst.ClassDef)), None)

    def decorators(self, function: Function) -> set[str]:
        decorators = function.decorators if isinstance(function, cst.FunctionDef) else ()
        return {name for each in decorators for name in self._names.last_names(each.decorator)}

    def receiver(self, function: Function) -> cst.Param | None:
        """The `self` or `cls` of a method."""
        positional = [*function.params.posonly_params, *function.params.params]
        if positional and self.owner(function) and "staticmethod" not in self.decorators(function):
            return positional[0]
        return None

    def of_self(self, node: cst.BaseExpression) -> cst.ClassDef | None:
        """The method's class, if `node` is the `self` or `cls` of a method."""
        for parameter in self._names.binders(node, cst.Param) if isinstance(node, cst.Name) else ():
            function = self._tree.parent(self._tree.parent(parameter))
            if isinstance(function, Function) and self.receiver(function) is parameter:
                return self.owner(function)
        return None

    def _find_lineage(self, definition: cst.ClassDef) -> list[cst.ClassDef]:
        lineage = [definition]
        for each in lineage:
            for base in each.bases:
                lineage += [found for found in self.named(base.value) if found not in lineage]
        return lineage


def is_super(node: cst.BaseExpression) -> bool:
    match node:
        case cst.Call(func=cst.Name("super")):
            return True
    return False
