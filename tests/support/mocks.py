"""Run a program under Pulumi's mocks, and keep what the engine would be told."""

import asyncio
from typing import NamedTuple

import pulumi
from pulumi.runtime import mocks, rpc


class Made(NamedTuple):
    urn: str
    type: str
    name: str
    inputs: dict
    provider: str
    after: list
    protect: bool


class _Mocks(pulumi.runtime.Mocks):
    def new_resource(self, args):
        return f"{args.name}-id", args.inputs | {"result": f"generated-for-{args.name}"}

    def call(self, args):
        return {}


class _Monitor(mocks.MockMonitor):
    def __init__(self):
        super().__init__(_Mocks())
        self.made = []

    def make_urn(self, parent, type_, name):
        # As the engine does. The mocks' own names only the nearest parent's type.
        above = parent.split("::")[2] if parent else "pulumi:pulumi:Stack"
        return f"urn:pulumi:stack::gpufleet::{'' if above == 'pulumi:pulumi:Stack' else above + '$'}{type_}::{name}"

    def RegisterResource(self, request):
        answer = super().RegisterResource(request)
        inputs = rpc.deserialize_properties(request.object)
        self.made.append(
            Made(
                answer.urn,
                request.type,
                request.name,
                inputs,
                request.provider,
                list(request.dependencies),
                request.protect,
            )
        )
        return answer


def deployed(program):
    loop, monitor = asyncio.new_event_loop(), _Monitor()
    asyncio.set_event_loop(loop)
    try:
        pulumi.runtime.settings.set_root_resource(None)
        pulumi.runtime.set_mocks(monitor.mocks, "gpufleet", "stack", preview=False, monitor=monitor)
        pulumi.runtime.test(lambda: program() and None)()
    finally:
        loop.close()
    return [resource for resource in monitor.made if resource.type != "pulumi:pulumi:Stack"]
