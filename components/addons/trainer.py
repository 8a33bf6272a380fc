"""Kubeflow Trainer runtimes that land on a pool, with its GPUs and fabric."""

from ...config.facts import Facts, PoolFacts
from ...config.values import Values
from .. import manifests, pod_requests
from ..part import Part

CHART = "kubeflow-trainer"
API_VERSION = "trainer.kubeflow.org/v1alpha1"
RUNTIME = "torch-distributed"
FRAMEWORK = {"trainer.kubeflow.org/framework": "torch"}


def runtime_name(facts: Facts, pool: PoolFacts) -> str:
    return RUNTIME if len(facts.pools) == 1 else f"{RUNTIME}-{pool.slug}"


def runtime_spec(facts: Facts, pool: PoolFacts, compute_domain: str | None = None) -> Values:
    container = {"name": "node", "image": pod_requests.torch_image(pool)}
    job = {
        "metadata": {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}},
        "spec": {"template": pod_requests.for_training(facts, pool).template(container, compute_domain)},
    }
    return {
        "mlPolicy": {"numNodes": 1, "torch": {}},
        "template": {"spec": {"replicatedJobs": [{"name": "node", "template": job}]}},
    }


def add_runtimes(part: Part) -> None:
    """`torch-distributed` is what Kubeflow's SDK asks for by default, so the fittest pool also has that name."""
    facts = part.facts
    default = min(facts.pools, key=lambda pool: (pool.intent != "training", pool.sharing != "none"))
    for name, pool in ({RUNTIME: default} | {runtime_name(facts, pool): pool for pool in facts.pools}).items():
        spec = runtime_spec(facts, pool)
        runtime = manifests.resource(API_VERSION, "ClusterTrainingRuntime", name, labels=FRAMEWORK, spec=spec)
        part.object(runtime, "A TrainJob that names it lands on the pool", [CHART], runs_on=pool.name)
