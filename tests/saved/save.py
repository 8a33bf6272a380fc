"""Deploy shipped stacks to the sandbox and keep what a user would have: `python tests/saved/save.py STACK...`."""

import json
import lzma
import sys
from pathlib import Path

from gpufleet.components.planning import plan_stack
from gpufleet.sandbox import rehearsal

for name in sys.argv[1:]:
    target = Path(__file__).with_name(f"{name}.json.xz")
    if target.exists():
        sys.exit(f"{target} stands for the states that users have, so it never changes.")
    with rehearsal.sandbox_for(rehearsal.scaled_down(plan_stack(name), 2), None, print) as (sandbox, _):
        sandbox.check(sandbox.pulumi("up", "--yes", "--skip-preview"), "`pulumi up`")
        state = json.loads(sandbox.check(sandbox.pulumi("stack", "export"), "`pulumi stack export`"))
        stack_file = (sandbox.project / "stacks" / "Pulumi.rehearsal.yaml").read_text()
    for resource in state["deployment"]["resources"]:
        # Paths on the machine that saved it.
        for key in ("sourcePosition", "stackTrace"):
            resource.pop(key, None)
    target.write_bytes(lzma.compress(json.dumps({"stackFile": stack_file, "state": state}).encode()))
