"""A user's Flax module as the network under an encoder."""

import dataclasses
import json
from typing import Any

import flax.linen as nn
from jax import Array
from pydantic import InstanceOf

from suffice import registry
from suffice.encoders.networks import Network
from suffice.errors import SufficeError, expect


class OwnModule(Network):
    """It is called on a batch alone, and its output is flattened. All of its variables must be parameters."""

    module: InstanceOf[nn.Module]

    def layers(self, x: Array) -> Array:
        # Made again here, it becomes a part of the module that is running.
        return type(self.module)(**{"name": "own", **self._fields})(x).reshape(len(x), -1)

    @property
    def description(self) -> dict[str, Any]:
        """A field that is not plain data is only named, and loading then needs the module itself."""
        defaults = {own.name: own.default for own in dataclasses.fields(self.module)}
        changed = {name: own for name, own in self._fields.items() if repr(own) != repr(defaults[name])}
        plain = {
            name: own if _is_plain(own) else {"object": getattr(own, "__name__", type(own).__name__)}
            for name, own in changed.items()
        }
        return {"name": registry.name_of(self.module), **plain}

    @property
    def _fields(self) -> dict[str, Any]:
        names = (own.name for own in dataclasses.fields(self.module) if own.init)
        return {name: getattr(self.module, name) for name in names if name not in ("parent", "name")}

    # A module with a list among its fields has no hash of its own.
    def __hash__(self) -> int:
        return hash(type(self.module))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, OwnModule)
            and type(other.module) is type(self.module)
            and repr(other._fields) == repr(self._fields)
        )


def as_network(given: Any) -> Network | None:
    made = registry.build("network", given)
    expect(made, Network | nn.Module | None, "a network, a Flax module or a name")
    return OwnModule(module=made) if isinstance(made, nn.Module) else made


def stored_network(description: dict[str, Any], given: Any = None) -> Network:
    """Loading never imports what a file names, so a user's network has to be registered, or given."""
    if given is None and (
        description["name"] not in registry.names("network") or '"object"' in json.dumps(description)
    ):
        raise SufficeError(
            f"This was made with your own network, {description['name']}. Pass it as network= to "
            'load_encoder; or decorate its class with @suffice.register("network", "a-name") before '
            "training, and give that file as --plugin."
        )
    network = as_network(description if given is None else given)
    assert network is not None
    given_settings = json.loads(json.dumps(registry.describe(network)))
    if given is not None and given_settings | {"name": description["name"]} != description:
        raise SufficeError(f"This was made with the network {description}, and you gave {given_settings}.")
    return network


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | float | None)
