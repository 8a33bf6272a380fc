"""Optional charts. A plain one is a catalog row; those below also take values or objects from the stack."""

from ...config import tables
from ...config.facts import Facts
from ..part import Part
from . import metrics, node_tuning, trainer

_LAYERS = {metrics.ADAPTER: metrics.adapter_layers, metrics.STORAGE: metrics.storage_layers}
_OBJECTS = {trainer.CHART: trainer.add_runtimes, node_tuning.CHART: node_tuning.add_tuning}


def plan(facts: Facts) -> Part:
    part = Part("addons", facts)
    for key, row in tables.charts().items():
        if row.addon and key in facts.config.addons:
            part.release(key, _LAYERS[key](part) if key in _LAYERS else ())
            if key in _OBJECTS:
                _OBJECTS[key](part)
    return part
