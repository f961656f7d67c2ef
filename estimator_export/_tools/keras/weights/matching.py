"""Which variables go to which layer: by the caller's word, by name, by position, or by a unique shape."""

import collections
import dataclasses
from collections.abc import Callable, Iterable

from estimator_export._tools.keras.weights import layouts, numbering, sources, spelling
from estimator_export._tools.keras.weights.given_names import GivenNames
from estimator_export._tools.keras.weights.layers import Layer
from estimator_export._tools.keras.weights.layouts import Misfit, Transfer
from estimator_export._tools.keras.weights.sources import StoredLayer
from estimator_export._tools.keras.weights.stored import Variable
from estimator_export.errors import ConfigError


@dataclasses.dataclass(eq=False)
class Need:
    """A whole layer, or one of its weights, and the sources that fit it.

    Attributes:
        named: The sources that have the names which its author chose, whether they fit or not.
        misfit: Why the source that was named, or that has its name, does not fit.
    """

    layer: Layer
    weight: str | None
    fits: dict[StoredLayer, list[Transfer]] = dataclasses.field(default_factory=dict)
    named: list[StoredLayer] = dataclasses.field(default_factory=list)
    misfit: str = ""

    @property
    def path(self) -> str:
        return f"{self.layer.path}/{self.weight}" if self.weight else self.layer.path


class Matching:
    """Pairs a model's weights with variables. A pair is made only where neither side has another as good.

    Attributes:
        transfers: For each layer and weight that has a match, how it is filled and what settled that.
        scopes: The scope that a layer took as a whole.
        open: What has no match.
    """

    def __init__(self, layers: list[Layer], variables: list[Variable], names: GivenNames, forget_bias: float) -> None:
        self.transfers: dict[tuple[Layer, str], tuple[Transfer, str]] = {}
        self.scopes: dict[Layer, StoredLayer] = {}
        self.taken: set[Variable] = set()
        self._layers, self._names, self._forget_bias = layers, names, forget_bias
        self._sources = sources.scopes(variables)
        self._take_given_variables()
        whole = [layer for layer in layers if not any((layer, weight) in self.transfers for weight in layer.weights)]
        self.open = [self._need(layer, None, self._sources) for layer in whole]
        self._match_layers()
        self._match_weights()

    def choices(self, need: Need) -> list[StoredLayer]:
        """The sources that fit and are free. One that has the name but not the shape rules out all others."""
        if need.misfit:
            return []
        is_given = need.layer in self._names.singled_out and len(need.fits) == 1  # So two layers can be told to share.
        return [source for source in need.fits if is_given or self.taken.isdisjoint(source.variables.values())]

    def nearest_misfit(self, layer: Layer) -> str | None:
        """Why a free scope does not fit a layer although its main variable is as wide as the layer's."""
        widths = {layer.shape(weight)[-1:] for weight in layer.weights}
        if layer.is_recurrent:
            widths.add(layer.shape("recurrent_kernel")[:1])
        for source in self._sources:
            variables = source.variables.values()
            is_alike = source.variables.keys() & {*layer.weights, "candidate_kernel"}
            if is_alike and self.taken.isdisjoint(variables) and any(one.shape[-1:] in widths for one in variables):
                try:
                    self._fill(layer, None, source)
                except Misfit as misfit:
                    return f"the nearest scope is {source.name!r}, but {misfit}"
        return None

    def _take_given_variables(self) -> None:
        for (layer, weight), variable in self._names.variables.items():
            try:
                self._record(layer, [layouts.one(layer, weight, variable)], "names")
            except Misfit as misfit:
                raise ConfigError(f"names: {layer.path}/{weight} cannot be filled, since {misfit}.") from None

    def _match_layers(self) -> None:
        given = self._names
        self._settle("names", lambda need: self.choices(need) if need.layer in given.singled_out else [], alone=True)
        self._settle("names", lambda need: self.choices(need) if need.layer in given.scopes else [])
        self._settle("name", self._by_name)
        self._settle("scope", self._within_previous)
        self._settle_numbered()
        self._settle("scope", self._within_previous)
        self._settle("shape", self._by_shape)
        self._settle("scope", self._within_previous)

    def _match_weights(self) -> None:
        """Variables that no stock layer made, and the rest of a layer of which the caller has named a weight."""
        loose = sources.loose(self._sources)
        self.open = [need for need in self.open if need.misfit or need.layer.is_recurrent or self.choices(need)]
        for layer in self._layers:
            if layer not in self.scopes and all(need.layer is not layer for need in self.open):
                beside = self._beside_given(layer)
                unfilled = [weight for weight in layer.weights if (layer, weight) not in self.transfers]
                self.open += [self._need(layer, weight, beside or loose) for weight in unfilled]
        self._settle("name", self._by_name)
        self._settle_numbered()
        self._settle("shape", self._by_shape)

    def _beside_given(self, layer: Layer) -> list[StoredLayer]:
        """The single variables with usual names in the scopes of those that the caller named for a layer."""
        given = {variable for (one, _), variable in self._names.variables.items() if one is layer}
        return [
            StoredLayer(variable.name, {role: variable})
            for source in self._sources
            if any(_is_beside(variable, source) for variable in given) and all(map(spelling.role, source.variables))
            for role, variable in source.variables.items()
        ]

    def _need(self, layer: Layer, weight: str | None, offered: list[StoredLayer]) -> Need:
        need, misfits = Need(layer, weight), {}
        scope = self._names.scopes.get(layer)
        offered = [source for source in offered if source.lies_in(scope or "")]
        for source in offered:
            try:
                need.fits[source] = self._fill(layer, weight, source)
            except Misfit as misfit:
                misfits[source] = str(misfit)
        if exact := [source for source in need.fits if source.name == scope]:
            need.fits = {exact[0]: need.fits[exact[0]]}
        need.named = _with_chosen_name(layer, weight, offered)
        meant = offered if scope is not None else need.named if layer.has_chosen_name else []
        if weight is None and meant and not need.fits.keys() & meant and not sources.loose(meant[:1]):
            need.misfit = misfits[meant[0]]
        return need

    def _fill(self, layer: Layer, weight: str | None, source: StoredLayer) -> list[Transfer]:
        if weight is None:
            return layouts.fill(layer, source, self._forget_bias)
        [(role, variable)] = source.variables.items()
        if spelling.role(role) and spelling.role(weight) and role not in layouts.roles_for(weight):
            raise Misfit(f"{variable.name!r} is no {weight}")
        return [layouts.one(layer, weight, variable)]

    def _by_name(self, need: Need) -> list[StoredLayer]:
        return [source for source in self.choices(need) if source in need.named]

    def _by_shape(self, need: Need) -> list[StoredLayer]:
        """A source that has the name of another layer is that layer's, even though it does not fit there."""
        claimed = {source for other in self.open if other.misfit for source in other.named}
        return [source for source in self.choices(need) if source not in claimed]

    def _within_previous(self, need: Need) -> list[StoredLayer]:
        """slim keeps a layer's normalization inside that layer's scope."""
        if "beta" not in need.layer.weights and "moving_mean" not in need.layer.weights:
            return []
        before, holders = need.layer.follows, need.layer.lineage[:-1]
        scopes = [
            source.name.removesuffix("/pointwise")
            for layer, source in self.scopes.items()
            if layer.keras.name == before and layer.lineage[:-1] == holders
        ]
        return [source for source in self.choices(need) if source.name.rpartition("/")[0] in scopes]

    def _settle_numbered(self) -> None:
        """Pairs layers that fit the same sources, which no other layer fits, where their order settles it."""
        groups = collections.defaultdict[frozenset[StoredLayer], list[Need]](list)
        for need in self.open:
            groups[frozenset(self.choices(need))].append(need)
        wanted = collections.Counter(source for choices in groups for source in choices)
        found: dict[Need, list[StoredLayer]] = {}
        for choices, needs in groups.items():
            if all(wanted[source] == 1 for source in choices):
                paired = numbering.pairs([need.layer for need in needs], list(choices))
                found |= {need: [paired[need.layer]] for need in needs if paired}
        self._settle("order", lambda need: found.get(need, []))

    def _settle(self, reason: str, propose: Callable[[Need], list[StoredLayer]], *, alone: bool = False) -> None:
        """Makes each pair whose need has one proposal, and whose variables are proposed for no other need.

        Args:
            alone: Whether other needs' proposals do not count.
        """
        proposals = {need: propose(need) for need in self.open}
        wanted = collections.Counter(variable for found in proposals.values() for variable in _variables(found))
        for need, found in proposals.items():
            if len(found) == 1 and (alone or all(wanted[variable] == 1 for variable in _variables(found))):
                self._record(need.layer, need.fits[found[0]], reason)
                self.open.remove(need)
                if not need.weight:
                    self.scopes[need.layer] = found[0]

    def _record(self, layer: Layer, transfers: list[Transfer], reason: str) -> None:
        for transfer in transfers:
            self.transfers[layer, transfer.weight] = transfer, reason
            self.taken.update(transfer.variables)


def _is_beside(variable: Variable, source: StoredLayer) -> bool:
    """A handwritten normalization keeps the averages of its moments further down in its scope."""
    return variable in source.variables.values() or variable.name.startswith(f"{source.name}/moments")


def _variables(found: Iterable[StoredLayer]) -> set[Variable]:
    return {variable for source in found for variable in source.variables.values()}


def _with_chosen_name(layer: Layer, weight: str | None, offered: list[StoredLayer]) -> list[StoredLayer]:
    """Where only a layer around it has a chosen name, these are the sources directly within the scope of that name."""
    if layer.has_chosen_name:
        return _with_name(layer.chosen_names, weight, offered)
    if weight:
        return []
    return _with_name(layer.chosen_names, None, offered, within=True)


def _with_name(
    path: list[str], weight: str | None, offered: list[StoredLayer], *, within: bool = False
) -> list[StoredLayer]:
    """The sources that share the longest form of a name. With `within`, the scope around a source may have it."""
    wanted = spelling.forms(path)
    if weight:
        wanted = [form for form in spelling.forms([*path, weight]) if not spelling.role(form)] + wanted
    wanted = [form for form in wanted if form not in ("lstm_cell", "gru_cell", "simple_rnn_cell")]  # Every cell's name.
    forms = {source: spelling.forms(source.name.split("/")) for source in offered}
    if within:
        forms = {source: own + spelling.forms(source.name.split("/")[:-1]) for source, own in forms.items()}
    return next(filter(None, ([source for source in offered if form in forms[source]] for form in wanted)), [])
